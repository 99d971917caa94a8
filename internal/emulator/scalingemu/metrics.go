package scalingemu

import (
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/emulator/scalingemu/metricmath"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

const (
	sleepAfter = 6 * time.Hour // without a message or a call, a queue stops publishing
	kept       = 30            // datapoints of each metric: more than any alarm reads
)

// metric identifies one by its namespace, its name and all of its dimensions.
type metric struct{ namespace, name, dimensions string }

// metricOf takes each dimension as "Name=Value".
func metricOf(namespace, name string, dimensions ...string) metric {
	return metric{namespace, name, strings.Join(slices.Sorted(slices.Values(dimensions)), "\n")}
}

// datapoint is what one metric reported in one minute.
type datapoint struct {
	minute, arrives int
	value           float64
	samples         int // how many times it was reported
}

// statistics holds those that the emulator serves.
var statistics = map[string]func(datapoint) float64{
	"Average":     func(d datapoint) float64 { return d.value },
	"Minimum":     func(d datapoint) float64 { return d.value },
	"Maximum":     func(d datapoint) float64 { return d.value },
	"Sum":         func(d datapoint) float64 { return d.value * float64(d.samples) },
	"SampleCount": func(d datapoint) float64 { return float64(d.samples) },
}

func (s *Service) publish(m metric, value, samples int, late time.Duration) {
	s.metrics[m] = s.metrics[m][max(0, len(s.metrics[m])-kept):]
	s.metrics[m] = append(s.metrics[m], datapoint{s.minute, s.minute + minutes(s.opts.Lag+late), float64(value), samples})
}

// series returns the last n minutes that an alarm can ask for. One whose datapoint is late is missing.
func (s *Service) series(m metric, statistic string, n int) metricmath.Series {
	out, first := metricmath.Missing(n), s.minute-minutes(s.opts.Lag)-n+1
	for _, d := range s.metrics[m] {
		if d.minute >= first && d.arrives <= s.minute {
			out[d.minute-first] = statistics[statistic](d)
		}
	}
	return out
}

func minutes(d time.Duration) int { return int(d / time.Minute) }

// watchedQueue is a queue that publishes metrics.
type watchedQueue struct {
	*sqsemu.Queue
	asleep  bool
	resumes time.Time
}

func (s *Service) sampleQueue(q *watchedQueue) {
	if time.Since(q.LastActive()) >= sleepAfter {
		q.asleep = true
	} else if q.asleep {
		q.asleep, q.resumes = false, time.Now().Add(s.opts.WakeLag)
	}
	if q.asleep || time.Now().Before(q.resumes) {
		return
	}
	samples := 1
	if s.opts.DoubleSamples {
		samples = 2
	}
	depth, dimension := q.Depth(), "QueueName="+q.Name
	s.publish(metricOf("AWS/SQS", "ApproximateNumberOfMessagesVisible", dimension), depth.Visible, samples, s.opts.LateQueue)
	if depth.InFlight > 0 || !s.opts.SparseInFlight {
		s.publish(metricOf("AWS/SQS", "ApproximateNumberOfMessagesNotVisible", dimension), depth.InFlight, samples, s.opts.LateQueue)
	}
}
