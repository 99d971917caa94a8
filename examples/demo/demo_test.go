package main

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func playOnVirtualTime(t *testing.T, unprotected, live bool) (output string, err error) {
	var out strings.Builder
	synctest.Test(t, func(*testing.T) {
		cloud := emulator.New()
		defer cloud.Close()
		err = newScenario(cloud, unprotected).play(newScreen(&out, live))
	})
	return out.String(), err
}

func TestWithTheGuardEveryJobFinishesOnce(t *testing.T) {
	output, err := playOnVirtualTime(t, false, false)

	assert.NoError(t, err)
	assert.Contains(t, output, "5 finished, 0 killed, 0 repeated, 0 lost")
	assert.Contains(t, output, "draining under its hook")
	assert.Regexp(t, `film +resumed on render-[12] from [1-7]s`, output)
	assert.Contains(t, output, "1 moved, 1 finished, 0.0 s of work done twice")
	assert.Contains(t, output, "4 saved, 0 dead-lettered")
	assert.Contains(t, output, "parked")
	assert.NotContains(t, output, "\x1b")
}

func TestWithoutTheGuardScaleInKillsJobs(t *testing.T) {
	output, err := playOnVirtualTime(t, true, true)

	assert.ErrorContains(t, err, "scale-in killed jobs")
	assert.Contains(t, output, "5 finished, 2 killed, 2 repeated, 0 lost")
	assert.Contains(t, output, "KILLED on ecs-")
	assert.Contains(t, output, "KILLED on plain-")
}

// Off a terminal, the screen prints only what has changed.
func Example() {
	var text strings.Builder
	out := newScreen(&text, false)
	out.show([]machine{{name: "ecs-1", state: "running", protected: true}}, []job{{name: "job-1", state: "running on ecs-1"}})
	out.show([]machine{{name: "ecs-1", state: "running", protected: true}}, []job{{name: "job-1", state: "running on ecs-1", progress: 0.6}})

	for line := range strings.Lines(text.String()) {
		fmt.Print(line[len(" 0.0s  "):])
	}
	// Output:
	// ecs-1     running, protected
	// job-1     running on ecs-1
	// job-1     running on ecs-1, past halfway
}
