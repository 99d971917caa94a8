package queueref_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func ExampleParse() {
	ref, err := queueref.Parse(" arn:aws:sqs:eu-west-1:123456789012:jobs.fifo\n")
	fmt.Println(ref.Name, ref.Region, ref.FIFO(), err)
	// Output: jobs.fifo eu-west-1 true <nil>
}

func TestParseReadsWhatPeopleType(t *testing.T) {
	const account, url = "123456789012", "https://sqs.eu-west-1.amazonaws.com/123456789012/Jobs"
	full := queueref.Ref{Name: "Jobs", URL: url, Account: account, Region: "eu-west-1"}
	for text, want := range map[string]queueref.Ref{
		"\tJobs \r\n": {Name: "Jobs"},
		url:           full,
		url + "/ ":    full,
		"HTTPS://SQS.EU-WEST-1.AMAZONAWS.COM/123456789012/Jobs": full,
		"ARN:AWS:SQS:EU-WEST-1:123456789012:Jobs":               {Name: "Jobs", Account: account, Region: "eu-west-1"},
		"http://127.0.0.1:9324/queue/Jobs":                      {Name: "Jobs", URL: "http://127.0.0.1:9324/queue/Jobs"},
	} {
		got, err := queueref.Parse(text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestParseFindsTheRegionInEveryHostForm(t *testing.T) {
	for host, want := range map[string]string{
		"sqs-fips.us-east-2.amazonaws.com":              "us-east-2",
		"sqs.cn-north-1.amazonaws.com.cn":               "cn-north-1",
		"us-west-2.queue.amazonaws.com":                 "us-west-2",
		"vpce-1a-2b.sqs.eu-west-1.vpce.amazonaws.com":   "eu-west-1",
		"sqs.eu-west-1.api.aws":                         "eu-west-1",
		"queue.amazonaws.com":                           "us-east-1",
		"cn-north-1.queue.amazonaws.com.cn":             "cn-north-1",
		"sqs.eu-west-1.amazonaws.com.:443":              "eu-west-1",
		"vpce-1a.sqs-fips.us-east-2.vpce.amazonaws.com": "us-east-2",
		"sqs.eu-west-1.amazonaws.com.example":           "",
		"sqs.internal.example":                          "",
	} {
		got, err := queueref.Parse("https://" + host + "/123456789012/jobs")
		assert.NoError(t, err)
		assert.Equal(t, want, got.Region, host)
	}
}

func TestParseNamesTheCauseOfARefusal(t *testing.T) {
	for text, want := range map[string]string{
		" ":                        "is empty",
		"my jobs":                  "not a queue name",
		"jobs.FIFO":                ".fifo in lower case",
		strings.Repeat("q", 81):    "up to 80",
		strings.Repeat("q", 1<<20): "1048576 bytes long",
		"arn:aws:sns:eu-west-1:123456789012:jobs":       "not a queue's ARN",
		"sqs.eu-west-1.amazonaws.com/123456789012/jobs": "not a queue's URL",
		"https://sqs.eu-west-1.amazonaws.com":           "not a queue's URL",
		"https://console.example/sqs/v3/home#/queues/x": "not a queue's URL",
	} {
		_, err := queueref.Parse(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestParseFindsTheRegionInEveryHostThatTheSDKResolves(t *testing.T) {
	regions := []string{"eu-west-1", "us-gov-west-1", "cn-north-1", "eusc-de-east-1", "us-iso-east-1", "us-isob-east-1", "eu-isoe-west-1", "us-isof-south-1"}
	for _, region := range regions {
		for variant := range 4 {
			e, err := sqs.NewDefaultEndpointResolverV2().ResolveEndpoint(t.Context(), sqs.EndpointParameters{
				Region: &region, UseFIPS: aws.Bool(variant&1 != 0), UseDualStack: aws.Bool(variant&2 != 0),
			})
			require.NoError(t, err)
			ref, err := queueref.Parse(e.URI.String() + "/123456789012/jobs")
			assert.NoError(t, err)
			assert.Equal(t, region, ref.Region, e.URI.Host)
		}
	}
}

func TestHostMismatchNamesTheSetting(t *testing.T) {
	var plain sqs.Options
	fips := sqs.Options{EndpointOptions: sqs.EndpointResolverOptions{UseFIPSEndpoint: aws.FIPSEndpointStateEnabled}}
	local := sqs.Options{BaseEndpoint: aws.String("http://LocalHost:9324/")}
	for _, c := range []struct {
		origin  string
		options sqs.Options
		want    string
	}{
		{"http://localhost:9324", plain, "names localhost:9324, but calls go to sqs.us-east-1.amazonaws.com: to call the URL's host, set AWS_ENDPOINT_URL_SQS=http://localhost:9324"},
		{"http://localhost:4566", local, "set AWS_ENDPOINT_URL_SQS=http://localhost:4566"},
		{"https://vpce-1a.sqs.eu-west-1.vpce.amazonaws.com", plain, "set AWS_ENDPOINT_URL_SQS=https://vpce-1a."},
		{"https://sqs-fips.us-east-2.amazonaws.com", plain, "go to sqs.us-east-2.amazonaws.com: to call the URL's host, set AWS_USE_FIPS_ENDPOINT=true"},
		{"https://sqs-fips.us-east-2.amazonaws.com", local, "unset AWS_ENDPOINT_URL"},
		{"https://sqs-fips.us-east-2.api.aws", fips, "host, set AWS_USE_DUALSTACK_ENDPOINT=true"},
		{"http://localhost:9324", local, ""},
		{"https://sqs-fips.us-east-2.amazonaws.com:443", fips, ""},
		{"https://queue.amazonaws.com", plain, ""},
		{"https://sqs.eu-west-1.amazonaws.com", plain, ""},
		{"https://sqs.us-east-2.amazonaws.com", fips, ""},
		{"https://sqs.eu-west-1.amazonaws.com", local, ""},
	} {
		ref, err := queueref.Parse(c.origin + "/123456789012/jobs")
		require.NoError(t, err)
		c.options.Region = "us-east-1"
		if got := ref.HostMismatch(t.Context(), c.options); c.want == "" {
			assert.Empty(t, got, c.origin)
		} else {
			assert.Contains(t, got, c.want)
		}
	}
	assert.Empty(t, queueref.Ref{Name: "jobs"}.HostMismatch(t.Context(), local))
}

type silentFinder struct{}

func (silentFinder) GetQueueUrl(context.Context, *sqs.GetQueueUrlInput, ...func(*sqs.Options)) (*sqs.GetQueueUrlOutput, error) { //nolint:revive // the SDK's name
	return nil, nil
}

func TestResolveRefusesANilReply(t *testing.T) {
	_, err := queueref.Ref{Name: "jobs"}.Resolve(t.Context(), silentFinder{})
	assert.ErrorContains(t, err, "answered without a URL")
}
