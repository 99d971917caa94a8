package lease_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker/internal/lease"
	"github.com/holdfast/holdfast/worker/internal/queue"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// renewals stands in for SQS.
type renewals struct {
	mu      sync.Mutex
	lengths []time.Duration
	err     error
}

func (r *renewals) call(_ context.Context, batch []*queue.Entry) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lengths = append(r.lengths, batch[0].HideFor)
	return r.err
}

func (r *renewals) after(d time.Duration) []time.Duration {
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lengths
}

func start(t *testing.T, sqs *renewals) *lease.Renewer {
	r := lease.NewRenewer(t.Context(), time.Minute, 5*time.Minute, sqs.call, func(error) {})
	t.Cleanup(r.Close)
	return r
}

func TestALeaseGrowsWithItsAgeAndEndsWhenItIsRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sqs := &renewals{}
		r := start(t, sqs)
		l := r.Add("handle", time.Now(), func(error) { t.Error("the lease was lost") })
		lengths := sqs.after(time.Hour)
		assert.IsNonDecreasing(t, lengths)
		assert.Equal(t, []time.Duration{time.Minute, 5 * time.Minute}, []time.Duration{lengths[0], lengths[len(lengths)-1]})
		r.Remove(l)
		assert.Equal(t, lengths, sqs.after(time.Hour))
	})
}

func TestNoRenewalEndsBeforeHideUntil(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sqs := &renewals{}
		r := start(t, sqs)
		l, until := r.Add("handle", time.Now(), func(error) {}), time.Now().Add(time.Hour)
		r.HideUntil(l, until)
		assert.Len(t, sqs.after(0), 1, "SQS hears of it at once")
		assert.Len(t, sqs.after(30*time.Minute), 2)
		r.Remove(l)
		assert.WithinRange(t, r.End(l), until, until.Add(time.Second))
	})
}

func TestALeaseThatCannotBeRenewedIsLostASecondBeforeItEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, lost := time.Now(), make(chan time.Duration, 1)
		l := start(t, &renewals{err: errors.New("down")}).Add("handle", began, func(error) { lost <- time.Since(began) })
		assert.Equal(t, 59*time.Second, <-lost)
		assert.True(t, l.Lost())
	})
}

func ExampleRenewer() {
	ctx, cancel := context.WithCancel(context.Background())
	refuse := func(_ context.Context, batch []*queue.Entry) error { batch[0].Err = queue.ErrRefused; return nil }
	r, lost := lease.NewRenewer(ctx, time.Minute, time.Hour, refuse, func(error) {}), make(chan error, 1)
	l := r.Add("handle", time.Now(), func(cause error) { lost <- cause })
	r.HideUntil(l, time.Now().Add(time.Hour))
	fmt.Println(<-lost, l.Lost())
	cancel()
	r.Close()
	// Output: refused true
}
