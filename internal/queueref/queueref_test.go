package queueref_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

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
		"sqs-fips.us-east-2.amazonaws.com":            "us-east-2",
		"sqs.cn-north-1.amazonaws.com.cn":             "cn-north-1",
		"us-west-2.queue.amazonaws.com":               "us-west-2",
		"vpce-1a-2b.sqs.eu-west-1.vpce.amazonaws.com": "eu-west-1",
		"sqs.eu-west-1.api.aws":                       "eu-west-1",
		"sqs.internal.example":                        "",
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
