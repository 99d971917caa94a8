package scaling

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/queueinfo"
)

func sized(t *testing.T, cfg Config) settings {
	cfg.Queue, cfg.ASG = "jobs", "workers"
	s, err := cfg.settleSized("")
	require.NoError(t, err)
	return s
}

func TestWorkThatFillsWorkersExactlyNeedsNoMore(t *testing.T) {
	for wait := range time.Duration(300) {
		s := sized(t, Config{Wait: (wait + 1) * time.Second, Job: 100 * time.Second})
		work := 101 + int(wait) // for a hundred workers
		require.Equal(t, []int{100, 101}, []int{s.needed([]queueinfo.Depth{{Visible: work}}, 1), s.needed([]queueinfo.Depth{{Visible: work + 1}}, 1)}, s.target())
	}
}

func TestMessagesAwaitingARetryHoldWorkersButAddNone(t *testing.T) {
	s := sized(t, Config{Wait: 99 * time.Second, Job: time.Second})
	assert.Equal(t, 5, s.wanted([]queueinfo.Depth{{InFlight: 300}}, 5, deployment{}))
}

func TestOneMessageNeedsAWorkerAtTheLargestTarget(t *testing.T) {
	s := sized(t, Config{Wait: maxWait, Job: minTime, Concurrency: maxCount})
	assert.Equal(t, 1, s.needed([]queueinfo.Depth{{Visible: 1}}, 1))
}

func TestDrainingWorkersAreCountedApart(t *testing.T) {
	s := sized(t, Config{Wait: 5 * time.Minute, Job: 20 * time.Minute, Concurrency: 8}) // a target of 10
	for name, c := range map[string]struct {
		queueinfo.Depth
		deployment
		want int
	}{
		"no deployment":                     {queueinfo.Depth{Visible: 12, InFlight: 40}, deployment{}, 6},
		"every worker drains":               {queueinfo.Depth{Visible: 12, InFlight: 40}, deployment{old: 13, busy: 13}, 13 + 2},
		"three replacements are full":       {queueinfo.Depth{Visible: 15, InFlight: 68}, deployment{old: 8, busy: 11}, 8 + 4},
		"old workers still fill each slot":  {queueinfo.Depth{Visible: 20, InFlight: 80}, deployment{old: 10, busy: 10}, 10},
		"two free slots are on two at most": {queueinfo.Depth{Visible: 20, InFlight: 78}, deployment{old: 10, busy: 10}, 2 + 9},
		"an old worker without a job":       {queueinfo.Depth{Visible: 1, InFlight: 2}, deployment{old: 10, busy: 10}, 2 + 1},
	} {
		assert.Equal(t, c.want, s.wanted([]queueinfo.Depth{c.Depth}, 0, c.deployment), name)
	}
}

func TestHistoryDoesNotGrow(t *testing.T) {
	s := settings{Config: Config{Interval: 10 * time.Second, ScaleInDelay: 30 * time.Second}}
	var h history
	for i := range int64(1000) {
		h = s.record(h, reading{at: time.Unix(10*i, 0)})
	}
	assert.Len(t, h, 31)
}

// The emulator's services have one container, and report no failures.

func TestAShortStopTimeoutOnOneOfSeveralContainersIsAWarning(t *testing.T) {
	c := &checker{opts: CheckConfig{ShutdownGrace: 100 * time.Second}}
	c.checkContainers([]types.ContainerDefinition{
		{Name: new("worker"), StopTimeout: new(int32(120))}, {Name: new("logs")}, {Name: new("init"), Essential: new(false)},
	})
	require.Len(t, c.findings, 1)
	assert.Equal(t, LevelWarning, c.findings[0].Level)
	assert.Contains(t, c.findings[0].Problem, `container "logs" after 30s, before`)
}

func TestTasksThatFailOrCannotBePlacedAreFailedLaunches(t *testing.T) {
	for _, c := range []struct {
		running, failed int32
		event           string
		want            []Kind
	}{
		{0, 0, "was unable to place a task", []Kind{KindLaunchFailing}},
		{0, 3, "has started 1 tasks", []Kind{KindLaunchFailing}},
		{0, 0, "has started 1 tasks", nil},
		{1, 3, "was unable to place a task", nil},
	} {
		checker := &checker{}
		checker.checkTasks(&types.Service{
			Deployments: []types.Deployment{{Status: new("PRIMARY"), DesiredCount: 1, RunningCount: c.running, FailedTasks: c.failed}},
			Events:      []types.ServiceEvent{{Message: &c.event}},
		})
		var kinds []Kind
		for _, f := range checker.findings {
			kinds = append(kinds, f.Kind)
		}
		assert.Equal(t, c.want, kinds, c)
	}
}
