package instance

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// patience is how long a start waits out faults before it reports them.
	patience = time.Minute
	// throttledPatience is longer, since a large fleet that starts at once must queue for the account's rate.
	throttledPatience = 10 * time.Minute
	// maxPause keeps such a fleet's retries near that rate.
	maxPause = 30 * time.Second
)

// Persist makes a call that start-up depends on. It retries faults for a minute and
// throttles for ten. It returns a denial, [ErrNoGroup] or the end of ctx at once.
func Persist[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	start, limit := time.Now(), patience
	for failures := 1; ; failures++ {
		result, err := call(ctx)
		if _, throttled := retry.DefaultThrottleErrorCodes[awserr.Code(err)]; throttled {
			limit = throttledPatience
		}
		if err == nil || awserr.Denied(err) || errors.Is(err, ErrNoGroup) || time.Since(start) >= limit {
			return result, err
		}
		if !backoff.Sleep(ctx, backoff.Delay(failures, maxPause)) {
			return result, errors.Join(ctx.Err(), err)
		}
	}
}
