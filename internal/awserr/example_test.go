package awserr_test

import (
	"fmt"

	"github.com/aws/smithy-go"

	"github.com/holdfast/holdfast/internal/awserr"
)

func ExampleExplain() {
	fmt.Println(awserr.Explain("sqs:ReceiveMessage", &smithy.GenericAPIError{Code: "AccessDenied", Message: "no"}))
	fmt.Println(awserr.Explain("sqs:ReceiveMessage", &smithy.GenericAPIError{Code: "RequestThrottled", Message: "slow down"}))
	// Output:
	// access denied: allow sqs:ReceiveMessage in the IAM policy: api error AccessDenied: no
	// sqs:ReceiveMessage: api error RequestThrottled: slow down
}
