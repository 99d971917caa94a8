package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/jobkey"
	"github.com/holdfast/holdfast/internal/queueref"
)

const (
	// clockStep is how finely SQS tells its time, in the Date header.
	clockStep = time.Second
	// onlyLateFor ends a scan of a queue that keeps filling. It is time for thousands of messages, among which an earlier one would show.
	onlyLateFor = 15 * time.Second
)

// errEnough ends a scan early, and is no failure.
var errEnough = errors.New("enough")

// scan goes once through a dead-letter queue, ten messages at a time.
type scan struct {
	*console
	queue   *deadQueue
	tracker *tracker // may be nil
	hidden  *hidden

	counted int             // the messages in the queue at the start, by SQS's estimate
	cutoff  time.Time       // by SQS's clock, at most clockStep after the first reply. A message sent since is late
	seen    map[string]bool // by SQS's id
	early   int             // how many of those are not late
	foreign int             // how many came from other queues
}

// startScan finds the dead-letter queue of source. The caller closes the scan's tracker.
func (a app) startScan(ctx context.Context, source queueref.Ref, track trackOptions) (*scan, error) {
	if source.Name == "" {
		return nil, errNoQueue
	}
	awsCfg, err := a.loadAWS(ctx)
	if err != nil {
		return nil, err
	}
	s := &scan{console: a.console, seen: map[string]bool{}}
	if s.tracker, err = track.open(awsCfg, source); err != nil {
		return nil, err
	}
	if s.queue, err = findDeadQueue(ctx, awsCfg, source); err != nil {
		s.tracker.close()
		return nil, err
	}
	return s, nil
}

// run gives each message to visit once, in the order received. Those that
// visit does not delete stay hidden until the end, and are then visible again.
func (s *scan) run(ctx context.Context, visit func(context.Context, []*letter) error) error {
	depth, err := s.queue.Depth(ctx)
	if err != nil {
		return err
	}
	s.counted, s.hidden = depth.Visible+depth.InFlight+depth.Delayed, newHidden(s.queue)

	both, running := errgroup.WithContext(ctx)
	both.Go(func() error { return s.hidden.renew(running) })
	both.Go(func() error { return cmp.Or(s.visitAll(running, visit), errEnough) })
	switch err = both.Wait(); {
	case errors.Is(err, errEnough):
		err = nil
	case errors.Is(err, context.Canceled):
		err = errInterrupted
	}
	s.clearProgress()
	s.progressf("making the messages visible again")
	return errors.Join(err, s.hidden.release(ctx))
}

func (s *scan) visitAll(ctx context.Context, visit func(context.Context, []*letter) error) error {
	lastEarly, empty := time.Now(), 0
	for ctx.Err() == nil {
		s.progressf("looked at %s of about %s", humanize.Comma(int64(len(s.seen))), count(s.counted, "message"))
		early := s.early
		letters, received, err := s.receive(ctx)
		if err == nil && len(letters) > 0 {
			err = visit(ctx, letters)
		}
		if err != nil {
			return err
		}
		if s.early > early {
			lastEarly, empty = time.Now(), 0
		} else if received == 0 {
			empty++
		}
		// A reply can be empty by chance, so it takes a second one to end a scan that seems to have missed some.
		if empty > 1 || empty == 1 && s.early >= s.counted || time.Since(lastEarly) > onlyLateFor {
			return nil
		}
	}
	return ctx.Err()
}

// receive returns the messages of one reply that have not been seen before.
func (s *scan) receive(ctx context.Context) (letters []*letter, received int, _ error) {
	d, renewAt := s.hidden.timeout()
	out, err := s.queue.receive(ctx, d)
	if err != nil {
		return nil, 0, err
	}
	if s.cutoff.IsZero() {
		sqsTime, _ := awsmiddleware.GetServerTime(out.ResultMetadata)
		s.cutoff = cmp.Or(sqsTime, time.Now()).Truncate(clockStep).Add(clockStep)
	}
	for _, m := range out.Messages {
		l := readLetter(m)
		id := strings.Clone(l.sqsID) // lest it keep the whole reply in memory
		s.hidden.add(id, lease{strings.Clone(l.handle), renewAt})
		if s.seen[id] {
			continue
		}
		s.seen[id], letters = true, append(letters, l)
		if !s.isLate(l) {
			s.early++
		}
		if s.isForeign(l) {
			s.foreign++
		}
	}
	return letters, len(out.Messages), s.askTracker(ctx, letters)
}

// askTracker fills in the reasons that the messages do not carry.
func (s *scan) askTracker(ctx context.Context, letters []*letter) error {
	var calls errgroup.Group
	for _, l := range letters {
		if s.tracker != nil && l.Reason == "" && !s.isForeign(l) {
			calls.Go(func() error {
				job, err := s.tracker.job(ctx, jobkey.Of(l.attributes, l.ID))
				l.Reason = job.LastError
				return err
			})
		}
	}
	return calls.Wait()
}

func (s *scan) isLate(l *letter) bool { return !l.sqsSent.Before(s.cutoff) }

func (s *scan) isForeign(l *letter) bool {
	return l.sourceARN != "" && l.sourceARN != s.queue.sourceARN
}

// noteForeign says how many messages were not this queue's.
func (s *scan) noteForeign() {
	if s.foreign > 0 {
		s.notef("left out %s that came to %s from another queue", count(s.foreign, "message"), s.queue.Name)
	}
}

// noteUnseen says so if a scan that ran to its end did not see everything.
func (s *scan) noteUnseen() {
	if s.early >= s.counted {
		return
	}
	cause := "another reader may be hiding some, or SQS's count may be a minute old"
	if s.queue.FIFO() {
		cause = "a FIFO queue shows at most ten messages of a group until those are deleted"
	}
	s.notef("could not see everything, only %s of about %s in %s: %s", humanize.Comma(int64(s.early)), count(s.counted, "message"), s.queue.Name, cause)
}
