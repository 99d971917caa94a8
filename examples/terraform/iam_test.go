package terraform

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/worker/scaling"
)

// sections are the headings in docs/iam.md, and the policies that each describes.
var sections = map[string][]string{
	"worker":                           {"worker"},
	"protect on ECS":                   {"protect-ecs"},
	"protect in an Auto Scaling group": {"protect-asg"},
	"lifecycle":                        {"lifecycle"},
	"Copies":                           {"copies"},
	"Your own KMS key":                 {"decrypt", "encrypt"},
	"Payloads in S3":                   {"read-payloads", "delete-payloads"},
}

// statements fills in a module's policies with the names that docs/iam.md uses.
func statements(t *testing.T, module string, policies ...string) (all []json.RawMessage) {
	for _, name := range policies {
		var document struct{ Statement []json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(render(t, "modules/"+module+"/policies/"+name+".tftpl", map[string]string{
			"queues":     `"arn:aws:sqs:REGION:ACCOUNT:QUEUE"`,
			"all_queues": `["arn:aws:sqs:REGION:ACCOUNT:QUEUE", "arn:aws:sqs:REGION:ACCOUNT:DEAD_LETTER_QUEUE"]`,
			"cluster":    `"arn:aws:ecs:REGION:ACCOUNT:cluster/CLUSTER"`,
			"service":    `"arn:aws:ecs:REGION:ACCOUNT:service/CLUSTER/SERVICE"`,
			"tasks":      `"arn:aws:ecs:REGION:ACCOUNT:task/CLUSTER/*"`,
			"group":      `"arn:aws:autoscaling:REGION:ACCOUNT:autoScalingGroup:*:autoScalingGroupName/GROUP"`,
			"table":      `"arn:aws:dynamodb:REGION:ACCOUNT:table/TABLE"`,
			"keys":       `"arn:aws:kms:REGION:ACCOUNT:key/KEY_ID"`,
			"buckets":    `"arn:aws:s3:::BUCKET"`,
			"objects":    `"arn:aws:s3:::BUCKET/*"`,
		})), &document))
		all = append(all, document.Statement...)
	}
	return all
}

func actionsOf(t *testing.T, statements []json.RawMessage) (actions []string) {
	for _, text := range statements {
		var statement struct{ Action []string }
		require.NoError(t, json.Unmarshal(text, &statement))
		actions = append(actions, statement.Action...)
	}
	return set(actions)
}

// allowedBy returns the actions in some of module permissions' policies.
func allowedBy(t *testing.T, policies ...string) []string {
	return actionsOf(t, statements(t, "permissions", policies...))
}

// actionsFor names the permissions that calls need. IAM has no batch actions.
func actionsFor(calls []string) (actions []string) {
	for _, call := range calls {
		actions = append(actions, strings.TrimSuffix(call, "Batch"))
	}
	return set(actions)
}

func set(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// actionsSince names the permissions used since Calls returned before. Metadata needs none.
func (s *stack) actionsSince(before map[string]int) []string {
	calls, api := s.Calls(), regexp.MustCompile(`^(sqs|ecs|[a-z-]*autoscaling):`)
	maps.DeleteFunc(calls, func(action string, n int) bool { return n == before[action] || !api.MatchString(action) })
	return actionsFor(slices.Collect(maps.Keys(calls)))
}

// actionsIn names the permissions that the source in dirs can use. A run takes only some
// paths, but the source shows every call, since each needs an SDK input type.
func actionsIn(t *testing.T, dirs ...string) []string {
	var calls []string
	toAction := strings.NewReplacer("applicationautoscaling.", "application-autoscaling:", ".", ":")
	for _, dir := range dirs {
		files, err := filepath.Glob("../../" + dir + "/*.go")
		require.NoError(t, err)
		for _, file := range slices.DeleteFunc(files, func(f string) bool { return strings.HasSuffix(f, "_test.go") }) {
			for _, input := range matches(read(t, file), `\b((?:sqs|s3|ecs|dynamodb|[a-z]*autoscaling)\.\w+)Input\b`) {
				calls = append(calls, toAction.Replace(input))
			}
		}
	}
	return actionsFor(calls)
}

func TestEachStackAllowsExactlyWhatItsWorkersCall(t *testing.T) {
	onEachStack(t, func(t *testing.T, s *stack) {
		before := s.Calls() // the set-up's own
		for range 8 {
			s.queue.Send("job")
		}
		s.SetDesired(2)
		s.await("the workers", func() bool { return s.Running() == 2 })
		time.Sleep(time.Minute)
		s.SetDesired(1) // two busy workers must choose which of them yields
		s.await("the first scale-in", func() bool { return s.Running() == 1 })
		s.Deploy(s.consumer)
		s.await("the deployment", func() bool { return !s.Deploying() })
		s.await("the jobs", func() bool { return s.ledger.Tally(s.queue).Finished == 8 })
		s.SetDesired(0)
		s.await("scale-in", func() bool { return s.Running() == 0 })

		policies := map[string][]string{"ecs": {"worker", "protect-ecs"}, "asg": {"worker", "protect-asg", "lifecycle"}}
		assert.Equal(t, s.actionsSince(before), allowedBy(t, policies[s.platform()]...))
		assert.Equal(t, ledger.Tally{Finished: 8}, s.ledger.Tally(s.queue))
	})
}

func TestEachPolicyAllowsExactlyTheCallsInItsPackage(t *testing.T) {
	assert.Equal(t, actionsIn(t, "worker", "worker/internal/*", "internal/queueref"), allowedBy(t, "worker", "copies"))
	assert.Equal(t, actionsIn(t, "worker/track/dynamostore"), actionsOf(t, statements(t, "tracker", "tracker")))
	assert.Equal(t, actionsIn(t, "lifecycle", "internal/instance"), allowedBy(t, "lifecycle"))
	// S3 asks for ListBucket before it will say that an object is missing.
	assert.Equal(t, set(append(actionsIn(t, "worker/adapt/s3payload"), "s3:ListBucket")), allowedBy(t, "read-payloads", "delete-payloads"))
	// The run on each stack shows which platform needs which.
	assert.Equal(t, actionsIn(t, "protect", "protect/internal/*", "internal/instance"), allowedBy(t, "protect-ecs", "protect-asg"))
}

// section returns what docs/iam.md says under a heading.
func section(t *testing.T, heading string) string {
	return find(t, read(t, "../../docs/iam.md")+"\n## ", `(?ms)^## `+heading+`$(.*?)^## `)
}

// statementsUnder returns a section's statements, as a JSON list.
func statementsUnder(t *testing.T, heading string) string {
	return "[" + find(t, section(t, heading), "(?s)```json\n(.*?)```") + "]"
}

func actionsNamed(text string) []string { return set(matches(text, `([a-z3-]+:[A-Z][a-z]\w+)`)) }

// scalingNeeds returns what the docs say that a part of scaling needs on a platform.
func scalingNeeds(t *testing.T, part, platform string) []string {
	cells := strings.Split(find(t, section(t, "scaling"), `(?m)^\| `+part+` \|(.*)`), "|")
	return actionsNamed(cells[0] + cells[map[string]int{"ecs": 1, "asg": 2}[platform]])
}

func TestTheDocsGiveTheModulesPolicies(t *testing.T) {
	want := map[string][]json.RawMessage{"The tracker": statements(t, "tracker", "tracker")}
	for heading, policies := range sections {
		want[heading] = statements(t, "permissions", policies...)
	}
	for heading, statements := range want {
		text, err := json.Marshal(statements)
		require.NoError(t, err)
		assert.JSONEq(t, string(text), statementsUnder(t, heading), "the statements under %q", heading)
	}
}

func TestTheDocsListEveryCallOfTheProducerAndTheCommand(t *testing.T) {
	assert.Equal(t, actionsIn(t, "worker/producer", "internal/queueref"), actionsNamed(statementsUnder(t, "The producer")))
	calls := actionsIn(t, "examples/holdfast", "examples/holdfast/internal/*", "worker/producer", "worker/track/dynamostore", "internal/fleet", "internal/queue[ir]*")
	assert.Equal(t, calls, actionsNamed(section(t, "The holdfast command")))
}

func TestTheDocsListEveryCallOfPackageScaling(t *testing.T) {
	assert.Subset(t, actionsNamed(section(t, "scaling")), actionsIn(t, "worker/scaling", "internal/queue[ir]*"))
}

func TestTheDocsSayWhichPartOfScalingNeedsWhichAction(t *testing.T) {
	// The stacks have no capacity provider, and here no deployment.
	uncalled := map[string]string{"check": "ecs:DescribeCapacityProviders", "scaler": "autoscaling:DescribeInstanceRefreshes"}
	onEachStack(t, func(t *testing.T, s *stack) {
		assertNeeds := func(part string, run func() error) {
			listed := slices.DeleteFunc(scalingNeeds(t, part, s.platform()), func(action string) bool { return action == uncalled[part] })
			before := s.Calls()
			require.NoError(t, run(), part)
			assert.Equal(t, listed, s.actionsSince(before), part)
		}
		s.config.Logger = discard
		scaler, err := scaling.NewScaler(s.Config(), s.config)
		require.NoError(t, err)
		policy, err := scaling.NewPolicy(s.config)
		require.NoError(t, err)
		s.queue.Send("job")

		assertNeeds("check", func() error {
			_, err := scaling.Check(t.Context(), s.Config(), s.config, scaling.CheckConfig{})
			return err
		})
		assertNeeds("scaler", func() error {
			_, err := scaler.Step(t.Context())
			return err
		})
		assertNeeds("policy", func() error { return policy.Apply(t.Context(), s.Config()) })
	})
}

func TestTheScalersFunctionMayDoWhatTheDocsSayItNeeds(t *testing.T) {
	for _, platform := range []string{"ecs", "asg"} {
		assert.Equal(t, scalingNeeds(t, "scaler", platform), actionsOf(t, statements(t, "scaler", platform)), platform)
	}
}
