package adapt_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
)

var errNoSuchBrand = errors.New("no such brand")

// brand refuses every value, and quotes it as such types do.
type brand string

func (*brand) UnmarshalJSON(text []byte) error { return fmt.Errorf("%w: %s", errNoSuchBrand, text) }

func TestDecodeErrorNamesTheFieldAndNotTheValue(t *testing.T) {
	type payment struct {
		Card   int16 `json:"card"`
		Amount int   `json:"amount,string"`
		Due    time.Time
		Limits map[int8]int
		Hosts  map[netip.Addr]int
		Totals map[string]int8
		Scan   []byte
		Parts  []struct{ Brand brand }
	}
	h := adapt.JSON(func(context.Context, payment) error { return nil })
	for text, want := range map[string]string{
		`{"card":#}`:                   "the field card has a JSON number that does not fit int16",
		`{"amount":"x#"}`:              "the field amount has a value that does not fit int",
		`{"amount":"7","due":"#"}`:     "the field Due has a value that does not fit time.Time",
		`{"limits":{"#":1}}`:           "the field Limits has",
		`{"hosts":{"#":1}}`:            "the field Hosts has",
		`{"totals":{"#":300}}`:         "the field Totals has",
		`{"scan":"!#"}`:                "the field Scan has",
		`{"parts":[{},{"brand":"#"}]}`: "the field Parts.Brand has a value that does not fit adapt_test.brand",
		`{"#":1}`:                      "it sets none of the fields card, amount,",
	} {
		err := h(t.Context(), &worker.Message{Body: strings.ReplaceAll(text, "#", marker)})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), marker)
	}
	assert.ErrorIs(t, h(t.Context(), &worker.Message{Body: `{"parts":[{"brand":1}]}`}), errNoSuchBrand)
}

// The marker takes the place of each value in turn, in each kind of envelope.
func TestNoAdaptersErrorRepeatsAValueOfTheBody(t *testing.T) {
	const attribute = `"MessageAttributes":{"a":{"Type":"Binary","Value":"AP8="}},`
	value := regexp.MustCompile(`: ?("(?:[^"\\]|\\.)*"|\d+)`)
	failures := 0
	for _, text := range []string{
		anOrder, wrap(anOrder, attribute), event("shop", "Order", `{"other":7}`), notification("k"), s3TestEvent, bridged("Object Created", "k", ""),
		`{"Type":"SubscriptionConfirmation","MessageId":"1","Timestamp":"t","TopicArn":"arn:aws:sns:t","Message":"m"}`,
	} {
		for _, at := range value.FindAllStringSubmatchIndex(text, -1) {
			for _, planted := range []string{marker + "e99", `"` + marker + `"`, `"arn:aws:sns:` + marker + `"`, `"%4z"`, "x" + marker} {
				for name, h := range adapters(t, func(bool) error { return nil }) {
					if err := h(t.Context(), &worker.Message{Body: text[:at[2]] + planted + text[at[3]:]}); err != nil {
						failures++
						require.NotRegexp(t, marker+"|%4z|'x'", err.Error(), name)
					}
				}
			}
		}
	}
	assert.Greater(t, failures, 1000)
}
