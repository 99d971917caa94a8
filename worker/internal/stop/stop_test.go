package stop_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/worker/internal/stop"
)

var errStopping = errors.New("stopping")

func TestTheStagesEndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		s := stop.New(ctx, 20*time.Second, errStopping)
		defer s.Close()
		began := time.Now()
		cancel()

		var ends []time.Duration
		for _, stage := range []context.Context{s.Receiving, s.Handlers, s.Requests, s.Settling} {
			<-stage.Done()
			ends = append(ends, time.Since(began)/time.Second)
		}
		assert.Equal(t, []time.Duration{0, 20, 22, 28}, ends)
		assert.False(t, s.CutShort())
		s.NoteEnd(s.Handlers)
		assert.True(t, s.CutShort())
	})
}

func TestCallsHaveEightSecondsAfterADrainIsCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := stop.New(t.Context(), time.Second, errStopping)
		defer s.Close()
		drain, cancel := context.WithCancel(t.Context())
		s.Begin(drain)
		assert.True(t, s.LeavesCalls(time.Hour), "a drain with no deadline")
		cancel()
		time.Sleep(time.Second)
		assert.True(t, s.LeavesCalls(7*time.Second))
		assert.False(t, s.LeavesCalls(8*time.Second))
	})
}

func TestCallsHaveAsLongAfterADeadlineThatHadAlreadyPassed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := stop.New(t.Context(), time.Second, errStopping)
		defer s.Close()
		drain, cancel := context.WithTimeout(t.Context(), -time.Minute)
		defer cancel()
		s.Begin(drain)
		<-s.Handlers.Done()
		assert.True(t, s.LeavesCalls(8*time.Second))
	})
}

func ExampleStop_Begin() {
	s := stop.New(context.Background(), time.Minute, errStopping)
	defer s.Close()
	grace, cancel := context.WithCancel(context.Background())
	s.Begin(grace)
	fmt.Println(s.Begun(), s.Handlers.Err())
	cancel()
	<-s.Handlers.Done()
	fmt.Println(context.Cause(s.Handlers))
	// Output:
	// true <nil>
	// stopping
}
