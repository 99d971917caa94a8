// Package flags holds what Holdfast's commands add to urfave/cli: values as people
// type them, HOLDFAST_ variables, the version and the exit codes.
//
// A flag wins over its variable, and an empty value of either means the default.
// Space and quotes around a value are dropped.
package flags

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/setting"
)

// Flag is a [cli.Flag] that collects text, and parses it once the whole command line is read.
// Its command must be started by [Run].
type Flag struct {
	cli.StringSliceFlag
	isSwitch bool
	source   string // what the user called it: the flag, or its variable
	given    bool
}

// Func returns a flag that calls set once, with every value exactly as it was typed.
// A word of usage in backquotes is the value's name in the help.
func Func(name, usage string, set func(values []string) error) *Flag {
	f := &Flag{source: "-" + name}
	f.Name, f.Usage, f.Local = name, usage, true
	f.Action = func(_ context.Context, _ *cli.Command, values []string) error { return set(values) }
	return f
}

// Value returns a flag whose last value counts. What into already holds is the default.
func Value[T any](name string, into *T, parse Parser[T], usage string) *Flag {
	return parsed(name, into, parse, usage, func(values []string) string { return values[len(values)-1] })
}

// List returns a flag that may be repeated. parse gets all its values, with a space between them.
func List[T any](name string, into *T, parse Parser[T], usage string) *Flag {
	return parsed(name, into, parse, usage, func(values []string) string { return strings.Join(values, " ") })
}

// Switch returns a flag that needs no value. -name=false turns it off.
func Switch(name string, into *bool, usage string) *Flag {
	f := Value(name, into, Bool, usage)
	f.isSwitch = true
	return f
}

func parsed[T any](name string, into *T, parse Parser[T], usage string, choose func([]string) string) (f *Flag) {
	before := reflect.ValueOf(*into)
	f = Func(name, usage, func(values []string) error {
		for i := range values {
			values[i] = setting.Clean(values[i])
		}
		text := strings.TrimSpace(choose(values))
		if text == "" {
			return nil
		}
		value, err := parse(text)
		if err != nil {
			return fmt.Errorf("%s is %.100q: %w", f.source, text, err)
		}
		*into, f.given = value, !f.isSwitch || !before.Equal(reflect.ValueOf(value))
		return nil
	})
	if before.IsValid() && !before.IsZero() {
		f.DefaultText = fmt.Sprint(*into)
	}
	return f
}

// IsBoolFlag tells cli's parser that a switch leaves the next argument alone.
func (f *Flag) IsBoolFlag() bool { return f.isSwitch }

// TakesValue tells cli's help the same.
func (f *Flag) TakesValue() bool { return !f.isSwitch }

// IsMultiValueFlag keeps cli's help from showing every flag twice.
func (f *Flag) IsMultiValueFlag() bool { return false }

// String returns the flag's line of help.
func (f *Flag) String() string { return cli.FlagStringer(f) }

// Group puts flags under one heading of the help.
func Group(heading string, group ...*Flag) (all []cli.Flag) {
	for _, f := range group {
		f.Category = heading
		all = append(all, f)
	}
	return all
}

// Given returns what the user called a setting, as "-linger" or "HOLDFAST_LINGER". It returns ""
// if they asked for nothing: the setting is left out or empty, or is a switch set to its default.
func Given(cmd *cli.Command, name string) string {
	for _, each := range cmd.Flags {
		if f, ok := each.(*Flag); ok && f.given && slices.Contains(f.Names(), name) {
			return f.source
		}
	}
	return ""
}
