package producer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// maxTries and firstWait spread the tries over 3 to 6 s, which the caller of an HTTP handler will wait.
	maxTries  = 6
	firstWait = 200 * time.Millisecond
	// callTimeout lets maxCalls full batches through a link of 3 Mbit/s.
	callTimeout = 30 * time.Second
)

// oneAttempt turns off the SDK's retries, which would multiply ours and do not cover a batch's entries.
func oneAttempt(o *sqs.Options) { o.RetryMaxAttempts = 1 }

// withRetries calls try until it succeeds, is refused or has had its tries, or ctx ends.
func withRetries(ctx context.Context, try func() error) error {
	for tries := 1; ; tries++ {
		switch err := try(); {
		case err == nil || refused(err):
			return err
		case tries == maxTries:
			return fmt.Errorf("gave up after %d tries: %w", tries, err)
		case !backoff.Sleep(ctx, backoff.Grow(firstWait, tries, callTimeout)):
			return context.Cause(ctx)
		}
	}
}

// refused reports whether SQS answered, and would answer the same again.
func refused(err error) bool {
	answer, answered := errors.AsType[smithy.APIError](err)
	if !answered || answer.ErrorFault() == smithy.FaultServer || awserr.Transient(answer.ErrorCode()) {
		return false
	}
	return !retry.IsErrorRetryables(retry.DefaultRetryables).IsErrorRetryable(err).Bool()
}
