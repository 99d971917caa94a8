package main

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/holdfast/holdfast/internal/setting"
)

// Each function here returns an option's setter, which gets text without outer
// space or quotes. The library reads zero as the default, which nobody who types
// a zero means, so each either refuses it or passes on what it does mean.

func plain(p *string) func(string) error {
	return func(text string) error {
		*p = text
		return nil
	}
}

func list(p *[]string) func(string) error {
	return func(text string) error {
		*p = setting.List(text)
		return nil
	}
}

var sizeUnits = map[string]float64{
	"": 1, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9,
	"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30,
}

func size(p *int64) func(string) error {
	return func(text string) error {
		number := strings.TrimRightFunc(text, unicode.IsLetter)
		n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		bytes := n * sizeUnits[strings.ToLower(text[len(number):])]
		if err != nil || bytes < 1 || bytes >= math.MaxInt64 {
			return errors.New("want a size above zero, such as 500KB, 100MiB or 2GiB")
		}
		*p = int64(bytes)
		return nil
	}
}

func count(p *int) func(string) error {
	return func(text string) (err error) {
		if *p, err = strconv.Atoi(text); err != nil || *p < 1 {
			return errors.New("want a whole number, 1 or more")
		}
		return nil
	}
}

// countOrOff takes "off" and 0 as the library's negative number.
func countOrOff(p *int) func(string) error {
	return func(text string) error {
		if on, known := truth[strings.ToLower(text)]; known && !on {
			*p = -1
		} else if count(p)(text) != nil {
			return errors.New("want a whole number, or off")
		}
		return nil
	}
}

func duration(p *time.Duration) func(string) error {
	return func(text string) (err error) {
		if *p, err = setting.Duration(text); err == nil && *p == 0 {
			return errors.New("want a time above zero, or leave it out for the default")
		}
		return err
	}
}

// delay is a duration that may be zero, for which the library takes a nanosecond.
func delay(p *time.Duration) func(string) error {
	return func(text string) error {
		d, err := setting.Duration(text)
		*p = max(d, time.Nanosecond)
		return err
	}
}

// durationOrNone is a duration for which zero means none, here as in the library.
func durationOrNone(p *time.Duration) func(string) error {
	return func(text string) (err error) {
		*p, err = setting.Duration(text)
		return err
	}
}

func choice(p *string, choices ...string) func(string) error {
	return func(text string) error {
		if *p = strings.ToLower(text); !slices.Contains(choices, *p) {
			return fmt.Errorf("want one of %s", strings.Join(choices, ", "))
		}
		return nil
	}
}

var truth = map[string]bool{"true": true, "yes": true, "on": true, "1": true, "false": false, "no": false, "off": false, "0": false}

func boolean(p *bool) func(string) error {
	return func(text string) error {
		var known bool
		if *p, known = truth[strings.ToLower(text)]; !known {
			return errors.New("want true or false")
		}
		return nil
	}
}

func level(p *slog.Level) func(string) error {
	return func(text string) (err error) {
		*p, err = setting.Level(text)
		return err
	}
}

func signalName(p *os.Signal) func(string) error {
	return func(text string) error {
		if *p = stopSignals[strings.TrimPrefix(strings.ToUpper(text), "SIG")]; *p == nil {
			return fmt.Errorf("want one of %s", strings.Join(slices.Sorted(maps.Keys(stopSignals)), ", "))
		}
		return nil
	}
}

// address takes a port alone to be on loopback, so that nothing is exposed unasked.
func address(p *string) func(string) error {
	return func(text string) error {
		if !strings.Contains(text, ":") {
			text = "127.0.0.1:" + text
		}
		_, port, _ := net.SplitHostPort(text) // which gives no port if it fails
		if _, err := strconv.ParseUint(port, 10, 16); err != nil {
			return errors.New("want a port, or a host and port such as 127.0.0.1:8081")
		}
		*p = text
		return nil
	}
}
