package scaling_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker/scaling"
)

type variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type containerDefinition struct {
	Name        string              `json:"name"`
	Command     []string            `json:"command"`
	Environment []variable          `json:"environment"`
	StopTimeout int                 `json:"stopTimeout,omitempty"`
	HealthCheck map[string][]string `json:"healthCheck,omitempty"`
}

func (c containerDefinition) probing(url string) containerDefinition {
	c.HealthCheck = map[string][]string{"command": {"CMD-SHELL", "curl -f " + url + " || exit 1"}}
	return c
}

// withVariables takes each as NAME=VALUE.
func withVariables(variables ...string) containerDefinition {
	c := containerDefinition{Name: "worker"}
	for _, v := range variables {
		name, value, _ := strings.Cut(v, "=")
		c.Environment = append(c.Environment, variable{name, value})
	}
	return c
}

func (c containerDefinition) running(command ...string) containerDefinition {
	c.Command = command
	return c
}

// define makes the service's task definition the container, beside one that routes logs.
func define(c containerDefinition) func(*rig) {
	return func(r *rig) {
		containers, err := json.Marshal([]containerDefinition{{Name: "logs"}, c})
		require.NoError(r.t, err)
		r.answer("DescribeTaskDefinition", http.StatusOK, `{"taskDefinition": {"containerDefinitions": `+string(containers)+`}}`)
	}
}

func TestCheckReadsHoldfastRunsSettingsFromTheTaskDefinition(t *testing.T) {
	longJobs := scaling.CheckConfig{LongestJob: 30 * time.Minute}
	patient := withVariables("HOLDFAST_SHUTDOWN_GRACE=110s")
	patient.StopTimeout = 120
	serving := withVariables("HOLDFAST_QUEUE=jobs", "HOLDFAST_HEALTH=:8081")
	for _, c := range []checkCase{
		{name: "sound", then: define(withVariables("HOLDFAST_QUEUE=https://sqs.us-east-1.amazonaws.com/123456789012/jobs", "HOLDFAST_PROTECT=auto"))},
		{name: "unprotected long jobs", then: define(withVariables(`HOLDFAST_PROTECT="OFF"`)), opts: longJobs, want: "error protection-off"},
		{name: "unprotected short jobs", then: define(withVariables().running("-protect=off")), want: "warning protection-off"},

		{name: "another queue", then: define(withVariables("HOLDFAST_QUEUE=mail")), want: "error other-queue", says: `"mail", and not queue "jobs"`},
		{name: "another Region", then: define(withVariables("HOLDFAST_QUEUE=arn:aws:sqs:eu-west-1:123456789012:jobs")), want: "error other-queue"},
		{name: "one more queue", then: define(withVariables("HOLDFAST_QUEUE=jobs,priority=1 mail")), want: "warning other-queue", says: "mail"},
		{name: "the user's own variable", then: define(withVariables("QUEUE=mail")), want: "warning other-queue"},
		{name: "a flag beats its variable", then: define(withVariables("HOLDFAST_QUEUE=mail").running("tini", "--", "/bin/holdfast-run", "--queue", "jobs"))},
		{name: "a shell", then: define(withVariables().running("sh", "-c", `exec holdfast-run -queue 'mail sms' -- ./job`)), want: "error other-queue", says: `"mail sms"`},
		{name: "a shell's variable", then: define(withVariables().running("sh", "-c", `holdfast-run -queue "$JOBS"`))},
		{name: "the job's own flags", then: define(withVariables("HOLDFAST_QUEUE=jobs").running("--", "./job", "-queue", "results"))},
		{name: "another program's flags", then: define(withVariables().running("./app", "-queue", "results"))},

		{name: "a grace above stopTimeout", then: define(withVariables("HOLDFAST_SHUTDOWN_GRACE=2min")), want: "error stop-timeout", says: "2m9s or more"},
		{name: "a grace within it", then: define(patient)},

		{name: "a health check on /livez", then: define(serving.probing("localhost:8081/livez"))},
		{name: "a health check on /healthz", then: define(serving.probing("http://localhost:8081/healthz")), want: "error health-check", says: "/livez"},
		{name: "the application's own /healthz", then: define(serving.probing("localhost:81/healthz")), want: "warning health-check"},
		{name: "a Go program's /healthz", then: define(withVariables().probing("localhost/healthz")), want: "warning health-check"},

		{name: "long retries", setup: setup{retention: 2 * time.Hour}, then: define(withVariables("HOLDFAST_RETRY_FOR=1d")), want: "warning retention"},
		{name: "short retries", setup: setup{retention: time.Hour}, then: define(withVariables().running("-retry-for", "5min"))},
		{name: "no retries by time", setup: setup{retention: time.Hour}, then: define(withVariables("HOLDFAST_RETRY_FOR=0"))},
	} {
		t.Run(c.name, c.check)
	}
}

func TestProtectionThatHoldsUpAScaleInIsNoFailedLaunch(t *testing.T) {
	const held = `{"message": "(service worker) was unable to scale in due to (reason 2 tasks under protection)"}`
	for events, want := range map[string]string{
		held: "",
		held + `, {"message": "(service worker) was unable to place a task"}`: "error launch-failing",
	} {
		checkCase{want: want, then: func(r *rig) {
			r.answer("DescribeServices", http.StatusOK, `{"services": [{"taskDefinition": "worker", "desiredCount": 2, "events": [`+events+`],
				"deployments": [{"status": "PRIMARY", "desiredCount": 2, "runningCount": 1}]}]}`)
		}}.check(t)
	}
}
