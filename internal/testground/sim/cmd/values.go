package main

import (
	"errors"
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// parser reads a flag's value, which is in lower case and has no space around it.
type parser[T any] func(text string) (T, error)

func (p parser[T]) read(text string) (T, error) { return p(strings.ToLower(strings.TrimSpace(text))) }

// define adds a flag whose default is what *value holds.
func define[T any](f *flag.FlagSet, value *T, p parser[T], name, usage string) {
	if !reflect.ValueOf(*value).IsZero() {
		usage += " (default " + strings.NewReplacer("[", "", "]", "", " ", ",").Replace(fmt.Sprint(*value)) + ")"
	}
	f.Func(name, usage, func(text string) (err error) {
		*value, err = p.read(text)
		return err
	})
}

func whole(least, most int) parser[int] {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least || n > most {
			return 0, fmt.Errorf("want a whole number from %d to %d, in digits alone", least, most)
		}
		return n, nil
	}
}

func duration(least, most time.Duration) parser[time.Duration] {
	return func(text string) (time.Duration, error) {
		d, err := time.ParseDuration(text)
		if err != nil {
			return 0, errors.New("want a time with its unit, such as 90s, 5m or 1h30m")
		}
		if d < least || d > most {
			return 0, fmt.Errorf("want a time from %v to %v", least, most)
		}
		return d, nil
	}
}

func oneOf[T ~string](choices []T) parser[T] {
	return func(text string) (T, error) {
		if !slices.Contains(choices, T(text)) {
			return "", fmt.Errorf("%q is not one of %q", text, choices)
		}
		return T(text), nil
	}
}

// list reads values between commas, and drops repeats.
func list[T comparable](item parser[T]) parser[[]T] {
	return func(text string) (values []T, _ error) {
		for part := range strings.SplitSeq(text, ",") {
			value, err := item.read(part)
			if err != nil {
				return nil, err
			}
			if !slices.Contains(values, value) {
				values = append(values, value)
			}
		}
		return values, nil
	}
}

// timeRange reads "5m-30m", or one time that is both ends.
func timeRange(text string, end parser[time.Duration]) (low, high time.Duration, err error) {
	first, second, isRange := strings.Cut(text, "-")
	if low, err = end.read(first); err != nil || !isRange {
		return low, low, err
	}
	if high, err = end.read(second); err == nil && high < low {
		err = errors.New("want the shorter time first")
	}
	return low, high, err
}

// perHour reads a rate such as "5/m".
func perHour(text string) (float64, error) {
	number, unit, _ := strings.Cut(text, "/")
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	inHour := map[string]float64{"s": 3600, "sec": 3600, "m": 60, "min": 60, "h": 1, "hour": 1}[strings.TrimSpace(unit)]
	if rate := n * inHour; err == nil && rate > 0 {
		return rate, nil
	}
	return 0, errors.New("want a number above zero and its unit, such as 40/h, 5/m or 2/s")
}
