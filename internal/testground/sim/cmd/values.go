package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/setting"
)

func whole(least, most int) flags.Parser[int] {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("want a whole number from %d to %d, in digits alone", least, most)
		}
		return n, nil
	}
}

func duration(least, most time.Duration) flags.Parser[time.Duration] {
	return func(text string) (time.Duration, error) {
		d, err := setting.Duration(text)
		if err == nil && (d < least || d > most) {
			err = fmt.Errorf("want a time from %v to %v", least, most)
		}
		return d, err
	}
}

// list returns a flag for values between commas. It drops repeats.
func list[T comparable](name string, into *[]T, item flags.Parser[T], usage string) *flags.Flag {
	f := flags.Value(name, into, func(text string) (values []T, _ error) {
		for part := range strings.SplitSeq(text, ",") {
			value, err := item(strings.TrimSpace(part))
			if err != nil {
				return nil, err
			}
			if !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		return values, nil
	}, usage)
	f.DefaultText = strings.ReplaceAll(strings.Trim(f.DefaultText, "[]"), " ", ",")
	return f
}

// times is the range of a job's length.
type times struct{ shortest, longest time.Duration }

func (t times) String() string { return fmt.Sprint(t.shortest, "-", t.longest) }

// timeRange reads "5m-30m", or one time that is both ends.
func timeRange(text string) (t times, err error) {
	end := duration(time.Millisecond, maxJob)
	first, second, isRange := strings.Cut(text, "-")
	if t.shortest, err = end(first); err != nil || !isRange {
		return times{t.shortest, t.shortest}, err
	}
	if t.longest, err = end(second); err == nil && t.longest < t.shortest {
		err = errors.New("want the shorter time first")
	}
	return t, err
}

// perHour reads a rate such as "5/m".
func perHour(text string) (float64, error) {
	number, unit, _ := strings.Cut(strings.ToLower(text), "/")
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	inHour := map[string]float64{"s": 3600, "sec": 3600, "m": 60, "min": 60, "h": 1, "hour": 1}[strings.TrimSpace(unit)]
	if rate := n * inHour; err == nil && rate > 0 {
		return rate, nil
	}
	return 0, errors.New("want a number above zero and its unit, such as 40/h, 5/m or 2/s")
}
