package terraform

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker/scaling"
)

var update = flag.Bool("update", false, "rewrite the policies that `tofu test` expects")

// inputs are the variables of modules/scaling that shape its policy.
type inputs struct {
	Platform      string                        `json:"platform"`
	Name          string                        `json:"name,omitempty"`
	Queues        []string                      `json:"queues,omitempty"`
	QueueSettings map[string]map[string]float64 `json:"queue_settings,omitempty"`
	ECS           map[string]string             `json:"ecs,omitempty"`
	ASG           string                        `json:"asg,omitempty"`
	Wait          float64                       `json:"wait_seconds"`
	Job           float64                       `json:"job_seconds"`
	Startup       float64                       `json:"startup_seconds"`
	Concurrency   int                           `json:"concurrency"`
	Groups        *int                          `json:"fifo_groups"`
}

// policy has the shape of that module's output.
type policy struct {
	Name     string  `json:"name"`
	Target   float64 `json:"target"`
	ScaleOut int32   `json:"scale_out_seconds"`
	ScaleIn  *int32  `json:"scale_in_seconds,omitempty"` // a group's policy has none
	Queries  []query `json:"queries"`
}

type query struct {
	ID         string   `json:"id"`
	Expression *string  `json:"expression"`
	Metrics    []metric `json:"metrics"`
	ReturnData bool     `json:"return_data"`
}

type metric struct {
	Namespace  string            `json:"namespace"`
	Name       string            `json:"name"`
	Stat       string            `json:"stat"`
	Dimensions map[string]string `json:"dimensions"`
}

// config is the library's counterpart of in.
func (in inputs) config() scaling.Config {
	duration := func(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }
	cfg := scaling.Config{Queue: in.Name, Wait: duration(in.Wait), Job: duration(in.Job), Startup: duration(in.Startup), Concurrency: in.Concurrency}
	if in.Groups != nil {
		cfg.Groups = *in.Groups
	}
	var queues []scaling.QueueConfig
	for _, name := range in.Queues {
		own := in.QueueSettings[name]
		queues = append(queues, scaling.QueueConfig{Queue: name, Wait: duration(own["wait_seconds"]), Job: duration(own["job_seconds"]), Groups: int(own["fifo_groups"])})
	}
	if queues != nil {
		cfg.Queues = queues
	}
	if fleet := strings.ReplaceAll(in.Name, ".", "-"); in.Platform == "ecs" {
		cfg.ECS = cmp.Or(in.ECS["cluster"], fleet) + "/" + cmp.Or(in.ECS["service"], fleet)
	} else {
		cfg.ASG = cmp.Or(in.ASG, fleet)
	}
	return cfg
}

// libraryPolicy returns what package scaling would put. A field that the stacks do not set fails the test.
func libraryPolicy(t *testing.T, in inputs) policy {
	t.Helper()
	p, err := scaling.NewPolicy(in.config())
	require.NoError(t, err)
	text, err := p.JSON()
	require.NoError(t, err)
	var wire struct {
		TargetValue                       float64
		ScaleOutCooldown, ScaleInCooldown *int32
		CustomizedMetricSpecification     struct {
			Metrics []struct {
				ID         string
				Expression *string
				ReturnData bool
				MetricStat *struct {
					Stat   string
					Metric struct {
						Namespace, MetricName string
						Dimensions            []struct{ Name, Value string }
					}
				}
			}
		}
	}
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(&wire))

	out := policy{Target: wire.TargetValue, ScaleIn: wire.ScaleInCooldown}
	if p.ECS != nil {
		out.Name, out.ScaleOut = *p.ECS.PolicyName, *wire.ScaleOutCooldown
	} else {
		out.Name, out.ScaleOut = *p.ASG.PolicyName, *p.ASG.EstimatedInstanceWarmup
	}
	for _, m := range wire.CustomizedMetricSpecification.Metrics {
		q := query{ID: m.ID, Expression: m.Expression, Metrics: []metric{}, ReturnData: m.ReturnData}
		if s := m.MetricStat; s != nil {
			q.Metrics = []metric{{s.Metric.Namespace, s.Metric.MetricName, s.Stat, map[string]string{}}}
			for _, d := range s.Metric.Dimensions {
				q.Metrics[0].Dimensions[d.Name] = d.Value
			}
		}
		out.Queries = append(out.Queries, q)
	}
	return out
}

// templateQueries picks from the templates as modules/scaling does for one queue.
func templateQueries(t *testing.T, values map[string]string, variants ...string) (queries []query) {
	t.Helper()
	var ofQueue, ofFleet []struct {
		ID, Only   string
		Expression *string
		metric
	}
	require.NoError(t, json.Unmarshal([]byte(render(t, "modules/scaling/queue.json", values)), &ofQueue))
	require.NoError(t, json.Unmarshal([]byte(render(t, "modules/scaling/queries.json", values)), &ofFleet))
	for _, e := range slices.Concat(ofQueue, ofFleet) {
		q := query{ID: e.ID, Expression: e.Expression, Metrics: []metric{}}
		if e.Stat != "" {
			q.Metrics = []metric{e.metric}
		}
		if e.Only == "" || slices.Contains(variants, e.Only) {
			queries = append(queries, q)
		}
	}
	queries[len(queries)-1].ReturnData = true
	return queries
}

func TestTheQueriesAreTheLibrarys(t *testing.T) {
	for _, platform := range []string{"ecs", "asg"} {
		for kind, in := range map[string]inputs{
			"standard": {Name: "jobs"},
			"fifo":     {Name: "jobs.fifo"},
			"groups":   {Name: "jobs.fifo", Groups: new(20)},
		} {
			t.Run(platform+"/"+kind, func(t *testing.T) {
				in.Platform, in.Wait, in.Job, in.Concurrency = platform, 120, 4, 3
				in.ECS, in.ASG = map[string]string{"cluster": "prod", "service": "video"}, "farm"
				values := map[string]string{ // each is distinct, so that none can stand in for another
					"queue": in.Name, "cluster": "prod", "service": "video", "group": `"farm"`,
					"n": "", "waiting": "waiting", "running": "running", "all_shares": "",
					"all_waiting": "FILL(FILL(visible, REPEAT), 0)", "all_running": "FILL(FILL(inflight, REPEAT), 0)",
					"concurrency": "3", "target": "93", "busy": "74.4", "wake": "94", "cap": "6.95", "stalled": "2.25",
				}
				assert.ElementsMatch(t, libraryPolicy(t, in).Queries, templateQueries(t, values, platform, kind, "plain"))
			})
		}
	}
}

// The arithmetic is in HCL, which only `tofu test` can run. It compares with this file.
func TestTofuExpectsTheLibrarysPolicies(t *testing.T) {
	const path = "modules/scaling/tests/policies.json"
	cases := []struct {
		name string
		inputs
	}{
		{"fargate", inputs{Platform: "ecs", Name: "jobs", Wait: 120, Job: 4, Startup: 60, Concurrency: 1}},
		{"asg", inputs{Platform: "asg", Name: "jobs", Wait: 60, Job: 3, Startup: 120, Concurrency: 1}},
		{"thirds", inputs{Platform: "ecs", Name: "jobs", Wait: 100, Job: 3, Startup: 45, Concurrency: 8}},
		{"long jobs", inputs{Platform: "asg", Name: "jobs", Wait: 300, Job: 1050, Startup: 300, Concurrency: 1}},
		{"largest", inputs{Platform: "ecs", Name: "jobs", Wait: 86400, Job: 0.001, Startup: 3600, Concurrency: 100000}},
		{"fifo", inputs{Platform: "ecs", Name: "jobs.fifo", Wait: 0.5, Job: 0.3, Startup: 1, Concurrency: 4}},
		{"fifo groups", inputs{Platform: "asg", Name: "jobs.fifo", Wait: 120, Job: 7, Startup: 90, Concurrency: 3, Groups: new(20)}},
		{"named service", inputs{Platform: "ecs", Name: "jobs", ECS: map[string]string{"cluster": "prod", "service": "video"}, Wait: 120, Job: 4, Startup: 60, Concurrency: 1}},
		{"named group", inputs{Platform: "asg", Name: "jobs", ASG: `Jo's "video" workers`, Wait: 120, Job: 4, Startup: 120, Concurrency: 1}},
		{"slow to drain", inputs{Platform: "ecs", Name: "jobs", Wait: 300, Job: 1050, Startup: 60, Concurrency: 7}},
		{"slow to drain, but fifo", inputs{Platform: "ecs", Name: "jobs.fifo", Wait: 300, Job: 1050, Startup: 60, Concurrency: 7}},
		{"two queues", inputs{
			Platform: "asg", Queues: []string{"slow", "fast"}, ASG: "farm", Wait: 300, Job: 1050, Startup: 120, Concurrency: 8,
			QueueSettings: map[string]map[string]float64{"fast": {"job_seconds": 3, "wait_seconds": 100}},
		}},
		{"four queues", inputs{
			Platform: "ecs", Queues: []string{"a.fifo", "b", "c.fifo", "d.fifo"}, ECS: map[string]string{"cluster": "prod", "service": "video"},
			Wait: 120, Job: 7, Startup: 60, Concurrency: 3,
			QueueSettings: map[string]map[string]float64{"b": {"wait_seconds": 10}, "c.fifo": {"fifo_groups": 20, "job_seconds": 0.5}},
		}},
		{"groups for every fifo queue", inputs{
			Platform: "asg", Queues: []string{"a", "b.fifo"}, ASG: "farm", Wait: 120, Job: 7, Startup: 120, Concurrency: 3, Groups: new(20),
		}},
	}
	var entries []string
	for _, c := range cases {
		var entry strings.Builder
		encoder := json.NewEncoder(&entry)
		encoder.SetEscapeHTML(false) // expressions are full of >
		require.NoError(t, encoder.Encode(struct {
			Inputs inputs `json:"inputs"`
			Policy policy `json:"policy"`
		}{c.inputs, libraryPolicy(t, c.inputs)}))
		entries = append(entries, fmt.Sprintf("  %q: %s", c.name, strings.TrimSpace(entry.String())))
	}
	lines := strings.NewReplacer(`"policy":`, "\n    \"policy\":", `{"id"`, "\n      {\"id\"")
	want := "{\n" + lines.Replace(strings.Join(entries, ",\n")) + "\n}\n"
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o644))
	}
	assert.Equal(t, want, read(t, path), "run this test with -update, and then check.sh")
}
