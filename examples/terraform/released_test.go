package terraform

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The names are those of commit 3f3df8d, which users' own files refer to.
func TestReleasedVariablesAndOutputsRemain(t *testing.T) {
	for dir, released := range map[string]struct{ variables, outputs string }{
		"fargate":        {"image cpu memory worker", "check_command resources"},
		"asg":            {"binary instance_type warm_workers longest_job_seconds worker", "check_command resources"},
		"modules/worker": {"settings as_written platform", "settings startup_seconds fleet role scope environment resources"},
		"modules/scaling": {
			"platform name job_seconds wait_seconds startup_seconds concurrency fifo_groups min_workers max_workers scheduled_floor",
			"name policy bounds schedules",
		},
	} {
		assert.Subset(t, matches(read(t, dir+"/outputs.tf"), `output "(\w+)"`), strings.Fields(released.outputs), dir)

		file := open(t, dir+"/variables.tf")
		variables := matches(file.text, `variable "(\w+)"`)
		assert.Subset(t, variables, strings.Fields(released.variables), dir)
		for _, name := range variables {
			if !strings.Contains(file.block(`variable "`+name+`"`).text, "\n  default ") {
				assert.Contains(t, strings.Fields(released.variables), name, "in %s, a new variable needs a default", dir)
			}
		}
	}
}
