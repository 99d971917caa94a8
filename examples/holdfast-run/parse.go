package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/worker"
)

// errVersion is to -version what [flag.ErrHelp] is to -h.
var errVersion = errors.New("the version is asked for")

// parse reads each setting from its flag, or else from its variable. An empty value means the default.
func parse(args []string, getenv func(string) string) (settings, error) {
	s := settings{guard: "auto", worker: worker.Config{Concurrency: 1}}
	options := s.options()
	typed, program, err := parseFlags(args, options)
	if err != nil {
		return s, err
	}
	s.program = program

	given := map[string]string{} // each option that has a value, and what the user called it
	for _, o := range options {
		source, text := o.variable(), getenv(o.variable())
		if values := slices.Compact(typed[o.name]); len(values) > 0 {
			source, text = "-"+o.name, values[len(values)-1]
			if o.isList() {
				text = strings.Join(values, " ")
			} else if len(values) > 1 {
				s.repeated = append(s.repeated, source)
			}
		}
		if text = setting.Clean(text); text == "" {
			continue
		}
		if err := o.set(text); err != nil {
			return s, fmt.Errorf("%s is %.100q: %w", source, text, err)
		}
		if o.value != "" || truth[strings.ToLower(text)] { // a switch that is off asks for nothing
			given[o.name] = source
		}
	}
	return s, s.check(given)
}

// parseFlags returns the values that were typed for each option, and what follows the flags.
func parseFlags(args []string, options []option) (typed map[string][]string, program []string, _ error) {
	flags := flag.NewFlagSet("holdfast-run", flag.ContinueOnError)
	flags.SetOutput(io.Discard) // the caller reports errors
	version := flags.Bool("version", false, "")
	typed, names := map[string][]string{}, []string{"version"}
	for _, o := range options {
		define := flags.Func
		if o.value == "" {
			define = flags.BoolFunc
		}
		define(o.name, o.help, func(text string) error {
			typed[o.name] = append(typed[o.name], text)
			return nil
		})
		names = append(names, o.name)
	}
	if err := flags.Parse(args); err != nil {
		if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown {
			err = fmt.Errorf("%w; the nearest is -%s", err, setting.Nearest(name, names))
		}
		return nil, nil, fmt.Errorf("%w (-h lists the flags)", err)
	}
	if *version {
		return nil, nil, errVersion
	}
	return typed, flags.Args(), checkProgram(args, flags.Args())
}

// checkProgram refuses a flag's stray value that would pass for the program.
// "-best-effort true" would otherwise run true(1), and so delete every message.
func checkProgram(args, program []string) error {
	before := args[:len(args)-len(program)]
	if len(program) == 0 || len(before) > 0 && before[len(before)-1] == "--" {
		return nil
	}
	if _, isTruth := truth[strings.ToLower(strings.TrimSpace(program[0]))]; isTruth || slices.Contains(program, "--") {
		return fmt.Errorf("unexpected argument %.100q: a switch takes its value after =, a value with a space needs quotes, and the program follows --", program[0])
	}
	return nil
}

// check refuses settings that are missing, or that would have no effect.
func (s settings) check(given map[string]string) error {
	switch {
	case len(s.queues) == 0:
		return errors.New("a queue is required: give -queue before the program, or set HOLDFAST_QUEUE (-h lists the flags)")
	case s.post == "" && len(s.program) == 0:
		return errors.New("there is nothing to run: name a program after --, or give -post")
	case s.post != "" && len(s.program) > 0 && s.readyURL == "":
		return fmt.Errorf("%s and the program %.100q are both given: choose one, or add -ready if the program is the web application", given["post"], s.program[0])
	}
	for _, q := range s.queues {
		if q.maxJobs > s.worker.Concurrency {
			return fmt.Errorf("the cap of %s is %d, but the queues share a -concurrency of %d: raise that", q.ref.Name, q.maxJobs, s.worker.Concurrency)
		}
	}
	for _, rule := range []struct {
		holds  bool
		reason string
		idle   []string
	}{
		{s.post != "", "with -post", []string{"stop-signal"}},
		{s.command.StopSignal == nil, "without -stop-signal", []string{"hand-back-on-stop"}},
		{s.post == "", "without -post", []string{"content-type", "periodic-tasks"}},
		{len(s.payload.Buckets) == 0, "without -payload-bucket", []string{"payload-max-size", "payload-delete"}},
		{s.guard == off, "with -protect off", []string{"linger", "max-hold", "best-effort"}},
		{s.hooks == off, "with -lifecycle off", []string{"termination-hook", "launch-hook", "warmup", "poll-interval"}},
	} {
		for _, name := range rule.idle {
			if source, ok := given[name]; ok && rule.holds {
				return fmt.Errorf("%s has no effect %s: remove it", source, rule.reason)
			}
		}
	}
	return nil
}
