package main

import (
	"regexp"
)

// maxReasonRows is as many as fit on a screen.
const maxReasonRows = 20

var wordWithDigit = regexp.MustCompile(`[\pL-]*\d[\pL\d-]*`)

// foldReasons shortens a count by reason that would not fit on a screen. Errors often
// name an order or a request, so those that occur once are counted with * for each such word.
func foldReasons(reasons map[string]int) map[string]int {
	if len(reasons) <= maxReasonRows {
		return reasons
	}
	folded := map[string]int{}
	for reason, n := range reasons {
		if n == 1 {
			reason = wordWithDigit.ReplaceAllString(reason, "*")
		}
		folded[reason] += n
	}
	return folded
}
