package payload_test

import (
	"fmt"

	"github.com/holdfast/holdfast/worker/adapt/internal/payload"
)

func ExampleParse() {
	fmt.Println(payload.Parse(`["software.amazon.payloadoffloading.PayloadS3Pointer", {"s3BucketName": "payloads", "s3Key": "7"}]`))
	fmt.Println(payload.Parse(`{"S3Key":"7","S3BucketName":"payloads"}`))
	fmt.Println(payload.Parse(`{"id":7}`))
	// Output:
	// {payloads 7} <nil>
	// {payloads 7} <nil>
	// { } it has no s3BucketName or no s3Key
}
