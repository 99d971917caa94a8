package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/instance"
)

// spotNoticePeriod is how far ahead AWS posts a notice.
const spotNoticePeriod = 2 * time.Minute

// spotNotice is a Spot interruption notice. The zero value is none.
type spotNotice struct {
	at    time.Time
	final bool // this process will not work again
}

func (n spotNotice) posted() bool { return !n.at.IsZero() }

// parseNotice reads a notice that was posted after since. One that cannot be read is
// still a notice, but is not final: work resumes if it goes away, as after a hibernation.
func parseNotice(text string, since time.Time) (n spotNotice, readable bool) {
	var body struct {
		Action string
		Time   time.Time
	}
	if json.Unmarshal([]byte(text), &body) != nil || body.Time.IsZero() {
		return spotNotice{at: since.Add(spotNoticePeriod)}, false
	}
	return spotNotice{at: body.Time, final: body.Action != "hibernate"}, true
}

// readNotice returns the current notice, or last if metadata cannot be read.
func (w *watcher) readNotice(ctx context.Context, last spotNotice) (spotNotice, error) {
	text, err := w.self.Metadata.Get(ctx, "meta-data/spot/instance-action")
	if errors.Is(err, instance.ErrAbsent) {
		w.lastWithoutNotice = time.Now()
		return spotNotice{}, nil
	}
	if err != nil {
		return last, err
	}
	n, readable := parseNotice(text, w.lastWithoutNotice)
	switch {
	case !readable && last.posted():
		n = last
		fallthrough
	case !readable:
		w.faultLog.Warn("a Spot notice cannot be read: taking no work while it stands", "assumed_deadline", n.at)
	case !n.at.Equal(last.at):
		w.log.Warn("Spot interruption notice", "deadline", n.at)
	}
	return n, nil
}

// reportRebalance logs a recommendation once. It signals only risk, and a worker
// that stopped for it might idle for days.
func (w *watcher) reportRebalance(ctx context.Context) error {
	if w.rebalanced {
		return nil
	}
	_, err := w.self.Metadata.Get(ctx, "meta-data/events/recommendations/rebalance")
	if errors.Is(err, instance.ErrAbsent) {
		return nil
	}
	if w.rebalanced = err == nil; w.rebalanced {
		w.log.Warn("Spot rebalance recommendation: an interruption is more likely; work goes on")
	}
	return err
}
