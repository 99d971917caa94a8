package terraform

import (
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
	Platform    string  `json:"platform"`
	Name        string  `json:"name"`
	Wait        float64 `json:"wait_seconds"`
	Job         float64 `json:"job_seconds"`
	Startup     float64 `json:"startup_seconds"`
	Concurrency int     `json:"concurrency"`
	Groups      *int    `json:"fifo_groups"`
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
	if fleet := strings.ReplaceAll(in.Name, ".", "-"); in.Platform == "ecs" {
		cfg.ECS = fleet + "/" + fleet
	} else {
		cfg.ASG = fleet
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

// templateQueries picks from queries.json as modules/scaling does.
func templateQueries(t *testing.T, values map[string]string, variants ...string) (queries []query) {
	t.Helper()
	var entries []struct {
		ID, Only   string
		Expression *string
		metric
	}
	require.NoError(t, json.Unmarshal([]byte(render(t, "modules/scaling/queries.json", values)), &entries))
	for _, e := range entries {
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
				values := map[string]string{ // each is distinct, so that none can stand in for another
					"queue": in.Name, "fleet": strings.ReplaceAll(in.Name, ".", "-"),
					"concurrency": "3", "target": "93", "busy": "74.4", "wake": "94", "cap": "6.95",
				}
				assert.Equal(t, libraryPolicy(t, in).Queries, templateQueries(t, values, platform, kind))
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
		{"fargate", inputs{"ecs", "jobs", 120, 4, 60, 1, nil}},
		{"asg", inputs{"asg", "jobs", 60, 3, 120, 1, nil}},
		{"thirds", inputs{"ecs", "jobs", 100, 3, 45, 8, nil}},
		{"long jobs", inputs{"asg", "jobs", 300, 1050, 300, 1, nil}},
		{"largest", inputs{"ecs", "jobs", 86400, 0.001, 3600, 100000, nil}},
		{"fifo", inputs{"ecs", "jobs.fifo", 0.5, 0.3, 1, 4, nil}},
		{"fifo groups", inputs{"asg", "jobs.fifo", 120, 7, 90, 3, new(20)}},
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
