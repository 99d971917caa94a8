package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/flags"
)

func TestBadInputNamesItsCauseAndCallsNothing(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		for line, want := range map[string]string{
			"":                           "a subcommand is required",
			"dead":                       "give one of list, redrive",
			"send hello":                 "-queue is required",
			"send -queue a;b hello":      "is not a queue name",
			"send -queue jobs two words": `unexpected argument "words"`,
			"send -queue jobs -key k":    "-key needs a BODY",
			"send -queue a.fifo x":       "-group is required",
			"send -queue a.fifo -group g -after 1s x":             "-after does not work",
			"send -queue jobs -after 30 x":                        "with its unit",
			"send -queue jobs -after 15d":                         "over 14 days",
			"send -queue jobs -attribute a x":                     "want NAME=VALUE",
			"send -queue jobs -attribute a=1 -attribute a=2 x":    "given twice",
			"send -queue jobs -attribute holdfast-key=1 x":        "Holdfast's own",
			"send -queue jobs x -key " + strings.Repeat("k", 257): "the limit is 256",
			"status":                                             "-queue is required",
			"status -queue jobs -ecs worker":                     "is not a service",
			"status -queue jobs -ecs a/b -asg c":                 "both set",
			"dead list":                                          "-queue is required",
			"dead list -queue jobs -limit 0":                     "1 or more",
			"dead list -queue jobs -macth x":                     "the nearest is -match",
			"dead redrive -queue jobs":                           "exactly one of",
			"dead redrive -queue jobs -match=":                   "exactly one of",
			"dead redrive -queue jobs -all -id a":                "exactly one of",
			"dead redrive -queue jobs -all false":                `unexpected argument "false"`,
			"dead redrive -queue jobs -match a -match b":         "given twice",
			"job show -queue jobs k":                             "-track is required",
			"job cancel -queue jobs -track dynamodb:table":       "give one job's key",
			"job show -queue jobs -track mysql://u:secret@h/d k": "-track: the store must be",
			"job show -track dynamodb:table -track-name a/b k":   "-track-name: ",
		} {
			r := w.run(line)
			assert.Equal(t, result{flags.ExitUsage, "", r.stderr}, r, line)
			assert.Contains(t, r.stderr, want, line)
			assert.NotContains(t, r.stderr, "secret")
		}
		assert.Empty(t, w.cloud.Calls())
	})
}

func TestHelpGoesToStandardOutputWithoutTheStoresPassword(t *testing.T) {
	inWorld(t, "jobs", func(w *world) {
		w.app.environ = []string{"HOLDFAST_TRACK=postgres://u:secret@127.0.0.1/d"}
		for line, want := range map[string]string{"-h": "Exit codes", "dead -h": "redrive", "dead list -h": "$HOLDFAST_TRACK", "-version": "holdfast (devel)"} {
			assert.Contains(t, w.ok(line), want)
			assert.NotContains(t, w.ok(line), "secret")
		}
	})
}
