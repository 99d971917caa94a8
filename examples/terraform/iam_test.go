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

func TestEachStackAllowsExactlyWhatItsWorkersCall(t *testing.T) {
	onEachStack(t, func(t *testing.T, s *stack) {
		before := s.Calls() // the set-up's own
		for range 8 {
			s.queue.Send("job")
		}
		s.SetDesired(2)
		s.await("the workers", func() bool { return s.Running() == 2 })
		time.Sleep(time.Minute)
		s.Deploy(s.consumer)
		s.await("the deployment", func() bool { return !s.Deploying() })
		s.await("the jobs", func() bool { return s.ledger.Tally(s.queue).Finished == 8 })
		s.SetDesired(0)
		s.await("scale-in", func() bool { return s.Running() == 0 })

		calls := s.Calls()
		maps.DeleteFunc(calls, func(action string, n int) bool {
			return n == before[action] || !regexp.MustCompile(`^(sqs|ecs|[a-z-]*autoscaling):`).MatchString(action)
		})
		assert.Equal(t, actionsFor(slices.Collect(maps.Keys(calls))), allowedBy(t, s.file("main.tf").list("policies")...))
		assert.Equal(t, ledger.Tally{Finished: 8}, s.ledger.Tally(s.queue))
	})
}

// A run takes only some paths. The source has every call, since each needs an SDK input type.
func TestEachPolicyAllowsExactlyTheCallsInItsPackage(t *testing.T) {
	input := regexp.MustCompile(`\b(sqs|ecs|autoscaling)\.(\w+)Input\b`)
	for name, in := range map[string]struct {
		dirs   []string
		except string // the other platform's service
	}{
		"worker":      {dirs: []string{"worker", "internal/queueref"}},
		"protect-ecs": {dirs: []string{"protect"}, except: "autoscaling"},
		"protect-asg": {dirs: []string{"protect", "internal/instance"}, except: "ecs"},
		"lifecycle":   {dirs: []string{"lifecycle", "internal/instance"}},
	} {
		var calls []string
		for _, dir := range in.dirs {
			files, err := filepath.Glob("../../" + dir + "/*.go")
			require.NoError(t, err)
			for _, file := range slices.DeleteFunc(files, func(f string) bool { return strings.HasSuffix(f, "_test.go") }) {
				for _, m := range input.FindAllStringSubmatch(read(t, file), -1) {
					if m[1] != in.except {
						calls = append(calls, m[1]+":"+m[2])
					}
				}
			}
		}
		assert.Equal(t, actionsFor(calls), allowedBy(t, name), name)
	}
}

func TestTheDocsGiveTheStacksPolicies(t *testing.T) {
	page := read(t, "../../docs/iam.md") + "\n## "
	row := regexp.MustCompile("(?m)^\\| `(\\w+:\\w+)` \\|")
	for name, heading := range sections {
		section := find(t, page, `(?ms)^## `+heading+`$(.*?)^## `)
		var table []string
		for _, m := range row.FindAllStringSubmatch(section, -1) {
			table = append(table, m[1])
		}
		assert.ElementsMatch(t, allowedBy(t, name), table, "the table under %q", heading)
		assert.JSONEq(t, policyDocument(t, name), find(t, section, "(?s)```json\n(.*?)```"), "the policy under %q", heading)
	}
}
