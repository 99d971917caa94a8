// Package awserr sorts AWS errors by their codes. Statuses do not serve: SQS
// throttles with 403 and denies with 400.
package awserr

import (
	"errors"
	"fmt"

	"github.com/aws/smithy-go"
)

// Code returns the code of the AWS error in err, or "" if AWS did not answer.
func Code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	return ""
}

// Denied reports whether IAM refused the call.
func Denied(err error) bool {
	switch Code(err) {
	case "AccessDenied", "AccessDeniedException", "UnauthorizedOperation":
		return true
	}
	return false
}

// NoQueue reports whether SQS says that the queue does not exist.
func NoQueue(err error) bool {
	code := Code(err)
	return code == "AWS.SimpleQueueService.NonExistentQueue" || code == "QueueDoesNotExist"
}

// Explain names the IAM action behind a failed call, and the cure if it was denied.
func Explain(action string, err error) error {
	switch {
	case err == nil:
		return nil
	case Denied(err):
		return fmt.Errorf("access denied: allow %s in the IAM policy: %w", action, err)
	}
	return fmt.Errorf("%s: %w", action, err)
}
