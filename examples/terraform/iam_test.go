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

	"github.com/holdfast/holdfast/internal/testground/emulator/ledger"
	"github.com/holdfast/holdfast/worker/scaling"
)

// sections are the headings in docs/iam.md, by the policy that each describes.
var sections = map[string]string{
	"worker":      "worker",
	"protect-ecs": "protect on ECS",
	"protect-asg": "protect in an Auto Scaling group",
	"lifecycle":   "lifecycle",
}

// policyDocument fills in a policy with the names that docs/iam.md uses.
func policyDocument(t *testing.T, name string) string {
	return render(t, "modules/worker/policies/"+name+".json", map[string]string{
		"partition": "aws", "region": "REGION", "account": "ACCOUNT", "queue": "QUEUE", "cluster": "CLUSTER", "service": "SERVICE", "group": "GROUP",
	})
}

func allowedBy(t *testing.T, policies ...string) (actions []string) {
	for _, name := range policies {
		var document struct{ Statement []struct{ Action []string } }
		require.NoError(t, json.Unmarshal([]byte(policyDocument(t, name)), &document))
		for _, s := range document.Statement {
			actions = append(actions, s.Action...)
		}
	}
	return set(actions)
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
			for _, input := range matches(read(t, file), `\b((?:sqs|ecs|[a-z]*autoscaling)\.\w+)Input\b`) {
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

		assert.Equal(t, s.actionsSince(before), allowedBy(t, s.platform().list("policies")...))
		assert.Equal(t, ledger.Tally{Finished: 8}, s.ledger.Tally(s.queue))
	})
}

func TestEachPolicyAllowsExactlyTheCallsInItsPackage(t *testing.T) {
	assert.Equal(t, actionsIn(t, "worker", "internal/queueref"), allowedBy(t, "worker"))
	assert.Equal(t, actionsIn(t, "lifecycle", "internal/instance"), allowedBy(t, "lifecycle"))
	// The run on each stack shows which platform needs which.
	assert.Equal(t, actionsIn(t, "protect", "internal/instance"), allowedBy(t, "protect-ecs", "protect-asg"))
}

// section returns what docs/iam.md says under a heading, and the actions in its table.
func section(t *testing.T, heading string) (text string, actions []string) {
	text = find(t, read(t, "../../docs/iam.md")+"\n## ", `(?ms)^## `+heading+`$(.*?)^## `)
	return text, matches(text, "(?m)^\\| `([\\w-]+:\\w+)` \\|")
}

func TestTheDocsGiveTheStacksPolicies(t *testing.T) {
	for name, heading := range sections {
		text, table := section(t, heading)
		assert.ElementsMatch(t, allowedBy(t, name), table, "the table under %q", heading)
		assert.JSONEq(t, policyDocument(t, name), find(t, text, "(?s)```json\n(.*?)```"), "the policy under %q", heading)
	}
}

func TestTheDocsListEveryCallOfPackageScaling(t *testing.T) {
	_, table := section(t, "scaling")
	assert.ElementsMatch(t, actionsIn(t, "worker/scaling", "internal/queueref"), table)
}

func TestTheDocsSayWhichPartOfScalingNeedsWhichAction(t *testing.T) {
	text, _ := section(t, "scaling")
	rows := regexp.MustCompile("(?m)^\\| `(\\S+)` \\| (.*?) \\| (.*?) \\|").FindAllStringSubmatch(text, -1)
	onEachStack(t, func(t *testing.T, s *stack) {
		assertNeeds := func(part string, run func() error) {
			var listed []string
			for _, row := range rows {
				action, fleets, parts := row[1], row[2], row[3]
				if (fleets == "any" || strings.EqualFold(fleets, s.file("main.tf").word("platform"))) && strings.Contains(parts, part) {
					listed = append(listed, action)
				}
			}
			before := s.Calls()
			require.NoError(t, run(), part)
			assert.ElementsMatch(t, listed, s.actionsSince(before), part)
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
