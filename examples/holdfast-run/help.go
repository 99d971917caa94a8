package main

import (
	"fmt"
	"strings"

	"github.com/holdfast/holdfast/worker/adapt"
)

const helpHead = `Usage: holdfast-run -queue QUEUE [flags] -- PROGRAM [ARGUMENT...]
       holdfast-run -queue QUEUE [flags] -post URL [-ready URL [-- SERVER...]]

Runs a program, or makes a POST, for each message of its SQS queues. While a job
runs, its message stays hidden and its machine is protected from scale-in.

A program reads the body on standard input. Exit code 0 deletes the message,
%d discards it, and any other retries it. For -post, a 2xx reply deletes it.
A job checkpoints by calling $HOLDFAST_JOB_URL, or its X-Holdfast-Job-Url.

Each flag is also a variable: -job-timeout is HOLDFAST_JOB_TIMEOUT. The flag
wins. One whose value ends in ... may be repeated, or hold a list. Defaults are
in parentheses. The Region and credentials come from the usual AWS variables
and files.
`

const helpFoot = `
SIGTERM or Ctrl-C stops it gracefully. A second Ctrl-C stops it at once.
-version prints the version.

Exit codes:
  0    a clean stop, by a signal, a lifecycle hook or a Spot notice
  1    it could not start or go on: no such queue, say, or no permission;
       or the application exited
  2    a setting is wrong or missing, or the program cannot run
  130  a second Ctrl-C
`

func help() string {
	var text strings.Builder
	fmt.Fprintf(&text, helpHead, adapt.ExitDiscard)
	for _, section := range new(settings).sections() {
		fmt.Fprintf(&text, "\n%s:\n", section.title)
		for _, o := range section.options {
			fmt.Fprintf(&text, "  -%-22s %s\n", o.name+" "+o.value, o.help)
		}
	}
	return text.String() + helpFoot
}
