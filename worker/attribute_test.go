package worker_test

import (
	"context"
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/worker"
)

// Messages like this one wait in users' queues. Never change or regenerate it: add another beside it.
const (
	version1Body = "render film 7"
	version1     = `{"version":1,"queue":"arn:aws:sqs:us-east-1:123456789012:jobs",` +
		`"bodySha256":"e0586286204fbf6f2a7ea05b96de14228a3d9033b64a2ec495371f61d1e7658e",` +
		`"firstId":"5fea7756-0ea4-451a-a703-a558b933e274","firstSent":946684000123,"copies":2,"checkpoint":"ZnJhbWUgMTIw"}`
)

func (w *world) sendWithAttribute(body string, value types.MessageAttributeValue) (id string) {
	return w.queue.SendMessage(sqsemu.Message{Body: body, Attributes: map[string]types.MessageAttributeValue{"holdfast": value}})
}

func TestVersion1OfTheAttributeIsRead(t *testing.T) {
	for name, c := range map[string]struct{ text, deny string }{
		"as it is":                {text: version1},
		"with a later field":      {text: strings.Replace(version1, "{", `{"later":[1],`, 1)},
		"without the queue's ARN": {text: version1, deny: "sqs:GetQueueAttributes"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeReceives, func(w *world) {
				if c.deny != "" {
					w.cloud.Deny(c.deny)
				}
				w.sendWithAttribute(version1Body, textAttribute(c.text))
				m := w.nextMessage()
				assert.Equal(w, "5fea7756-0ea4-451a-a703-a558b933e274", m.ID)
				assert.Equal(w, "1999-12-31T23:46:40.123Z", m.SentAt.UTC().Format(time.RFC3339Nano))
				assert.Equal(w, "frame 120", string(m.Checkpoint))
				assert.Empty(w, m.Attributes)
			})
		})
	}
}

func TestVersion1OfTheAttributeIsWritten(t *testing.T) {
	for checkpoint, want := range map[string]string{
		"frame 120": strings.Replace(version1, `"copies":2`, `"copies":3`, 1),
		"frame 121": strings.NewReplacer(`"copies":2`, `"copies":0`, "MTIw", "MTIx").Replace(version1),
	} {
		scenario(t, threeReceives, func(w *world) {
			w.sendWithAttribute(version1Body, textAttribute(version1))
			w.stopAfter(time.Second, func(ctx context.Context, _ *worker.Message) error {
				<-worker.Stopping(ctx)
				return worker.Checkpoint(ctx, []byte(checkpoint))
			})
			require.Len(w, w.queue.Fates(), 2)
			want := strings.Replace(want, "}", `,"written":946684801000}`, 1)
			assert.Equal(w, textAttribute(want), w.queue.Fates()[1].Attributes["holdfast"])
		})
	}
}

func TestAGarbledOrForeignAttributeIsIgnored(t *testing.T) {
	with := func(from, to string) types.MessageAttributeValue {
		require.Contains(t, version1, from)
		return textAttribute(strings.Replace(version1, from, to, 1))
	}
	for name, value := range map[string]types.MessageAttributeValue{
		"not JSON":               textAttribute("yes"),
		"null":                   textAttribute("null"),
		"cut short":              textAttribute(version1[:len(version1)-1]),
		"binary":                 {DataType: new("Binary"), BinaryValue: []byte(version1)},
		"a later version":        with(`"version":1`, `"version":2`),
		"another queue":          with(":jobs", ":other"),
		"another account":        with("123456789012", "210987654321"),
		"another body":           with(`"bodySha256":"`, `"bodySha256":"0`),
		"no id":                  with("firstId", "other"),
		"no time":                with("firstSent", "other"),
		"a negative count":       with(`"copies":2`, `"copies":-1`),
		"not base64":             with("ZnJh", "!"),
		"too large a checkpoint": with("ZnJhbWUgMTIw", base64.StdEncoding.EncodeToString(make([]byte, 16<<10+1))),
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeReceives, func(w *world) {
				w.bypassSDK()
				id := w.sendWithAttribute(version1Body, value)
				w.stopAfter(time.Second, func(ctx context.Context, m *worker.Message) error {
					assert.Equal(w, id, m.ID)
					assert.Nil(w, m.Checkpoint)
					assert.Equal(w, value, m.Raw.MessageAttributes["holdfast"])
					return stuckJob(time.Second)(ctx, m)
				})
				assert.Equal(w, "1", string(w.nextMessage().Checkpoint), "the job can still move")
			})
		})
	}
}

func TestAUsersOwnAttributeOfThatNameStillReachesTheHandler(t *testing.T) {
	scenario(t, threeReceives, func(w *world) {
		w.sendWithAttribute("render", textAttribute("yes"))
		assert.Equal(w, textAttribute("yes"), w.nextMessage().Attributes["holdfast"])
	})
}
