package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/holdfast/holdfast/internal/instance"
)

// spotLead is how far ahead AWS posts a notice.
const spotLead = 2 * time.Minute

// notice is a Spot interruption notice. The zero value is none.
type notice struct {
	at    time.Time
	final bool // this process will not work again
}

func (n notice) posted() bool { return !n.at.IsZero() }

// parseNotice reads a notice that was posted after since. One that cannot be read is
// still a notice, but is not final: work resumes if it goes away, as after a hibernation.
func parseNotice(text string, since time.Time) (n notice, readable bool) {
	var body struct {
		Action string
		Time   time.Time
	}
	if json.Unmarshal([]byte(text), &body) != nil || body.Time.IsZero() {
		return notice{at: since.Add(spotLead)}, false
	}
	return notice{at: body.Time, final: body.Action != "hibernate"}, true
}

// readNotice returns the notice that stands. After a failure that is still the last one.
func (w *watcher) readNotice(ctx context.Context, last notice) (notice, error) {
	text, err := w.self.Metadata.Get(ctx, "meta-data/spot/instance-action")
	if errors.Is(err, instance.ErrAbsent) {
		w.noNotice = time.Now()
		return notice{}, nil
	}
	if err != nil {
		return last, err
	}
	n, readable := parseNotice(text, w.noNotice)
	switch {
	case !readable && last.posted():
		n = last
		fallthrough
	case !readable:
		w.faults.Warn("a Spot notice cannot be read: taking no work while it stands", "assumed_deadline", n.at)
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
