package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/worker/producer"
)

var errOrder = errors.New("a FIFO group stops at its first line that is not sent")

// lineSender sends a job for each line of its input, and keeps account of those that it did not send.
// A bad line stops no other, except on a FIFO queue.
type lineSender struct {
	*console
	producer *producer.Producer
	queue    queueref.Ref
	options  sendOptions

	sent, lastLine int
	unsent         []int // the numbers of such lines, up to lastLine
}

func (s *lineSender) sendAll(ctx context.Context, input io.Reader) error {
	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	for lines := readLines(ctx, input); ; {
		some := nextLines(ctx, lines)
		switch {
		case len(some) == 0 && ctx.Err() != nil:
			return s.stoppedBy(errInterrupted)
		case len(some) == 0 && len(s.unsent) > 0:
			return fmt.Errorf("sent %s; not sent: %s", count(s.sent, "job"), s.unsentLines())
		case len(some) == 0:
			if s.sent == 0 {
				s.notef("standard input has no jobs, so none was sent")
			}
			return nil
		}
		if err := s.send(ctx, some); err != nil {
			return s.stoppedBy(err)
		}
		s.progressf("sent %s", count(s.sent, "job"))
	}
}

// send sends lines and prints their keys. It returns an error if no later line should be sent.
func (s *lineSender) send(ctx context.Context, lines []line) (stop error) {
	var jobs []producer.Job
	var numbers []int
	for _, l := range lines {
		if stop = l.readErr; stop != nil {
			break
		}
		s.lastLine = l.number
		job := s.options.jobWith(l.text)
		if err := cmp.Or(l.check(), checkJob(ctx, s.queue, job)); err == nil {
			jobs, numbers = append(jobs, job), append(numbers, l.number)
		} else if stop = s.skip([]int{l.number}, err); stop != nil {
			break
		}
	}

	// Ctrl-C does not cut this short, or nobody would know what had been sent.
	keys, err := s.producer.Send(context.WithoutCancel(ctx), jobs...)
	var failed []int
	for i, key := range keys {
		if key == "" {
			failed = append(failed, numbers[i])
			continue
		}
		s.sent++
		stop = cmp.Or(stop, s.printf("%s", key))
	}
	switch {
	case err == nil:
		return stop
	case isAboutTheMessage(err):
		return cmp.Or(s.skip(failed, plain(err)), stop)
	}
	s.unsent = append(s.unsent, failed...)
	return plain(err)
}

// skip says why some lines are not sent. It returns an error if the lines after them must not be.
func (s *lineSender) skip(numbers []int, why error) error {
	s.notef("%s: %v", nameLines(numbers), why)
	if s.unsent = append(s.unsent, numbers...); s.queue.FIFO() {
		return errOrder
	}
	return nil
}

func (s *lineSender) stoppedBy(cause error) error {
	rest := fmt.Sprintf("any from line %d on", s.lastLine+1)
	if len(s.unsent) > 0 {
		rest = s.unsentLines() + ", and " + rest
	}
	return fmt.Errorf("%w\nsent %s; not sent: %s", cause, count(s.sent, "job"), rest)
}

func (s *lineSender) unsentLines() string { return nameLines(slices.Sorted(slices.Values(s.unsent))) }

func nameLines(numbers []int) string {
	return english.PluralWord(len(numbers), "line", "") + " " + ranges(numbers)
}
