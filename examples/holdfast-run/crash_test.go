//go:build unix

package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// startApplication starts the command with [serveApplication] as the program that it supervises.
func (l *lab) startApplication(flags string) child {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(l.t, err)
	require.NoError(l.t, free.Close())
	self, err := os.Executable()
	require.NoError(l.t, err)
	return l.start(flags+" -ready /ready -post http://"+free.Addr().String(), self, asApplication, free.Addr().String())
}

func TestJobOfAnApplicationThatDiesIsRetriedFromItsCheckpoint(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t).listen()
	l.queue.Send("fatal checkpoints")
	for range 2 {
		l.startApplication("-copies -retry-delay 0").requireExit(exitFailed)
	}
	assert.Equal(t, "started fatal checkpoints from \"\"\nstarted fatal checkpoints from \"half\"\n", l.stdout.String())
	assert.Contains(t, l.stderr.String(), "the application has exited: exit status 3")
}

func TestMessageThatCrashesTheApplicationIsDeadLetteredAlone(t *testing.T) {
	testenv.Slow(t)
	for name, c := range map[string]struct{ flags, healthy string }{
		"parked":           {"-retry-for 5s", "slow"},
		"with checkpoints": {"-retry-for 5s", "slow checkpoints"},
		"never parked":     {"-retry-for off", "slow"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t).listen()
			queue := l.sqs.Create("three", sqsemu.QueueConfig{MaxReceives: 3, DeadLetters: l.dead})
			for _, body := range []string{c.healthy + " 1", "fatal", c.healthy + " 2", c.healthy + " 3"} {
				queue.Send(body)
			}
			settled := func() bool { return queue.Depth().Unsettled() == 0 }
			for starts := 0; !settled(); starts++ { // as a container's platform would
				require.Less(t, starts, 15, "%s", &l.stderr)
				p := l.startApplication("-queue three -copies -concurrency 4 -retry-delay 1s -min-lease 3s " + c.flags)
				exited := make(chan struct{})
				go func() {
					defer close(exited)
					_, _ = p.Process.Wait()
				}()
				l.await("an exit or an empty queue", func() bool {
					if settled() {
						_ = p.Process.Kill()
					}
					select {
					case <-exited:
						return true
					default:
						return false
					}
				})
			}
			assert.Equal(t, 3, strings.Count(l.stdout.String(), "finished slow"), "%s\n%s", &l.stdout, &l.stderr)
			var dead []string
			for _, fate := range l.dead.Fates() {
				dead = append(dead, fate.Body)
			}
			assert.Equal(t, []string{"fatal"}, dead)
		})
	}
}

func TestPostThatTimesOutIsNotRunBesideItself(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t).listen()
	id := l.queue.Send("job")
	var calls atomic.Int32
	answer := make(chan struct{})
	p := l.start("-job-timeout 200ms -retry-delay 0 -min-lease 3s -concurrency 3 -health 0 -post " + l.application(func(http.ResponseWriter, *http.Request) {
		calls.Add(1)
		select {
		case <-answer:
		case <-t.Context().Done():
		}
	}))
	l.await("the job to be abandoned, or run again", func() bool {
		return strings.Contains(l.stderr.String(), "ignores its cancellation") || calls.Load() > 1
	})
	_, status := l.get("/status")
	assert.Contains(t, status, `"state":"working"`)
	require.EqualValues(t, 1, calls.Load())
	close(answer)
	l.awaitEmpty()
	p.stop()
	assert.Equal(t, sqsemu.Deleted, l.queue.Fate(id).State, "a late 2xx counts")
}

func TestApplicationThatNeverAnswersIsEndedOnceItsOtherJobsHave(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t).listen()
	l.queue.Send("hung")
	busy := l.queue.Send("busy")
	p := l.startApplication("-concurrency 2 -stall-timeout 3s -retry-delay 0")
	l.await("the job to be overdue, or run again", func() bool {
		return strings.Contains(l.stderr.String(), "has not answered a job") || strings.Count(l.stdout.String(), "started hung") > 1
	})
	require.Equal(t, 1, strings.Count(l.stdout.String(), "started hung"))
	later := l.queue.Send("later")
	l.openGate()
	p.requireExit(exitFailed)

	assert.Contains(t, l.stderr.String(), "so it was ended")
	assert.Equal(t, sqsemu.Deleted, l.queue.Fate(busy).State)
	assert.Empty(t, l.queue.Fate(later).Receives)
	assert.Equal(t, 2, l.queue.Depth().Unsettled(), "its 200 at SIGTERM deletes nothing")
}

func TestStopThatRunsOutEndsTheApplicationAndHandsItsJobBack(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t).listen()
	l.queue.Send("gated checkpoints")
	p := l.startApplication("-copies -shutdown-grace 0")
	l.awaitText(&l.stdout, "started")
	p.stop()
	assert.NotContains(t, l.stderr.String(), "job failed")

	l.openGate()
	p = l.startApplication("")
	l.awaitEmpty()
	p.stop()
	assert.Contains(t, l.stdout.String(), `from "half"`)
}

func TestStopLeavesAnotherSupervisorsApplicationAndStillExitsZero(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t).listen()
	l.queue.Send("job")
	p := l.start("-shutdown-grace 0 -post " + l.application(func(http.ResponseWriter, *http.Request) {
		fmt.Fprintln(&l.stdout, "started")
		select {
		case <-t.Context().Done():
		case <-time.After(patience):
		}
	}))
	l.awaitText(&l.stdout, "started")
	p.signal(syscall.SIGTERM)
	p.requireExit(exitOK)
	assert.Equal(t, 1, l.queue.Depth().Unsettled())
}
