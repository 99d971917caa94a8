package lifecycle_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ledger"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
)

const noticePath = "spot/instance-action"

func TestSpotNoticeCutsALongerDrainShort(t *testing.T) {
	underBothReadings(t, func(w *world) {
		var handlers journal[context.Context]
		job := w.queue.Send("10m")
		i := w.serving(w.consumer(handlers.add), terminationHook)
		handler := handlers.all()[0]
		i.Terminate()
		w.pass(time.Minute)
		deadline, _ := worker.StopDeadline(handler)
		assert.Greater(w, time.Until(deadline), 48*time.Minute)

		reclaim := time.Now().Add(90 * time.Second)
		i.Interrupt(90 * time.Second)
		w.pass(5 * time.Second)
		deadline, _ = worker.StopDeadline(handler)
		assert.WithinDuration(w, reclaim.Add(-15*time.Second), deadline, 0)

		w.pass(84 * time.Second)
		assert.WithinDuration(w, deadline, w.jobs.Runs()[0].End, 0)
		assert.ErrorIs(w, context.Cause(handler), worker.ErrShutdown)
		assert.Equal(w, sqsemu.Visible, w.queue.Fate(job).State)
		w.answered(terminationHook, asgemu.Continue)
		w.Logf("visible %v before the reclaim", reclaim.Sub(w.queue.Fate(job).VisibleAt))
	})
}

func TestSpotDrainDoesNotWaitForAHandlerThatIgnoresIt(t *testing.T) {
	underBothReadings(t, func(w *world) {
		job := w.queue.Send("1s")
		i := w.serving(w.consumer(func(context.Context) { time.Sleep(10 * time.Minute) }), terminationHook)
		i.Terminate()
		w.pass(time.Minute)
		i.Interrupt(90 * time.Second)
		w.pass(89 * time.Second)

		w.answered(terminationHook, asgemu.Continue)
		assert.NoError(w, w.result())
		assert.Contains(w, w.logs.String(), worker.ErrAbandoned.Error())
		w.pass(time.Minute)
		assert.Equal(w, sqsemu.Visible, w.queue.Fate(job).State, "once its lease has lapsed")
		w.pass(10 * time.Minute)
	})
}

func TestSpotNoticeDrainsAnInstanceInNoGroup(t *testing.T) {
	simulate(t, func(w *world) {
		job := w.queue.Send("10m")
		i := w.asg.Launch(asgemu.MachineConfig{}, w.consumer())
		w.pass(time.Minute)
		assert.Contains(w, w.logs.String(), "in no Auto Scaling group: running the services")

		i.Interrupt(asgemu.SpotNotice)
		w.pass(asgemu.SpotNotice - time.Second)
		assert.Equal(w, sqsemu.Visible, w.queue.Fate(job).State)
		assert.Greater(w, i.Snapshot().Starts, 1)
		assert.Len(w, w.queue.Fate(job).Receives, 1, "a restarted process takes nothing")
	})
}

func TestTerminationDuringASpotDrainIsHeldAndAnswered(t *testing.T) {
	underBothReadings(t, func(w *world) {
		w.queue.Send("150s")
		i := w.serving(w.consumer(), terminationHook)
		i.Interrupt(asgemu.SpotNotice)
		w.pass(20 * time.Second)
		i.Terminate()
		w.until(i, terminated, asgemu.SpotNotice)

		w.answered(terminationHook, asgemu.Continue)
		assert.Equal(w, ledger.Tally{Finished: 1}, w.jobs.Tally(w.queue))
	})
}

func TestSpotDeadlineStandsWhenMetadataThenFails(t *testing.T) {
	simulate(t, func(w *world) {
		i := w.serving(w.program(w.service(time.Hour)))
		i.Interrupt(asgemu.SpotNotice)
		w.pass(10 * time.Second)
		w.Cloud.Fail(unavailable, "imds:instance-action")
		w.pass(96 * time.Second)
		assert.NoError(w, w.result())
	})
}

func TestNoticeThatIsNotFinalPausesWorkWhileItStands(t *testing.T) {
	for name, text := range map[string]string{
		"not JSON": "<html>", "empty": "", "no time": `{"action":"terminate"}`, "bad time": `{"action":"terminate","time":"soon"}`,
		"hibernation": `{"action":"hibernate","time":"2000-01-01T00:01:00Z"}`,
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(w *world) {
				withdraw := w.serving(w.program(w.service(time.Hour)), terminationHook).SetMetadata(noticePath, text)
				w.pass(asgemu.SpotNotice - 14*time.Second)
				assert.Equal(w, []string{"run", "drain", "stop"}, w.events.all())
				assert.Regexp(w, `WARN.*Spot`, w.logs.String())

				withdraw()
				w.pass(5 * time.Second)
				assert.Equal(w, []string{"run", "drain", "stop", "run"}, w.events.all())
			})
		})
	}
}

func TestOneGarbledNoticeKillsNoJob(t *testing.T) {
	simulate(t, func(w *world) {
		w.queue.Send("5m")
		w.queue.Send("5m")
		withdraw := w.serving(w.consumer()).SetMetadata(noticePath, "<html>")
		w.pass(6 * time.Second)
		withdraw()
		w.pass(10 * time.Minute)
		assert.Equal(w, ledger.Tally{Finished: 2}, w.jobs.Tally(w.queue))
	})
}

func TestRebalanceRecommendationIsReportedAndWorkGoesOn(t *testing.T) {
	testenv.Slow(t)
	underBothReadings(t, func(w *world) {
		for range 20 {
			w.queue.Send("5m")
		}
		w.serving(w.consumer(), terminationHook).RecommendRebalance()
		w.pass(time.Hour)

		assert.Equal(w, ledger.Tally{Finished: 12}, w.jobs.Tally(w.queue))
		assert.Equal(w, 1, strings.Count(w.logs.String(), "rebalance recommendation"))
	})
}
