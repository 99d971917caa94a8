// Package awserr sorts AWS errors by their codes. Statuses do not serve: SQS
// throttles with 403 and denies with 400.
package awserr

import (
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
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

// KeyDenied reports whether SQS was refused the use of a queue's KMS key.
func KeyDenied(err error) bool { return Code(err) == "KMS.AccessDeniedException" }

// NoQueue reports whether SQS says that the queue does not exist.
func NoQueue(err error) bool {
	code := Code(err)
	return code == "AWS.SimpleQueueService.NonExistentQueue" || code == "QueueDoesNotExist"
}

// Transient reports whether a code means throttling or a passing fault at AWS. It
// serves for a batch's entries, which SQS may throttle and still mark SenderFault.
func Transient(code string) bool {
	code = strings.TrimPrefix(code, "AWS.SimpleQueueService.")
	switch code {
	case "KMS.ThrottlingException", "KmsThrottled", "OverLimit",
		"InternalError", "InternalFailure", "InternalServerError", "ServiceUnavailable":
		return true
	}
	_, throttled := retry.DefaultThrottleErrorCodes[code]
	_, timedOut := retry.DefaultRetryableErrorCodes[code]
	return throttled || timedOut
}

// Explain names the IAM action behind a failed call, and the cure if the caller was refused.
func Explain(action string, err error) error {
	switch {
	case err == nil:
		return nil
	case Denied(err):
		return fmt.Errorf("access denied: allow %s in the IAM policy: %w", action, err)
	case BadCredentials(err):
		return fmt.Errorf("%s: AWS refused the credentials: check the access key, secret key and session token: %w", action, err)
	}
	return fmt.Errorf("%s: %w", action, err)
}
