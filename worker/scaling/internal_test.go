package scaling

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ecs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWorkThatFillsWorkersExactlyNeedsNoMore(t *testing.T) {
	for wait := range time.Duration(300) {
		s := settings{Config: Config{Wait: (wait + 1) * time.Second, Job: 100 * time.Second, Concurrency: 1}}
		work := 101 + int(wait) // for a hundred workers
		require.Equal(t, []int{100, 101}, []int{s.needed(depth{visible: work}), s.needed(depth{visible: work + 1})}, s.target())
	}
}

func TestMessagesAwaitingARetryHoldWorkersButAddNone(t *testing.T) {
	s := settings{Config: Config{Wait: 99 * time.Second, Job: time.Second, Concurrency: 1}}
	assert.Equal(t, 5, s.wanted(depth{inFlight: 300}, 5))
}

func TestHistoryDoesNotGrow(t *testing.T) {
	s := settings{Config: Config{Interval: 10 * time.Second, ScaleInDelay: 30 * time.Second}}
	var h history
	for i := range int64(1000) {
		h = s.record(h, reading{at: time.Unix(10*i, 0)})
	}
	assert.Len(t, h, 7)
}

// The emulator's services have one container, and report no failures.

func TestAShortStopTimeoutOnOneOfSeveralContainersIsAWarning(t *testing.T) {
	c := &checker{opts: CheckConfig{ShutdownGrace: 100 * time.Second}}
	c.checkStopTimeout([]types.ContainerDefinition{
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
