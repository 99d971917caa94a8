// Package metricmath evaluates the part of CloudWatch's metric math that queue
// policies use: numbers, ids, arithmetic, comparisons, AND, OR, IF and FILL.
// It refuses everything else, so that a policy cannot come to rely on a guess.
package metricmath

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
)

// CloudWatch's limits for one alarm.
const (
	maxMetrics     = 10
	maxExpressions = 10
	maxText        = 1024
)

var idPattern = regexp.MustCompile(`^[a-z]\w*$`)

// Series holds one value for each period of a window, oldest first. NaN is a missing datapoint.
type Series []float64

// Missing returns a series of n periods without a datapoint.
func Missing(n int) Series { return slices.Repeat(Series{math.NaN()}, n) }

// Points returns the values that are not missing.
func (s Series) Points() []float64 { return slices.DeleteFunc(slices.Clone(s), math.IsNaN) }

// Query is an expression, or a metric if it has none.
type Query struct {
	ID, Expression string
	ReturnData     bool
}

// Program is the checked queries of one alarm.
type Program struct {
	expressions map[string]node
	result      string
}

// Compile checks queries, which may refer to each other in any order.
func Compile(queries []Query) (*Program, error) {
	p := &Program{expressions: map[string]node{}}
	metrics, seen, results := map[string]Series{}, map[string]bool{}, 0
	for _, q := range queries {
		if !idPattern.MatchString(q.ID) || seen[q.ID] {
			return nil, fmt.Errorf("id %q must be unique, and start with a lower-case letter", q.ID)
		}
		seen[q.ID] = true
		if q.ReturnData {
			p.result, results = q.ID, results+1
		}
		if q.Expression == "" {
			metrics[q.ID] = Missing(1)
			continue
		}
		tree, err := parse(q.Expression)
		if err != nil {
			return nil, fmt.Errorf("expression %s: %w", q.ID, err)
		}
		p.expressions[q.ID] = tree
	}
	switch {
	case results != 1:
		return nil, errors.New("exactly one query must return data")
	case len(metrics) > maxMetrics || len(p.expressions) > maxExpressions:
		return nil, fmt.Errorf("an alarm takes at most %d metrics and %d expressions", maxMetrics, maxExpressions)
	}
	// Faults do not depend on the data, so a trial finds them all.
	trial := p.scope(metrics)
	for _, q := range queries {
		trial.lookup(q.ID)
	}
	if trial.err == nil && trial.lookup(p.result).series == nil {
		return nil, errors.New("the result must be a time series")
	}
	if trial.err != nil {
		return nil, trial.err
	}
	return p, nil
}

// Eval returns the result. metrics holds a series for each metric's id, all of one length.
func (p *Program) Eval(metrics map[string]Series) Series {
	return p.scope(metrics).lookup(p.result).series
}

// scope is one evaluation.
type scope struct {
	expressions map[string]node
	values      map[string]value
	started     map[string]bool
	err         error
}

func (p *Program) scope(metrics map[string]Series) *scope {
	s := &scope{expressions: p.expressions, values: map[string]value{}, started: map[string]bool{}}
	for id, series := range metrics {
		s.values[id] = value{series: series}
	}
	return s
}

func (s *scope) lookup(id string) value {
	if v, ok := s.values[id]; ok {
		return v
	}
	tree, ok := s.expressions[id]
	if !ok || s.started[id] {
		return s.fail("%s is unknown, or refers to itself", id)
	}
	s.started[id] = true
	s.values[id] = tree(s)
	return s.values[id]
}

func (s *scope) fail(format string, args ...any) value {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
	return value{}
}
