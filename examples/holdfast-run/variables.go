package main

import (
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/setting"
)

const variablePrefix = "HOLDFAST_"

// otherVariables are rightly set, though they are no settings of this command.
// A name that ends in an underscore stands for all that start with it.
var otherVariables = []string{
	// What a job is given, and passes on if it starts a holdfast-run of its own.
	"MESSAGE_ID", "RECEIVE_COUNT", "LAST_ATTEMPT", "SENT_AT", "GROUP_ID", "TRACE_HEADER", "QUEUE_NAME", "JOB_URL", "ATTR_", "SNS_", "EVENT_",
	// The scaler's settings, which may share a .env file with these.
	"ECS", "ASG", "WAIT", "JOB", "GROUPS", "MIN", "MAX", "INTERVAL", "SCALE_IN_DELAY",
}

// unknownVariable looks like a setting, and is none. Its value is left out, since it may be a secret.
type unknownVariable struct{ name, nearest string }

func unknownVariables(environ []string) (unknown []unknownVariable) {
	var known []string
	for _, o := range new(settings).options() {
		known = append(known, o.variable())
	}
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(strings.ToUpper(name), variablePrefix) && !slices.Contains(known, name) && !isOtherVariable(name) {
			unknown = append(unknown, unknownVariable{name, setting.Nearest(name, known)})
		}
	}
	return unknown
}

func isOtherVariable(name string) bool {
	return slices.ContainsFunc(otherVariables, func(other string) bool {
		other = variablePrefix + other
		return name == other || strings.HasSuffix(other, "_") && strings.HasPrefix(name, other)
	})
}
