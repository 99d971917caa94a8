package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/attribute"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/flags"
)

func (w *world) pipe(input, line string) result {
	w.app.stdin = strings.NewReader(input)
	return w.run(line)
}

func TestSendSendsItsBodyAsItIs(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		assert.Equal(t, "order-7\n", w.ok("send -queue jobs -key order-7 -group acme -after 5min -attribute", `who="a, b=c"`, " two\nlines "))
		got := w.queue.Fates()[0]
		assert.Equal(t, " two\nlines ", got.Body)
		assert.Equal(t, "acme", got.GroupID)
		assert.Equal(t, 5*time.Minute, got.Delay)
		assert.Equal(t, attribute.Map{attribute.Key: attribute.String("order-7"), "who": attribute.String(`"a, b=c"`)}, got.Attributes)

		w.ok("send -queue jobs help")
		w.ok("send -queue jobs -- -h")
		assert.Equal(t, []string{"help", "-h"}, left(w.queue)[1:])
	})
}

func TestSendTakesLinesAsEditorsSaveThem(t *testing.T) {
	for _, input := range []string{
		"é\n b\n", "é\r\n b", "\uFEFFé\n\n \t\r\n\uFEFF b\r\n\r\n", "\xff\xfe\xe9\x00\r\x00\n\x00 \x00b\x00", // the last is PowerShell's UTF-16
	} {
		inWorld(t, "jobs.fifo", func(w *world) {
			r := w.pipe(input, "send -queue jobs.fifo -group g")
			require.Equal(t, []string{"é", " b"}, left(w.queue), "%q", input)
			var keys strings.Builder
			for _, f := range w.queue.Fates() {
				fmt.Fprintln(&keys, attribute.Text(f.Attributes, attribute.Key))
			}
			assert.Equal(t, result{stdout: keys.String()}, r)
		})
	}
}

func TestABadLineIsNamedAndStopsOnlyAFIFOGroup(t *testing.T) {
	large := strings.Repeat("x", maxMessage-100)
	input := strings.Join([]string{large, "", "\xff", "\x00", large + large, "b", strings.Repeat("x", maxMessage), "c"}, "\n")
	inWorld(t, "jobs", func(w *world) {
		r := w.pipe(input, "send -queue jobs")
		assert.Equal(t, flags.ExitFailed, r.code)
		assert.Len(t, strings.Fields(r.stdout), 3)
		assert.Regexp(t, "line 3: the text is not UTF-8.*\n.*line 4: .*\n.*line 5: it is longer.*\n.*line 7: .* with its attributes.*\n"+
			"holdfast: sent 3 jobs; not sent: lines 3-5, 7\n$", r.stderr)
		assert.Len(t, left(w.queue), 3)
	})
	inWorld(t, "jobs.fifo", func(w *world) {
		assert.Contains(t, w.pipe(input, "send -queue jobs.fifo -group g").stderr, "sent 1 job; not sent: line 3, and any from line 4 on\n")
		assert.Len(t, left(w.queue), 1)
	})
}

func TestInputThatIsNotAListOfJobsDoesNotPassInSilence(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		assert.Equal(t, result{stderr: "holdfast: standard input has no jobs, so none was sent\n"}, w.pipe("\n", "send -queue jobs"))
		assert.Contains(t, w.pipe("a\rb\r", "send -queue jobs").stderr, "line 1: it has a carriage return inside")
		assert.Empty(t, left(w.queue))
	})
}

func TestALineOverTheQueuesOwnLimitIsNamed(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		small := w.sqs.Create("small", sqsemu.QueueConfig{MaxSize: 1024})
		r := w.pipe("a\n"+strings.Repeat("x", 1024)+"\nb\n", "send -queue small")
		assert.Regexp(t, "^holdfast: line 2: .*1024 bytes.*\nholdfast: sent 2 jobs; not sent: line 2\n$", r.stderr)
		assert.ElementsMatch(t, []string{"a", "b"}, left(small))
	})
}

func TestSendSaysHowFarItGotWhenItMustStop(t *testing.T) {
	for want, spoil := range map[string]func(*world, *io.PipeWriter, func()){
		"allow sqs:SendMessage.*\n.*not sent: line 2, and any from line 3 on": func(w *world, input *io.PipeWriter, _ func()) {
			w.cloud.Deny("sqs:SendMessageBatch")
			fmt.Fprintln(input, "second")
		},
		"interrupted\n.*not sent: any from line 2 on": func(_ *world, _ *io.PipeWriter, interrupt func()) { interrupt() },
	} {
		inWorld(t, "jobs", func(w *world) {
			stdin, input := io.Pipe()
			defer input.Close()
			ctx, interrupt := context.WithCancel(w.ctx)
			defer interrupt()
			w.ctx, w.app.stdin = ctx, stdin
			go func() {
				fmt.Fprintln(input, "first")
				synctest.Wait()
				assert.Len(t, left(w.queue), 1, "a line is sent as soon as it comes")
				spoil(w, input, interrupt)
			}()
			r := w.run("send -queue jobs")
			assert.Equal(t, flags.ExitFailed, r.code)
			assert.Regexp(t, want, r.stderr)
		})
	}
	inWorld(t, "jobs", func(w *world) {
		w.app.stdin = io.MultiReader(strings.NewReader("whole\nhalf a li"), iotest.ErrReader(errors.New("disk error")))
		assert.Contains(t, w.run("send -queue jobs").stderr, "disk error\nholdfast: sent 1 job; not sent: any from line 2 on")
		assert.Equal(t, []string{"whole"}, left(w.queue))
	})
}
