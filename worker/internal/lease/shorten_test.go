package lease_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnUnconfirmedRenewalThatWouldShortenALeaseIsTakenToHaveDoneSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sqs := &renewals{}
		r := start(t, sqs)
		l := r.Add("handle", time.Now(), func(error) {})
		r.HideUntil(l, time.Now().Add(time.Hour))
		sqs.after(time.Second)
		r.HideUntil(l, time.Now())
		sqs.mu.Lock()
		sqs.err = errors.New("the reply is lost")
		sqs.mu.Unlock()

		assert.Contains(t, sqs.after(30*time.Minute), 5*time.Minute)
		assert.True(t, l.Lost())
	})
}
