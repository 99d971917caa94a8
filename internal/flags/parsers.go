package flags

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/holdfast/holdfast/internal/setting"
)

// Parser reads a value, which is not empty and has no space or quotes around it. Its error says what is wanted.
//
// The library reads zero as the default, which nobody who types a zero means.
// So a parser either refuses a zero or passes on what it does mean.
type Parser[T any] func(text string) (T, error)

// Text takes any text.
func Text(text string) (string, error) { return text, nil }

// Words reads a list whose items are parted by commas or spaces.
func Words(text string) ([]string, error) { return setting.List(text), nil }

// Duration reads a time above zero, such as 90s, 5min or 1d. [setting.Duration] takes zero too.
func Duration(text string) (time.Duration, error) {
	unsigned, negative := strings.CutPrefix(text, "-")
	d, err := setting.Duration(unsigned)
	if err == nil && (negative || d == 0) {
		err = errors.New("want a time above zero, or leave it out for the default")
	}
	return d, err
}

// Delay reads a time that may be zero, for which it gives the library a millisecond.
func Delay(text string) (time.Duration, error) {
	d, err := setting.Duration(text)
	return max(d, time.Millisecond), err
}

// AtLeast reads a whole number.
func AtLeast(least int) Parser[int] {
	return func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < least {
			return 0, fmt.Errorf("want a whole number, %d or more", least)
		}
		return n, nil
	}
}

// Size reads a number of bytes above zero, such as 500KB or 100MiB.
func Size(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt64 {
		return 0, errors.New("want a size above zero, such as 500KB, 100MiB or 2GiB")
	}
	return int64(n), nil
}

// OneOf reads one of choices, which are in lower case, in any letter case.
func OneOf[T ~string](choices ...T) Parser[T] {
	return func(text string) (T, error) {
		if choice := T(strings.ToLower(text)); slices.Contains(choices, choice) {
			return choice, nil
		}
		return "", fmt.Errorf("want one of %s", strings.ReplaceAll(strings.Trim(fmt.Sprint(choices), "[]"), " ", ", "))
	}
}

// Bool reads true, yes, on or 1, and their opposites, in any letter case.
func Bool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("want true or false")
}

// otherLevels has the names that other languages' loggers use.
var otherLevels = map[string]slog.Level{
	"trace": slog.LevelDebug, "information": slog.LevelInfo, "notice": slog.LevelInfo, "warning": slog.LevelWarn,
	"err": slog.LevelError, "critical": slog.LevelError, "fatal": slog.LevelError,
}

// Level reads a log level in any letter case, by slog's name or another common one, such as "warning".
func Level(text string) (slog.Level, error) {
	level, known := otherLevels[strings.ToLower(text)]
	if !known && level.UnmarshalText([]byte(text)) != nil {
		return 0, errors.New("want one of debug, info, warn, error")
	}
	return level, nil
}
