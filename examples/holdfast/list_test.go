package main

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/flags"
)

func TestListShowsEachLetterAndCountsTheReasons(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		a, b := w.dead.SendMessage(because("no such scene", "scene 7")), w.dead.SendMessage(because("no such scene", "scene 8"))
		ids := w.bury(w.queue, copyOf(w.queue, "scene 9", "disk full"), sqsemu.Message{Body: strings.Repeat("é", 301)})
		assert.Equal(t, a+`  2000-01-01T00:00:00Z  no such scene
    scene 7
`+b+`  2000-01-01T00:00:00Z  no such scene
    scene 8
first  1970-01-02T00:00:00Z  disk full
    scene 9
`+ids[1]+`  2000-01-01T00:02:00Z  (no reason recorded)
    `+strings.Repeat("é", 300)+`…

4 dead letters, by reason:
      1  (no reason recorded)
      1  disk full
      2  no such scene
`, w.ok("dead list -queue jobs"))

		for _, match := range []string{"DISK", "scene 9"} {
			assert.JSONEq(t, `{"id":"first","sent":"1970-01-02T00:00:00Z","reason":"disk full","body":"scene 9"}`, w.ok("dead list -json -queue "+w.queue.ARN+" -match", match))
		}
		assert.Equal(t, "No dead letters found.\n", w.ok("dead list -queue "+w.queue.URL+" -match", `"scene"`))
		assert.Equal(t, sqsemu.Depth{Visible: 4}, w.dead.Depth())
	})
}

func TestARecordThatWasForwardedToAnotherMessageIsNotBelieved(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		otherBody, otherQueue := copyOf(w.queue, "a", "stale"), copyOf(w.dead, "c", "stale")
		otherBody.Body = "b"
		ids := w.bury(w.queue, otherBody, otherQueue)
		for i, l := range decodeLines[letter](w, w.ok("dead list -queue jobs -json")) {
			assert.Equal(t, []string{ids[i], ""}, []string{l.ID, l.Reason})
		}
		assert.Equal(t, "Sent 2 messages back to jobs.\n", w.ok("dead redrive -queue jobs -all"))
		fates := w.queue.Fates()
		assert.ElementsMatch(t, []attribute.Map{otherBody.Attributes, otherQueue.Attributes}, []attribute.Map{fates[2].Attributes, fates[3].Attributes})
	})
}

func TestAMessagesTextNeverReachesTheTerminalAsControls(t *testing.T) {
	const text = "a\x1b[2J\u009b31m\x7f\r\nb\u202e\U000E0001é"
	inWorld(t, "jobs", func(w *world) {
		w.dead.SendMessage(because(text, text))
		asText, asJSON := w.ok("dead list -queue jobs"), w.ok("dead list -queue jobs -json")
		for _, out := range []string{asText, asJSON, w.ok("dead redrive -queue jobs -all -dry-run")} {
			assert.False(t, strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }), out)
		}
		assert.Contains(t, asText, `a\x1b[2J\u009b31m\x7f\r\nb\u202e\U000e0001é`)
		assert.Equal(t, text, decodeLines[letter](w, asJSON)[0].Body)
	})
}

func TestListSaysWhenItCouldNotSeeEverything(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		w.fill(defaultLimit + 1)
		r := w.run("dead list -queue jobs -json")
		assert.Len(t, decodeLines[letter](w, r.stdout), defaultLimit)
		assert.Contains(t, r.stderr, "stopped at the -limit of 1000")
		w.ok("dead list -queue jobs -limit 1001")

		w.receive(w.dead)
		assert.Contains(t, w.run("dead list -queue jobs -match nothing").stderr, "only 991 of about 1,001 messages in dead-jobs: another reader")
	})
	inWorld(t, "jobs.fifo", func(w *world) {
		for range 12 {
			w.dead.SendMessage(sqsemu.Message{Body: "job", GroupID: "g"})
		}
		r := w.run("dead list -queue jobs.fifo")
		assert.Equal(t, flags.ExitOK, r.code)
		assert.Contains(t, r.stderr, "only 10 of about 12 messages in dead-jobs.fifo: a FIFO queue")
		assert.Equal(t, sqsemu.Depth{Visible: 12}, w.dead.Depth())
	})
}

func TestEverythingIsVisibleAgainHoweverListEnds(t *testing.T) {
	for want, spoil := range map[string]func(*world){
		"interrupted": func(w *world) { w.interruptAfter(3500 * time.Millisecond) }, // while a reply is on its way
		"broken pipe": func(w *world) { w.app.stdout = writerFunc(func([]byte) (int, error) { return 0, syscall.EPIPE }) },
		"allow sqs:ReceiveMessage": func(w *world) {
			time.AfterFunc(3500*time.Millisecond, func() { w.cloud.Deny("sqs:ReceiveMessage") })
		},
	} {
		inWorld(t, "jobs", func(w *world) {
			w.fill(100)
			w.cloud.Fail(emulator.Fault{ReplyDelay: time.Second}, "sqs:ReceiveMessage")
			spoil(w)
			r := w.run("dead list -queue jobs")
			assert.Equal(t, flags.ExitFailed, r.code)
			assert.Contains(t, r.stderr, want)
			assert.Equal(t, sqsemu.Depth{Visible: 100}, w.dead.Depth(), want)
		})
	}
}

func TestAThrottledEntryIsReleasedAllTheSame(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		tried := map[string]bool{}
		w.dead = w.sqs.Create("throttled", sqsemu.QueueConfig{EntryFault: func(_, id string) *emulator.Error {
			if tried[id] = !tried[id]; tried[id] {
				return emulator.Errorf(http.StatusForbidden, "RequestThrottled", "Slow down.")
			}
			return nil
		}})
		w.queue.SetRedrive(3, w.dead)
		w.fill(25)
		w.ok("dead list -queue jobs")
		assert.Equal(t, sqsemu.Depth{Visible: 25}, w.dead.Depth())

		w.cloud.Deny("sqs:ChangeMessageVisibilityBatch")
		assert.Contains(t, w.run("dead list -queue jobs").stderr, "some messages stay hidden for up to 30s")
	})
}

func TestMessagesStayHiddenWhileAPagerWaits(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		w.fill(30)
		lines := 0
		w.app.stdout = writerFunc(func(p []byte) (int, error) {
			lines++
			time.Sleep(10 * time.Minute)
			return len(p), nil
		})
		w.ok("dead list -queue jobs -json")
		assert.Equal(t, 30, lines)
		for _, f := range w.dead.Fates() {
			require.Len(t, f.Receives, 1)
			assert.Less(t, len(f.Changes), 60, "renewals grow rarer")
		}
	})
}

func TestDeadRefusesAQueueThatItCannotSafelyLookIn(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		w.fill(1)
		refuses := func(queue, why string) {
			for _, line := range []string{"dead list", "dead redrive -all"} {
				r := w.run(line + " -queue " + queue)
				assert.Equal(t, result{flags.ExitFailed, "", r.stderr}, r)
				assert.Contains(t, r.stderr, why)
			}
		}
		refuses("dead-jobs", "-queue takes the queue that the workers read")
		refuses("Jobs", "does not exist")
		w.dead.SetRedrive(3, w.sqs.Create("deader", sqsemu.QueueConfig{}))
		refuses("jobs", "a redrive policy of its own")
		assert.Zero(t, w.cloud.Calls()["sqs:ReceiveMessage"])
	})
}

func TestProgressShowsOnATerminalAndIsErased(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		w.fill(30)
		w.cloud.Fail(emulator.Fault{Delay: time.Second}, "sqs:ReceiveMessage")
		w.app.stderrIsTerminal = true
		r := w.run("dead list -queue jobs")
		assert.Contains(t, r.stderr, fmt.Sprint(eraseLine, "looked at 20 of about 30 messages", eraseLine))
		assert.True(t, strings.HasSuffix(r.stderr, eraseLine))
	})
}
