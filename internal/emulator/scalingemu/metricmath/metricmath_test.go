package metricmath_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/scalingemu/metricmath"
)

func Example() {
	program, err := metricmath.Compile([]metricmath.Query{
		{ID: "backlog"},
		{ID: "workers"},
		{ID: "load", Expression: "backlog / FILL(workers, REPEAT)", ReturnData: true},
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(program.Eval(map[string]metricmath.Series{"backlog": {10, 10, 8}, "workers": {0, 2, math.NaN()}}))
	// Output: [NaN 5 4]
}

func compile(expression string) (*metricmath.Program, error) {
	return metricmath.Compile([]metricmath.Query{
		{ID: "result", Expression: expression, ReturnData: true}, {ID: "a"}, {ID: "b"}, {ID: "none"},
	})
}

func TestMissingPointsFollowCloudWatchsRules(t *testing.T) {
	gap := math.NaN()
	metrics := map[string]metricmath.Series{"a": {gap, 6, gap, 4, gap}, "b": {1, 0, gap, 2, gap}, "none": metricmath.Missing(5)}
	for expression, want := range map[string]string{
		"a + b":                       "[1 6 NaN 6 NaN]",
		"a + 1":                       "[NaN 7 NaN 5 NaN]",
		"a / b":                       "[0 NaN NaN 2 NaN]",
		"a > b":                       "[0 1 NaN 1 NaN]",
		"a - 1 - 2 * -b / (1 + 1)":    "[1 5 NaN 5 NaN]",
		"a >= 6 OR a < 5 AND a != 4":  "[NaN 1 NaN 0 NaN]",
		"IF(b, 7, a)":                 "[7 6 NaN 7 NaN]",
		"IF(b == 2, 0.5)":             "[NaN NaN NaN 0.5 NaN]",
		"IF(none > 0, a / none, a)":   "[NaN NaN NaN NaN NaN]",
		"FILL(a, b)":                  "[1 6 NaN 4 NaN]",
		"FILL(a, REPEAT)":             "[NaN 6 6 4 4]",
		"FILL(FILL(none, REPEAT), 0)": "[0 0 0 0 0]",
	} {
		program, err := compile(expression)
		require.NoError(t, err, expression)
		assert.Equal(t, want, fmt.Sprint(program.Eval(metrics)), expression)
	}
}

func TestWhatItCannotEvaluateIsRefused(t *testing.T) {
	for expression, want := range map[string]string{
		"a +":                             `found ""`,
		"a b":                             `found "b" where an operator belongs`,
		"fill(a, 0)":                      `found "("`,
		"RATE(a)":                         `found "RATE"`,
		"a + Inf":                         `found "Inf"`,
		"IF(a, 1, 2":                      `where ")" belongs`,
		"c":                               "c is unknown",
		"result + 1":                      "refers to itself",
		"FILL(1, 0) + a":                  "FILL needs a time series",
		"1 + 2":                           "must be a time series",
		strings.Repeat("a + ", 300) + "a": "longer than 1024",
	} {
		_, err := compile(expression)
		assert.ErrorContains(t, err, want)
	}
	_, err := metricmath.Compile([]metricmath.Query{{ID: "a", ReturnData: true}, {ID: "b", ReturnData: true}})
	assert.ErrorContains(t, err, "exactly one")
	_, err = metricmath.Compile([]metricmath.Query{{ID: "Backlog", ReturnData: true}})
	assert.ErrorContains(t, err, "lower-case")
}
