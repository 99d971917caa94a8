package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/queueref"
)

const (
	defaultLimit = 1000
	// maxShown characters of a reason or a body tell one job from another. -json has them whole.
	maxShown = 300
)

type listOptions struct {
	queue queueref.Ref
	match string
	limit int
	track trackOptions
	json  bool
}

func (a app) listCommand() *cli.Command {
	o := listOptions{limit: defaultLimit}
	return &cli.Command{
		Name: "list", Usage: "show a queue's dead letters, and why they failed",
		UsageText:   "holdfast dead list -queue QUEUE [flags]",
		Description: "It hides the messages while it looks, and makes them visible again when it ends.",
		Flags: append([]cli.Flag{
			queueFlag(&o.queue),
			matchFlag(&o.match),
			flags.Value("limit", &o.limit, flags.AtLeast(1), "show at most `N` messages"),
			jsonFlag(&o.json),
		}, o.track.flags(a.environ)...),
		Action: func(ctx context.Context, _ *cli.Command) error { return a.list(ctx, o) },
	}
}

func matchFlag(into *string) cli.Flag {
	return verbatim("match", into, "only messages with this `TEXT` in their reason or body, in any letter case")
}

func (a app) list(ctx context.Context, o listOptions) error {
	s, err := a.startScan(ctx, o.queue, o.track)
	if err != nil {
		return err
	}
	defer s.tracker.close()

	listed, more, reasons := 0, false, map[string]int{}
	err = s.run(ctx, func(_ context.Context, letters []*letter) error {
		for _, l := range letters {
			if s.isForeign(l) || !l.matches(o.match) {
				continue
			}
			if more = listed == o.limit; more {
				return errEnough
			}
			listed++
			if err := a.printLetter(l, o.json); err != nil {
				return err
			}
			if !o.json {
				reasons[shownReason(l)]++
			}
		}
		return nil
	})
	if !o.json && (err == nil || listed > 0) {
		err = cmp.Or(err, a.printReasons(listed, foldReasons(reasons)))
	}
	s.noteForeign()
	if more {
		a.notef("stopped at the -limit of %d, and did not see everything: %s holds about %s", o.limit, s.queue.Name, count(s.counted, "message"))
	} else if err == nil {
		s.noteUnseen()
	}
	return err
}

func (c *console) printLetter(l *letter, asJSON bool) error {
	if asJSON {
		return c.printJSON(l)
	}
	return cmp.Or(c.printf("%s  %s  %s", l.ID, timestamp(l.Sent), shownReason(l)), c.printf("    %s", shorten(l.Body)))
}

// printReasons puts the commonest reason last, where it stays on the screen.
func (c *console) printReasons(total int, reasons map[string]int) error {
	if total == 0 {
		return c.printf("No dead letters found.")
	}
	err := cmp.Or(c.printf(""), c.printf("%s, by reason:", count(total, "dead letter")))
	for _, reason := range slices.SortedFunc(maps.Keys(reasons), func(a, b string) int { return cmp.Or(reasons[a]-reasons[b], cmp.Compare(a, b)) }) {
		err = cmp.Or(err, c.printf("%7d  %s", reasons[reason], reason))
	}
	return err
}

func shownReason(l *letter) string { return cmp.Or(shorten(l.Reason), "(no reason recorded)") }

func shorten(text string) string {
	short := fmt.Sprintf("%.*s", maxShown, text)
	if len(short) < len(text) {
		short += "…"
	}
	return short
}
