package metricmath

import "math"

// value is a series, or a scalar if it has none.
type value struct {
	series Series
	scalar float64
}

func (v value) at(i int) float64 {
	if v.series == nil {
		return v.scalar
	}
	return v.series[i]
}

// pointwise makes a value from f at each period of its operands: a scalar if they all are.
func pointwise(f func(i int) float64, operands ...value) value {
	n := 0
	for _, v := range operands {
		n = max(n, len(v.series))
	}
	if n == 0 {
		return value{scalar: f(0)}
	}
	out := make(Series, n)
	for i := range out {
		out[i] = f(i)
	}
	return value{series: out}
}

// combine applies an operator. A point that one of two series lacks counts as
// zero, and a division by zero drops the point.
func combine(op func(a, b float64) float64, left, right value) value {
	return pointwise(func(i int) float64 {
		a, b := left.at(i), right.at(i)
		if left.series != nil && right.series != nil && math.IsNaN(a) != math.IsNaN(b) {
			a, b = or(a, 0), or(b, 0)
		}
		if math.IsNaN(a) || math.IsNaN(b) || math.IsInf(op(a, b), 0) {
			return math.NaN()
		}
		return op(a, b)
	}, left, right)
}

// choose is IF. It yields nothing where the condition has no datapoint.
func choose(condition, yes, no value) value {
	return pointwise(func(i int) float64 {
		switch c := condition.at(i); {
		case math.IsNaN(c):
			return c
		case c != 0:
			return yes.at(i)
		}
		return no.at(i)
	}, condition, yes, no)
}

// fill is FILL with a number or a series.
func fill(v, filler value) value {
	return pointwise(func(i int) float64 { return or(v.at(i), filler.at(i)) }, v)
}

// repeat is FILL with REPEAT. It sees nothing from before the window.
func repeat(v value) value {
	last := math.NaN()
	return pointwise(func(i int) float64 {
		last = or(v.at(i), last)
		return last
	}, v)
}

func or(x, fallback float64) float64 {
	if math.IsNaN(x) {
		return fallback
	}
	return x
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
