package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
)

// parse reads each setting from its flag, or else from its variable. An empty value means the default.
func parse(args []string, getenv func(string) string) (settings, error) {
	s := settings{guard: "auto"}
	flags := flag.NewFlagSet("holdfast-run", flag.ContinueOnError)
	flags.SetOutput(io.Discard) // the caller reports errors
	typed := map[string]string{}
	var options []option
	for _, section := range s.sections() {
		options = append(options, section.options...)
	}
	for _, o := range options {
		define := flags.Func
		if o.value == "" {
			define = flags.BoolFunc
		}
		define(o.name, o.help, func(text string) error {
			typed[o.name] = text
			return nil
		})
	}
	if err := flags.Parse(args); err != nil {
		return s, fmt.Errorf("%w (-h lists the flags)", err)
	}
	s.program = flags.Args()
	if err := checkProgram(args, s.program); err != nil {
		return s, err
	}

	given := map[string]string{} // each option that has a value, and what the user called it
	for _, o := range options {
		source := "-" + o.name
		text, ok := typed[o.name]
		if !ok {
			source, text = o.variable(), getenv(o.variable())
		}
		if text = strings.TrimSpace(text); text == "" {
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
	case s.worker.Queue == "":
		return errors.New("a queue is required: give -queue before the program, or set HOLDFAST_QUEUE (-h lists the flags)")
	case s.post == "" && len(s.program) == 0:
		return errors.New("there is nothing to run: name a program after --, or give -post")
	case s.post != "" && len(s.program) > 0:
		return fmt.Errorf("%s and the program %.100q are both given: choose one", given["post"], s.program[0])
	}
	for _, rule := range []struct {
		holds  bool
		reason string
		idle   []string
	}{
		{s.post != "", "with -post", []string{"stop-signal"}},
		{s.post == "", "without -post", []string{"content-type", "periodic-tasks"}},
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
