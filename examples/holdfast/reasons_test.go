package main

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReasonsThatDifferOnlyInTheirIdsAreCountedTogether(t *testing.T) {
	reasons := map[string]int{"status 500": 9, "status 403": 1}
	assert.Equal(t, reasons, foldReasons(reasons), "a few are shown as they are")
	for i := range 70 {
		reasons[fmt.Sprintf("order %d: refused (request ab%dc-f)", i, i)] = 1
	}
	assert.Equal(t, map[string]int{"status 500": 9, "status *": 1, "order *: refused (request *)": 70}, foldReasons(reasons))
}
