package adapt_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/workertest"
)

func TestPeriodicTaskIsPostedAsBeanstalkPostsIt(t *testing.T) {
	const placeholder = "elasticbeanstalk scheduled job"
	task := func(body, at string) workertest.Message {
		return workertest.Message{Body: body, Attributes: attributes{"beanstalk.sqsd.path": text("/backup"), "beanstalk.sqsd.scheduled_time": text(at)}}
	}
	bothWays(t, func(t *testing.T, mount mount) {
		var got spy
		h := mount(got.serve, adapt.HTTPConfig{PeriodicTasks: true})

		requireDone(t, h, task(placeholder, "2026-03-01 02:30:00 UTC"))
		assert.Empty(t, got.body)
		assert.Zero(t, got.ContentLength)
		assert.Equal(t, "2026-03-01T02:30:00Z", got.Header.Get("X-Aws-Sqsd-Scheduled-At"))
		assert.Equal(t, "/backup", got.Header.Get("X-Aws-Sqsd-Path"))
		sent, err := time.Parse(time.RFC3339, got.Header.Get("X-Aws-Sqsd-Sent-At"))
		require.NoError(t, err)
		assert.WithinDuration(t, time.Now(), sent, time.Minute)

		requireDone(t, h, task("from our own scheduler", "2026-03-01T03:30:00+01:00"))
		assert.Equal(t, "from our own scheduler", got.body)
		assert.Equal(t, "2026-03-01T03:30:00+01:00", got.Header.Get("X-Aws-Sqsd-Scheduled-At"))

		requireDone(t, h, body(placeholder))
		assert.Equal(t, placeholder, got.body, "only a task's body is left out")
		assert.Equal(t, "/jobs", got.Header.Get("X-Aws-Sqsd-Path"))
	})
}
