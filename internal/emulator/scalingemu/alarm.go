package scalingemu

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/emulator/scalingemu/metricmath"
)

// The alarms that target tracking manages.
const (
	highPeriods = 3  // as users report
	lowPeriods  = 15 // likewise
	extraRange  = 2  // periods that an alarm reads beyond those it needs; a guess, as AWS gives no number

	// The low alarm's threshold, as a share of the target.
	serviceLowShare = 0.9 // as Application Auto Scaling's guide has it
	groupLowShare   = 0.7 // as one published experiment saw it
)

// State is an alarm's.
type State string

// The states of an alarm.
const (
	OK               State = "OK"
	InAlarm          State = "ALARM"
	InsufficientData State = "INSUFFICIENT_DATA"
)

// Alarm is one alarm's last evaluation.
type Alarm struct {
	State  State
	Points []float64 // the datapoints that it judged, oldest first
}

func (a Alarm) newest() float64 { return a.Points[len(a.Points)-1] }

// tracker is a target-tracking policy on metric math.
type tracker struct {
	target         float64
	lowShare       float64
	disableScaleIn bool
	settling       time.Duration // the scale-out cooldown, or the instance warm-up
	inCooldown     time.Duration

	program   *metricmath.Program
	inputs    map[string]input // by id
	high, low Alarm
}

type input struct {
	metric    metric
	statistic string
}

// query is one of a policy's, as either API gives it.
type query struct {
	metricmath.Query
	input *input
}

func (t *tracker) compile(queries []query) (err error) {
	if t.target <= 0 {
		return fmt.Errorf("the target value %v is not positive", t.target)
	}
	t.inputs = map[string]input{}
	var plain []metricmath.Query
	for _, q := range queries {
		if (q.input == nil) == (q.Expression == "") {
			return fmt.Errorf("%s needs either an expression or a metric", q.ID)
		}
		if q.input != nil {
			if statistics[q.input.statistic] == nil {
				return fmt.Errorf("%s has the unknown statistic %q", q.ID, q.input.statistic)
			}
			t.inputs[q.ID] = *q.input
		}
		plain = append(plain, q.Query)
	}
	t.program, err = metricmath.Compile(plain)
	return err
}

func (s *Service) evaluate(t *tracker) {
	t.high = s.alarm(t, highPeriods, func(x float64) bool { return x > t.target })
	t.low = s.alarm(t, lowPeriods, func(x float64) bool { return x < t.lowShare*t.target })
}

func (s *Service) alarm(t *tracker, periods int, breaches func(float64) bool) Alarm {
	inputs, empty := map[string]metricmath.Series{}, true
	for id, in := range t.inputs {
		inputs[id] = s.series(in.metric, in.statistic, periods+extraRange)
		empty = empty && len(inputs[id].Points()) == 0
	}
	points := t.program.Eval(inputs).Points()
	points = points[max(0, len(points)-periods):]
	switch {
	case len(points) == 0 || empty && s.opts.SkipEmpty:
		return Alarm{State: InsufficientData}
	case len(points) < periods || slices.ContainsFunc(points, func(x float64) bool { return !breaches(x) }):
		return Alarm{OK, points}
	}
	return Alarm{InAlarm, points}
}
