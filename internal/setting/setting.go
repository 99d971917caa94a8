// Package setting reads times and lists of queues as people type them. It stands apart from package flags
// because scaling's check reads them too, in a task definition, and a library must not link a flag parser.
package setting

import (
	"errors"
	"regexp"
	"strings"
	"time"
)

// Clean removes outer space, and the quotes that `docker run --env-file` leaves around a value.
func Clean(text string) string {
	text = strings.TrimSpace(text)
	for _, quote := range []string{`"`, `'`} {
		if len(text) >= 2 && strings.HasPrefix(text, quote) && strings.HasSuffix(text, quote) {
			return strings.TrimSpace(text[1 : len(text)-1])
		}
	}
	return text
}

var (
	errDuration = errors.New("want a time with its unit, such as 90s, 5min, 1h30m or 1d")

	durationPart = regexp.MustCompile(`^([0-9.]+) *(\pL+) *`)
	longUnits    = map[string]string{
		"sec": "s", "secs": "s", "second": "s", "seconds": "s",
		"min": "m", "mins": "m", "minute": "m", "minutes": "m",
		"hr": "h", "hrs": "h", "hour": "h", "hours": "h",
	}
)

// maxDuration is beyond any setting, and far enough from overflow that a part's days can be added to it.
const maxDuration = 10 * 365 * 24 * time.Hour

// Duration reads what [time.ParseDuration] does, and also days, spaces and units
// that are spelled out. It refuses a negative time, and a number other than 0 without a unit.
func Duration(text string) (time.Duration, error) {
	text = strings.ToLower(Clean(text))
	if d, err := time.ParseDuration(text); err == nil && d >= 0 {
		return d, nil
	}
	var total time.Duration
	for {
		part := durationPart.FindStringSubmatch(text)
		if part == nil {
			return 0, errDuration
		}
		d, ok := durationOf(part[1], part[2])
		if total += d; !ok || total > maxDuration {
			return 0, errDuration
		}
		if text = text[len(part[0]):]; text == "" {
			return total, nil
		}
	}
}

func durationOf(number, unit string) (d time.Duration, ok bool) {
	times := time.Duration(1)
	if unit == "d" || unit == "day" || unit == "days" {
		unit, times = "h", 24
	} else if short, isLong := longUnits[unit]; isLong {
		unit = short
	}
	d, err := time.ParseDuration(number + unit)
	return d * times, err == nil && d <= maxDuration
}
