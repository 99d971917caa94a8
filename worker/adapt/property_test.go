package adapt_test

import (
	"context"
	"encoding/json"
	"math/rand"
	"reflect"
	"testing"
	"testing/quick"

	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
)

// rounds is how many bodies each property tries for each type of job.
const rounds = 150

// Jobs as people declare them. Several share names with an envelope.
type (
	email struct {
		Message, Subject string
		To               []string `json:"to,omitempty"`
	}
	audit struct {
		Source, Version string
		Detail          *parcel
		Level           int8 `json:"level,string"`
	}
	shipment struct {
		Parcels []parcel          `json:"parcels,omitempty"`
		Labels  map[string]string `json:"labels,omitempty"`
		Scan    []byte            `json:"scan,omitempty"`
	}
	Batch  struct{ Records []*parcel }
	export struct {
		Batch
		Path string `json:"output-path"`
	}
)

func TestJSONRunsEveryJobOfItsOwnTypeAndNoOther(t *testing.T) {
	t.Run("plain", checkProperties[parcel])
	t.Run("like SNS", checkProperties[email])
	t.Run("like EventBridge", checkProperties[audit])
	t.Run("like S3", checkProperties[export])
	t.Run("all optional", checkProperties[shipment])
	t.Run("list", checkProperties[[]parcel])
	t.Run("list of lists", checkProperties[[][]*email])
}

// route is a way to a handler: how the sender's side wraps a body, and the adapter that opens that.
type route struct {
	wrap func(string) string
	open func(worker.Handler) worker.Handler
}

func inSNS(text string) string   { return wrap(text, "") }
func inEvent(text string) string { return event("shop", "Order", text) }

var routes = map[string]route{
	"direct":             {func(text string) string { return text }, func(h worker.Handler) worker.Handler { return h }},
	"raw SNS":            {func(text string) string { return text }, adapt.SNS},
	"SNS":                {inSNS, adapt.SNS},
	"EventBridge":        {inEvent, adapt.EventBridge},
	"EventBridge in SNS": {func(text string) string { return inSNS(inEvent(text)) }, adapt.EventBridge},
}

func checkProperties[T any](t *testing.T) {
	random := rand.New(rand.NewSource(1))
	run := func(r route, text string) (jobs []T, err error) {
		err = r.open(adapt.JSON(collect(&jobs)))(context.Background(), &worker.Message{Body: r.wrap(text)})
		return jobs, err
	}
	for range rounds {
		var job T
		fill(random, reflect.ValueOf(&job).Elem())
		own := mustMarshal(t, job)
		foreign := foreignBody(random, own)
		for name, r := range routes {
			jobs, err := run(r, foreign)
			require.Error(t, err, "%s: %s", name, foreign)
			require.Empty(t, jobs)

			jobs, err = run(r, own)
			if isEvent := name[0] == 'E'; isEvent && (own == "{}" || own == "null") {
				require.Error(t, err, "an event with no detail may be of any type")
				continue
			}
			require.NoError(t, err, "%s: %s", name, own)
			require.Len(t, jobs, 1)
			require.Equal(t, own, mustMarshal(t, jobs[0]))
		}
	}
}

// fill sets v at random. It leaves a third of the parts zero, and keeps lists short.
func fill(random *rand.Rand, v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(random, field)
		}
	case random.Intn(3) == 0:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(random, v.Elem())
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), random.Intn(3), 3))
		for i := range v.Len() {
			fill(random, v.Index(i))
		}
	case kind == reflect.Map:
		v.Set(reflect.ValueOf(map[string]string{"detail-type": "Notification"}))
	default:
		value, _ := quick.Value(v.Type(), random)
		v.Set(value)
	}
}

// foreignBody returns another system's message, with own somewhere inside it.
func foreignBody(random *rand.Rand, own string) string {
	keys := []string{"payload", "data", "body", "S3Payload", "args", "job", "weights", "größe", ""}
	underAKey := func(text string) string { return "{" + quote(keys[random.Intn(len(keys))]) + ":" + text + "}" }
	wrappers := []func(string) string{
		underAKey,
		func(text string) string { return `{"jid":"1","retry":true,"args":[` + text + `]}` },
		func(text string) string { return "[" + underAKey(text) + "]" },
		func(text string) string { return "[[" + underAKey(text) + "]]" },
		// Twice, since a route may open one.
		func(text string) string { return inSNS(inSNS(text)) },
		inEvent,
		func(string) string { return notification("k") },
		func(string) string { return pointer },
	}
	for range 1 + random.Intn(2) {
		own = wrappers[random.Intn(len(wrappers))](own)
	}
	return own
}

func mustMarshal[T any](t *testing.T, v T) string {
	t.Helper()
	text, err := json.Marshal(v)
	require.NoError(t, err)
	return string(text)
}
