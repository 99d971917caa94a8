package awserr_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/awserr"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestBadCredentialsTellsAWrongKeyFromAWrongClock(t *testing.T) {
	for _, c := range []struct {
		code, message string
		want          bool
	}{
		{"SignatureDoesNotMatch", "The request signature we calculated does not match the signature you provided.", true},
		{"InvalidSignatureException", "The request signature we calculated does not match the signature you provided.", true},
		{"IncompleteSignature", "", true},
		{"InvalidClientTokenId", "", true},
		{"ExpiredToken", "", true},
		{"SignatureDoesNotMatch", "Signature expired: 20260101T000000Z is now earlier than 20260101T001000Z", false},
		{"InvalidSignatureException", "Signature not yet current: 20260101T010000Z is still later than 20260101T001500Z", false},
		{"RequestExpired", "", false},
		{"AccessDenied", "", false},
	} {
		assert.Equal(t, c.want, awserr.BadCredentials(&smithy.GenericAPIError{Code: c.code, Message: c.message}), c)
	}
	assert.False(t, awserr.BadCredentials(nil))
}

func TestAWrongKeyShowsOnceTheSDKHasCorrectedForTheClock(t *testing.T) {
	client := sqs.New(sqs.Options{
		Region: "us-east-1", BaseEndpoint: aws.String(testenv.Nowhere), Retryer: aws.NopRetryer{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "test", SecretAccessKey: "wrong"}, nil
		}),
		HTTPClient: smithyhttp.ClientDoFunc(func(r *http.Request) (*http.Response, error) {
			w := httptest.NewRecorder()
			w.Header().Set("Date", time.Now().Add(time.Hour).UTC().Format(http.TimeFormat))
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, `{"__type":"SignatureDoesNotMatch"}`)
			reply := w.Result()
			reply.Request = r
			return reply, nil
		}),
	})
	for _, want := range []bool{false, true} {
		_, err := client.GetQueueUrl(t.Context(), &sqs.GetQueueUrlInput{QueueName: aws.String("jobs")})
		assert.Equal(t, want, awserr.BadCredentials(err), err)
	}
}

func TestTransientKnowsThrottlesAndPassingFaults(t *testing.T) {
	for code, want := range map[string]bool{
		"RequestThrottled": true, "ThrottlingException": true, "KMS.ThrottlingException": true, "RequestTimeout": true,
		"InternalError": true, "AWS.SimpleQueueService.ServiceUnavailable": true,
		"ReceiptHandleIsInvalid": false, "AWS.SimpleQueueService.MessageNotInflight": false, "AccessDenied": false, "": false,
	} {
		assert.Equal(t, want, awserr.Transient(code), code)
	}
}
