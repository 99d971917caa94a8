package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/urfave/cli/v3"
	"golang.org/x/time/rate"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/setting"
)

type redriveOptions struct {
	queue       queueref.Ref
	all, dryRun bool
	match       string
	ids         []string
	rate        int
	track       trackOptions
}

func (a app) redriveCommand() *cli.Command {
	var o redriveOptions
	return &cli.Command{
		Name: "redrive", Usage: "send dead letters back to their queue", ArgsUsage: "[ID...]",
		UsageText:   "holdfast dead redrive -queue QUEUE (-all | -match TEXT | -id ID...) [flags]",
		Description: "It sends each message before it deletes it, so an interruption loses nothing.",
		Flags: append([]cli.Flag{
			queueFlag(&o.queue),
			flags.Switch("all", &o.all, "every message"),
			matchFlag(&o.match),
			flags.List("id", &o.ids, flags.Words, "only the message with this `ID`, as listed or as SQS has it. Repeat it for more"),
			flags.Value("rate", &o.rate, flags.AtLeast(1), "send at most `N` messages a second"),
			flags.Switch("dry-run", &o.dryRun, "list the messages that it would send, and move none"),
		}, o.track.flags(a.environ)...),
		Action: func(ctx context.Context, cmd *cli.Command) error {
			if len(o.ids) == 0 && cmd.Args().Present() {
				return usageError("unexpected argument %.100q: an id follows -id, and a value with a space needs quotes", cmd.Args().First())
			}
			o.ids = append(o.ids, setting.List(strings.Join(cmd.Args().Slice(), " "))...)
			return a.redrive(ctx, o)
		},
	}
}

func (a app) redrive(ctx context.Context, o redriveOptions) error {
	ways := []bool{o.all, strings.TrimSpace(o.match) != "", len(o.ids) > 0}
	if len(slices.DeleteFunc(ways, func(given bool) bool { return !given })) != 1 {
		return usageError("choose the messages with exactly one of -all, -match and -id")
	}
	s, err := a.startScan(ctx, o.queue, o.track)
	if err != nil {
		return err
	}
	defer s.tracker.close()

	r := &redrive{
		scan: s, options: o, pace: rate.NewLimiter(cmp.Or(rate.Limit(o.rate), rate.Inf), 1),
		checkUnshared: sync.OnceValue(func() error { return s.queue.checkUnshared(ctx) }),
		found:         map[string]bool{}, stopped: map[string]string{},
	}
	for _, id := range o.ids {
		r.found[strings.ToLower(id)] = false
	}
	return r.summarize(s.run(ctx, r.visit))
}

// redrive is a scan that moves the chosen messages.
type redrive struct {
	*scan
	options       redriveOptions
	pace          *rate.Limiter
	checkUnshared func() error

	begun   bool
	found   map[string]bool   // for each -id, whether a message had it
	stopped map[string]string // for each FIFO group that can go no further, the id of the message that stays

	moved, refused, late, unknownSource int
}

func (r *redrive) visit(ctx context.Context, letters []*letter) error {
	// After this wait all that it sends is late, so a job that fails again at once is not sent again.
	if !r.begun && !backoff.Sleep(ctx, clockStep) {
		return ctx.Err()
	}
	r.begun = true

	var chosen []*letter
	for _, l := range letters {
		if r.choose(l) && r.stopped[l.Group] == "" {
			chosen = append(chosen, l)
		} else {
			r.stopGroupAt(l)
		}
	}
	if !r.options.dryRun {
		return r.move(ctx, chosen)
	}
	for _, l := range chosen {
		r.moved++
		if err := r.printLetter(l, false); err != nil {
			return err
		}
	}
	return nil
}

// choose reports whether l is asked for and may be moved.
func (r *redrive) choose(l *letter) bool {
	byID := len(r.found) > 0
	switch {
	case r.isForeign(l), byID && !r.find(l), !byID && !l.matches(r.options.match):
		return false
	case r.isLate(l):
		r.late++
		return false
	case l.sourceARN == "" && !byID && r.checkUnshared() != nil:
		r.unknownSource++
		return false
	}
	return true
}

// find reports whether -id names l.
func (r *redrive) find(l *letter) (named bool) {
	for _, id := range []string{strings.ToLower(l.ID), strings.ToLower(l.sqsID)} {
		if _, ok := r.found[id]; ok {
			r.found[id], named = true, true
		}
	}
	return named
}

// stopGroupAt keeps the messages behind l, which stays, from overtaking it.
func (r *redrive) stopGroupAt(l *letter) {
	if r.queue.FIFO() && r.stopped[l.Group] == "" {
		r.stopped[l.Group] = l.ID
	}
}

// move sends letters back, and then deletes those that SQS has confirmed.
func (r *redrive) move(ctx context.Context, letters []*letter) (err error) {
	var handles, ids []string
	for i, sendErr := range r.send(ctx, letters) {
		switch l := letters[i]; {
		case sendErr == nil:
			handles, ids = append(handles, l.handle), append(ids, l.sqsID)
		case errors.Is(sendErr, errBehind):
		case isAboutTheMessage(sendErr):
			r.refused++
			r.stopGroupAt(l)
			r.notef("message %s stays, since SQS refused it: %v", l.ID, sendErr)
		default:
			err = cmp.Or(err, sendErr)
		}
	}
	if len(handles) == 0 {
		return err
	}
	r.moved += len(handles)
	if err := r.queue.delete(ctx, handles); err != nil {
		return fmt.Errorf("up to %s are now in both queues (%s): %w", count(len(ids), "message"), strings.Join(ids, ", "), err)
	}
	for _, id := range ids {
		r.hidden.forget(id)
	}
	return err
}

var errBehind = errors.New("an earlier message of its group was not sent")

// send sends letters at once, but those of one FIFO group in order. It returns an error or nil for each.
func (r *redrive) send(ctx context.Context, letters []*letter) []error {
	lanes := map[string][]int{}
	for i, l := range letters {
		lane := l.sqsID
		if r.queue.FIFO() {
			lane = l.Group
		}
		lanes[lane] = append(lanes[lane], i)
	}
	errs := slices.Repeat([]error{errBehind}, len(letters))
	var sends sync.WaitGroup
	for _, lane := range lanes {
		sends.Go(func() {
			for _, i := range lane {
				if errs[i] = r.sendOne(ctx, letters[i]); errs[i] != nil {
					return
				}
			}
		})
	}
	sends.Wait()
	return errs
}

func (r *redrive) sendOne(ctx context.Context, l *letter) error {
	if err := r.pace.Wait(ctx); err != nil {
		return err
	}
	if _, err := call(ctx, r.queue.client.SendMessage, l.redriven(r.queue)); err != nil {
		return r.queue.source.Explain("sqs:SendMessage", err)
	}
	return nil
}

// isAboutTheMessage reports whether SQS may yet take other messages, as when this one is too large.
func isAboutTheMessage(err error) bool {
	code := awserr.Code(err)
	return code == "InvalidParameterValue" || code == "InvalidMessageContents"
}

// maxGroupsNamed is enough to act on. There may be a group for every message.
const maxGroupsNamed = 10

// summarize says what was moved, and why the rest was not. It returns the command's error.
func (r *redrive) summarize(scanErr error) error {
	verb := "Sent"
	if r.options.dryRun {
		verb = "Would send"
	}
	err := cmp.Or(scanErr, r.printf("%s %s back to %s.", verb, count(r.moved, "message"), r.queue.source.Name))

	r.noteForeign()
	if r.unknownSource > 0 {
		r.notef("left %s of unknown source, which only -id moves: %v", count(r.unknownSource, "message"), r.checkUnshared())
	}
	if r.late > 0 {
		r.notef("left %s that arrived after the redrive began: jobs may be failing again", count(r.late, "message"))
	}
	groups := slices.Sorted(maps.Keys(r.stopped))
	for _, group := range groups[:min(len(groups), maxGroupsNamed)] {
		r.notef("group %q stops at message %s, which was not moved: to keep the order, nothing behind it was", group, r.stopped[group])
	}
	if len(groups) > maxGroupsNamed {
		r.notef("%s stopped in all", count(len(groups), "group"))
	}
	if scanErr != nil {
		return scanErr
	}
	r.noteUnseen()
	if r.refused > 0 {
		err = errors.Join(err, fmt.Errorf("SQS refused %s", count(r.refused, "message")))
	}
	for _, id := range slices.Sorted(maps.Keys(r.found)) {
		if !r.found[id] {
			err = errors.Join(err, fmt.Errorf("found no dead letter of %s with the id %s", r.queue.source.Name, id))
		}
	}
	return err
}
