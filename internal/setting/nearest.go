package setting

import (
	"cmp"
	"slices"
	"strings"
)

// maxName is longer than any setting's name, and bounds the work of comparing one.
const maxName = 64

// Nearest returns the known name that was most likely meant. known must not be empty.
func Nearest(name string, known []string) string {
	name = strings.ToLower(name[:min(len(name), maxName)])
	return slices.MinFunc(known, func(a, b string) int {
		return cmp.Compare(difference(name, strings.ToLower(a)), difference(name, strings.ToLower(b)))
	})
}

// difference is the cost of editing typed into known. A letter that was left
// out costs least, so that "grace" is nearer to "shutdown-grace" than to "queue".
func difference(typed, known string) int {
	const leftOut, wrong = 1, 4
	row := make([]int, len(known)+1)
	for j := range row {
		row[j] = j * leftOut
	}
	for i := range len(typed) {
		diagonal := row[0]
		row[0] += wrong
		for j := range len(known) {
			if typed[i] != known[j] {
				diagonal += wrong
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j+1]+wrong, row[j]+leftOut)
		}
	}
	return row[len(known)]
}
