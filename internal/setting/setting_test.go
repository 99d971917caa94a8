package setting_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/setting"
)

func Example() {
	fmt.Println(setting.Duration(`"1 day 5min"`))
	fmt.Println(setting.Queues("urgent,priority=1 bulk"))
	// Output:
	// 24h5m0s <nil>
	// [{urgent map[priority:1]} {bulk map[]}] <nil>
}

func TestCleanRemovesOnlyAPairOfQuotes(t *testing.T) {
	for text, want := range map[string]string{` "a b" `: "a b", "' a'\r\n": "a", `""`: "", `"`: `"`, `"a'`: `"a'`, `a="b"`: `a="b"`} {
		assert.Equal(t, want, setting.Clean(text), text)
	}
}

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "0 min": 0, "5min": 5 * time.Minute, " 5 Minutes ": 5 * time.Minute, "1d": 24 * time.Hour, "1.5d": 36 * time.Hour,
		"1H30M": 90 * time.Minute, "1hr 30mins": 90 * time.Minute, "'90 sec'": 90 * time.Second, "1s 250ms": 1250 * time.Millisecond,
	} {
		got, err := setting.Duration(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "30", "-5m", "-1d", "1h30", "5 months", "1,5h", "1.2.3d", "min", "200000d", "3000d 3000d"} {
		_, err := setting.Duration(text)
		assert.ErrorContains(t, err, "with its unit", text)
	}
}

func FuzzDuration(f *testing.F) {
	f.Add("1 day 5min")
	f.Add("2562047h 1d")
	f.Fuzz(func(t *testing.T, text string) {
		if d, err := setting.Duration(text); err == nil {
			again, err := setting.Duration(d.String())
			require.NoError(t, err)
			assert.Equal(t, d, again)
		}
	})
}

func TestEachOptionBelongsToTheQueueBeforeIt(t *testing.T) {
	const arn = "arn:aws:sqs:us-east-1:123456789012:bulk"
	want := []setting.Queue{{Text: "Urgent", Options: map[string]string{"priority": "1", "cap": "2"}}, {Text: arn, Options: map[string]string{}}}
	for _, text := range []string{"Urgent,priority=1,cap=2 " + arn, " Urgent Priority=1, CAP=2,\r\n" + arn + ",", `"Urgent,priority=1,cap=2", '` + arn + `'`} {
		got, err := setting.Queues(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for text, cause := range map[string]string{"cap=2 jobs": "out of place", "jobs,cap = 2": "no space", "jobs,cap=": "out of place", "jobs,cap=1,Cap=2": "twice"} {
		_, err := setting.Queues(text)
		assert.ErrorContains(t, err, cause, text)
	}
}

func FuzzQueues(f *testing.F) {
	f.Add("urgent,priority=1 https://sqs.us-east-1.amazonaws.com/123456789012/bulk?a=b,cap=2")
	f.Fuzz(func(t *testing.T, text string) {
		queues, err := setting.Queues(text)
		if err != nil {
			return
		}
		items := len(queues)
		for _, q := range queues {
			items += len(q.Options)
		}
		assert.Len(t, setting.List(text), items, "no item is dropped")
	})
}
