package scaling_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	apptypes "github.com/aws/aws-sdk-go-v2/service/applicationautoscaling/types"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/scalingemu/metricmath"
	"github.com/holdfast/holdfast/worker/scaling"
)

// newPolicy returns the policy for a valid config, after a change to it.
func newPolicy(t *testing.T, change func(*scaling.Config)) *scaling.Policy {
	t.Helper()
	cfg := validConfig()
	change(&cfg)
	policy, err := scaling.NewPolicy(cfg)
	require.NoError(t, err)
	return policy
}

func validConfig() scaling.Config {
	return scaling.Config{Queue: "jobs", ECS: "prod/worker", Wait: 120 * time.Second, Job: 4 * time.Second}
}

func groupNamed(name string) func(*scaling.Config) {
	return func(c *scaling.Config) { c.ECS, c.ASG = "", name }
}

// queriesOf reads a policy's metric math from its JSON, which has one shape for both kinds of fleet.
func queriesOf(t *testing.T, p *scaling.Policy) []metricmath.Query {
	text, err := p.JSON()
	require.NoError(t, err)
	var config struct {
		CustomizedMetricSpecification struct{ Metrics []metricmath.Query }
	}
	require.NoError(t, json.Unmarshal(text, &config))
	return config.CustomizedMetricSpecification.Metrics
}

func TestTheTargetIsTheWaitingMessagesPlusTheRunningJobs(t *testing.T) {
	for _, c := range []struct {
		wait, job       time.Duration
		concurrency     int
		waiting, target float64
	}{
		{120 * time.Second, 4 * time.Second, 0, 30, 31},
		{60 * time.Second, 3 * time.Second, 1, 20, 21},
		{120 * time.Second, 4 * time.Second, 8, 240, 248},
		{5 * time.Minute, 1050 * time.Second, 1, 0.29, 1.29},
	} {
		p := newPolicy(t, func(cfg *scaling.Config) { cfg.Wait, cfg.Job, cfg.Concurrency = c.wait, c.job, c.concurrency })
		t.Logf("wait %v, job %v, concurrency %d: %v waiting per worker, target %v", c.wait, c.job, max(c.concurrency, 1), p.Waiting, p.Target)
		assert.Equal(t, []float64{c.waiting, c.target, c.target}, []float64{p.Waiting, p.Target, *p.ECS.TargetTrackingScalingPolicyConfiguration.TargetValue})
	}
}

func TestTheExpressionAlwaysHasAValueThatWakesOrEmptiesTheFleet(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	count := func(limit int) float64 { return float64(random.IntN(2) * random.IntN(limit)) }
	point := func(x float64) metricmath.Series {
		if x == 0 && random.IntN(2) == 0 {
			return metricmath.Missing(1)
		}
		return metricmath.Series{x}
	}
	for range 100 {
		p := newPolicy(t, func(c *scaling.Config) {
			c.Wait, c.Job = time.Duration(1+random.Int64N(int64(time.Hour))), time.Duration(math.Exp(random.Float64()*17))*time.Millisecond
			if c.Concurrency = random.IntN(20); random.IntN(2) == 0 {
				c.Queue, c.Groups = "jobs.fifo", int(count(50))
			}
		})
		program, err := metricmath.Compile(queriesOf(t, p))
		require.NoError(t, err)
		for range 20 {
			visible, inFlight, workers := count(1000), count(3), count(50)
			load := program.Eval(map[string]metricmath.Series{"visible": point(visible), "inflight": point(inFlight), "workers": point(workers)})[0]
			state := []float64{p.Target, visible, inFlight, workers}
			switch {
			case visible+inFlight == 0:
				require.Zero(t, load, state)
			case workers == 0:
				require.Greater(t, load, p.Target, state)
			default:
				require.Positive(t, load, state)
			}
		}
	}
}

func TestJSONIsTheConfigurationAndNothingElse(t *testing.T) {
	decode := func(p *scaling.Policy, into any) { // any: the SDK has a type for each fleet
		text, err := p.JSON()
		require.NoError(t, err)
		assert.NotRegexp(t, `null|""|\[\]|\{\}|\\u`, string(text))
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		require.NoError(t, decoder.Decode(into))
	}
	var forService apptypes.TargetTrackingScalingPolicyConfiguration
	service := newPolicy(t, func(*scaling.Config) {})
	service.ECS.TargetTrackingScalingPolicyConfiguration.DisableScaleIn = new(true)
	decode(service, &forService)
	assert.Equal(t, service.ECS.TargetTrackingScalingPolicyConfiguration, &forService)
	assert.Nil(t, service.ASG)

	var forGroup asgtypes.TargetTrackingConfiguration
	group := newPolicy(t, groupNamed("workers"))
	decode(group, &forGroup)
	assert.Equal(t, group.ASG.TargetTrackingConfiguration, &forGroup)
	assert.Nil(t, group.ECS)

	_, err := new(scaling.Policy).JSON()
	assert.ErrorContains(t, err, "NewPolicy")
	assert.ErrorContains(t, new(scaling.Policy).Apply(t.Context(), aws.Config{Region: "us-east-1"}), "NewPolicy")
}

func TestNamesNeverEnterAnExpression(t *testing.T) {
	const name = `a", 0) + FILL(b <\> %s`
	odd := newPolicy(t, func(c *scaling.Config) { c.Queue, c.ECS, c.ASG = "IF-1", "", name })
	assert.Equal(t, queriesOf(t, newPolicy(t, func(*scaling.Config) {})), queriesOf(t, odd))
	assert.Equal(t, name, *odd.ASG.TargetTrackingConfiguration.CustomizedMetricSpecification.Metrics[2].MetricStat.Metric.Dimensions[0].Value)
}

func TestEverySpellingOfANameGivesTheSamePolicy(t *testing.T) {
	service, group := newPolicy(t, func(*scaling.Config) {}).ECS, newPolicy(t, groupNamed("my workers")).ASG
	for _, queue := range []string{" jobs\n", "https://sqs.eu-west-1.amazonaws.com/123456789012/jobs", "ARN:aws:sqs:eu-west-1:123456789012:jobs"} {
		assert.Equal(t, service, newPolicy(t, func(c *scaling.Config) { c.Queue = queue }).ECS, queue)
	}
	for _, name := range []string{" prod / worker ", "prod/worker/", "service/prod/worker", "arn:aws:ecs:eu-west-1:123456789012:service/prod/worker"} {
		assert.Equal(t, service, newPolicy(t, func(c *scaling.Config) { c.ECS = name }).ECS, name)
	}
	for _, name := range []string{"my workers\r\n", "arn:aws:autoscaling:eu-west-1:123456789012:autoScalingGroup:0a-1b:autoScalingGroupName/my workers"} {
		assert.Equal(t, group, newPolicy(t, groupNamed(name)).ASG, name)
	}
	assert.Equal(t, "service/service/worker", *newPolicy(t, func(c *scaling.Config) { c.ECS = "service/worker" }).ECS.ResourceId)
}

func TestBadConfigIsRefusedByItsField(t *testing.T) {
	type config = scaling.Config
	for want, spoil := range map[string]func(*config){
		"Queue is empty":                   func(c *config) { c.Queue = " " },
		`Queue "a b" is not a queue name`:  func(c *config) { c.Queue = "a b" },
		"ECS or ASG is required":           func(c *config) { c.ECS = "" },
		"ECS and ASG are both set":         func(c *config) { c.ASG = "workers" },
		`ECS "worker" is not a service`:    func(c *config) { c.ECS = "worker" },
		`ECS "a/b/c" is not a service`:     func(c *config) { c.ECS = "a/b/c" },
		`ECS "a/b)" is not a service`:      func(c *config) { c.ECS = "a/b)" },
		`ECS "arn:aws:ecs:us-east-1:`:      func(c *config) { c.ECS = "arn:aws:ecs:us-east-1:123456789012:service/worker" },
		`ECS "a/bbb`:                       func(c *config) { c.ECS = "a/" + strings.Repeat("b", 1<<20) },
		`ASG "a:b" is not a group`:         groupNamed("a:b"),
		`ASG "a\nb" is not a group`:        groupNamed("a\nb"),
		`ASG "ggg`:                         groupNamed(strings.Repeat("g", 256)),
		"Wait must be more than zero":      func(c *config) { c.Wait = 0 },
		"Wait is -1s":                      func(c *config) { c.Wait = -time.Second },
		"Job must be more than zero":       func(c *config) { c.Job = 0 },
		"Job is 13h0m0s":                   func(c *config) { c.Job = 13 * time.Hour },
		"Job is 4ns":                       func(c *config) { c.Job = 4 },
		"Concurrency is -1":                func(c *config) { c.Concurrency = -1 },
		"Groups is set":                    func(c *config) { c.Groups = 3 },
		"Startup is -1s":                   func(c *config) { c.Startup = -time.Second },
		"Min is 5, above the maximum of 2": func(c *config) { c.Min, c.Max = 5, 2 },
		"Max is 2147483647":                func(c *config) { c.Max = math.MaxInt32 },
		"Interval is 1ms":                  func(c *config) { c.Interval = time.Millisecond },
		"ScaleInDelay is -1s":              func(c *config) { c.ScaleInDelay = -time.Second },
	} {
		cfg := validConfig()
		spoil(&cfg)
		_, policyErr := scaling.NewPolicy(cfg)
		_, scalerErr := scaling.NewScaler(aws.Config{}, cfg)
		assert.Equal(t, policyErr, scalerErr)
		var bad *scaling.ConfigError
		require.ErrorAs(t, policyErr, &bad, want)
		assert.Equal(t, strings.Fields(want)[0], bad.Field)
		assert.Regexp(t, "^scaling: "+regexp.QuoteMeta(want), bad.Error())
		assert.Less(t, len(bad.Error()), 2000)
	}
}

func TestApplyNamesTheCureForWhatItLacks(t *testing.T) {
	setup{unbounded: true}.run(t, func(t *testing.T, r *rig) {
		apply := func() error {
			return newPolicy(t, func(c *scaling.Config) { *c = r.cfg }).Apply(t.Context(), r.Config())
		}
		assert.ErrorContains(t, apply(), "register-scalable-target")
		r.Deny("application-autoscaling:PutScalingPolicy")
		assert.ErrorContains(t, apply(), "allow application-autoscaling:PutScalingPolicy")
		r.cfg.Queue = "arn:aws:sqs:eu-west-1:123456789012:jobs"
		assert.ErrorContains(t, apply(), "Queue is in eu-west-1 and the fleet in us-east-1")
	})
}

func TestApplyRefusesAQueueThatDoesNotExist(t *testing.T) {
	onBothFleets(t, setup{}, func(t *testing.T, r *rig) {
		for _, queue := range []string{"job", r.queue.URL + "x"} {
			policy := newPolicy(t, func(c *scaling.Config) { *c = r.cfg; c.Queue = queue })
			assert.ErrorContains(t, policy.Apply(t.Context(), r.Config()), "does not exist")
		}
		assert.NotContains(t, fmt.Sprint(r.Calls()), "PutScalingPolicy")
	})
}

func TestApplyNeedsNoAccessToSQS(t *testing.T) {
	for code, message := range map[string]string{
		"AccessDeniedException": "not authorized",
		"QueueDoesNotExist":     "The specified queue does not exist or you do not have access to it.",
	} {
		setup{}.run(t, func(t *testing.T, r *rig) {
			r.Fail(emulator.Fault{Err: emulator.Errorf(http.StatusBadRequest, code, "%s", message)}, "sqs:GetQueueUrl")
			r.applyPolicy()
			assert.Contains(t, r.logs.String(), "could not confirm that the queue exists")
		})
	}
}

func TestAPolicyThatWasMadeByHandCanBeApplied(t *testing.T) {
	setup{}.run(t, func(t *testing.T, r *rig) {
		policy := scaling.Policy{ECS: newPolicy(t, func(c *scaling.Config) { *c = r.cfg }).ECS}
		assert.NoError(t, policy.Apply(t.Context(), r.Config()))
	})
}
