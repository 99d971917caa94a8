package main

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	cliflag "github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/worker"
)

func between[T int | time.Duration](parse cliflag.Parser[T], least, most T) cliflag.Parser[T] {
	return func(text string) (T, error) {
		value, err := parse(text)
		if err == nil && (value < least || value > most) {
			err = fmt.Errorf("want %v to %v", least, most)
		}
		return value, err
	}
}

func parseLease(text string) (time.Duration, error) {
	lease, err := between(cliflag.Duration, minLease, maxHidden)(text)
	if err == nil && lease%time.Second != 0 {
		err = errors.New("want whole seconds, as SQS does")
	}
	return lease, err
}

// parseRetryFor takes off, no time and a negative time as the library's negative time.
func parseRetryFor(text string) (time.Duration, error) {
	text, negative := strings.CutPrefix(text, "-")
	d, err := setting.Duration(text)
	switch {
	case isOff(text), err == nil && (negative || d == 0), negative && text == "1":
		return -time.Second, nil
	case err != nil:
		return 0, fmt.Errorf("%w, or off", err)
	}
	return between(cliflag.Duration, time.Millisecond, maxRetryFor)(text)
}

// parseFailureThreshold takes off and 0 as the library's negative number.
func parseFailureThreshold(text string) (int, error) {
	if isOff(text) {
		return -1, nil
	}
	n, err := between(cliflag.AtLeast(1), 1, maxFailureThreshold)(text)
	if err != nil {
		return 0, fmt.Errorf("%w, or off", err)
	}
	return n, nil
}

func isOff(text string) bool {
	on, err := cliflag.Bool(text)
	return err == nil && !on
}

func parseRetryDelay(text string) (func(*worker.Message, error) time.Duration, error) {
	wait, err := setting.Duration(text)
	return func(*worker.Message, error) time.Duration { return wait }, err
}

func parseSignal(text string) (os.Signal, error) {
	sig, ok := stopSignals[strings.TrimPrefix(strings.ToUpper(text), "SIG")]
	if !ok {
		return nil, fmt.Errorf("want one of %s", strings.Join(slices.Sorted(maps.Keys(stopSignals)), ", "))
	}
	return sig, nil
}

// parseAddress takes a port alone to be on loopback, so that nothing is exposed unasked.
func parseAddress(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = "127.0.0.1:" + text
	}
	_, port, _ := net.SplitHostPort(text) // which gives no port if it fails
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", errors.New("want a port, or a host and port such as 127.0.0.1:8081")
	}
	return text, nil
}
