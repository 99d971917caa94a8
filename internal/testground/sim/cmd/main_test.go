package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/sim"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func command(t *testing.T, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = run(t, args, &out, &errs)
	return code, out.String(), errs.String()
}

func TestItPrintsARowForEachFleetAndDrawsTheDay(t *testing.T) {
	path := filepath.Join(t.TempDir(), "day.svg")
	code, stdout, stderr := command(t, append(strings.Fields(
		"-rate 6/h -span 30m -bursts 1 -deployments 1 -workers 2 -platform ecs -setup unprotected,policy -concurrency 1 -seeds 2 -svg"), path)...)
	require.Zero(t, code, stderr)
	assert.Contains(t, stdout, "3 jobs of 5m0s to 30m0s")
	assert.Regexp(t, `\| ecs +\| 1 +\| unprotected +\| [1-9]`, stdout)
	assert.Regexp(t, `\| ecs +\| 1 +\| policy +(\| 0 +){4}\| 0.00% +\| [12]\.\d{3} `, stdout) // the cost turns on which worker wins a message

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.NoError(t, xml.Unmarshal(text, new(struct{})))
	assert.Contains(t, string(text), "No protection")
	assert.Contains(t, string(text), "Holdfast, its policy (ECS, simulated): 0 kills")
}

func TestItPrintsARowForEachKindOfTrouble(t *testing.T) {
	code, stdout, stderr := command(t, strings.Fields("-trouble -jobs 4 -span 30m -bursts 1 -deployments 0 -platform ecs -setup policy -concurrency 1")...)
	require.Zero(t, code, stdout+stderr)
	assert.Regexp(t, `\| an outage, 1% bad +\| ecs +\| 1 +\| policy +\| 3 +\| 0 +\| 1 of 1 `, stdout)
	assert.Regexp(t, `\| one bad message .*\| 0 +\| 0 +\| 1 of 1 `, stdout)
	assert.Regexp(t, `\| one Defer of 3 days .*\| 1 +\| 0 +\| 0 of 0 `, stdout)
}

func TestItPrintsARowForEachCrowd(t *testing.T) {
	code, stdout, stderr := command(t, "-crowd", "2", "-platform", "ecs")
	require.Zero(t, code, stderr)
	assert.Regexp(t, `\| ecs +\| long +\| 2 .* protection [\d.]+ of 80`, stdout)
	assert.Regexp(t, `\| ecs +\| trickle +\| 2 `, stdout)
}

func TestOnlyABrokenPromiseFailsTheRun(t *testing.T) {
	var v verdict
	var out strings.Builder
	v.note("seed 1", nil, []string{"too dear"})
	assert.Zero(t, v.announce(&out))
	assert.Contains(t, out.String(), "Missed target: seed 1: too dear")

	v.note("seed 2", []string{"jobs lost: 1"}, nil)
	assert.Equal(t, exitBroken, v.announce(&out))
	assert.Contains(t, out.String(), "BROKEN PROMISE: seed 2: jobs lost: 1")
}

func TestSpacesAndLetterCaseChangeNothing(t *testing.T) {
	clean, err := parse(strings.Fields("-job 90s-2m -rate 5/m -platform ecs,asg -concurrency 2,4"), io.Discard)
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{90 * time.Second, 2 * time.Minute}, []time.Duration{clean.base.Shortest, clean.base.Longest})
	assert.Equal(t, 7200, clean.base.Jobs)

	typed, err := parse([]string{"--job= 90S - 2M ", "-rate", "5 / Min", "-platform", "ECS, ASG, ecs", "-concurrency", " 2 ,4"}, io.Discard)
	require.NoError(t, err)
	assert.Equal(t, clean, typed)
}

func TestWithNoFlagsItRunsTheReference(t *testing.T) {
	opts, err := parse(nil, io.Discard)
	require.NoError(t, err)
	assert.Len(t, opts.scenarios(), 4*2*6)
	assert.Contains(t, opts.scenarios(), sim.Reference())
	assert.True(t, opts.days && opts.trouble)
}

func TestABadFlagIsRefusedWithItsCause(t *testing.T) {
	for args, want := range map[string]string{
		"-job 30":                   `-job is "30": want a time with its unit`,
		"-job 5-30m":                `-job is "5-30m": want a time with its unit`,
		"-job 30m-5m":               `-job is "30m-5m": want the shorter time first`,
		"-job 13h":                  `-job is "13h": want a time from 1ms to 11h`,
		"-jobs 1,000":               `-jobs is "1,000": want a whole number from 1 to 1000000, in digits alone`,
		"-workers 0":                `-workers is "0": want a whole number from 1 to 5000`,
		"-concurrency 1,":           `-concurrency is "1,": want a whole number`,
		"-concurrency 1 8":          `unexpected argument "8"`,
		"-rate 40":                  `-rate is "40": want a number above zero and its unit`,
		"-rate NaN/s":               `-rate is "NaN/s": want a number above zero`,
		"-rate 100/s":               "-rate comes to 8640000 jobs",
		"-rate 1/h -jobs 5":         "-jobs and -rate",
		"-platform fargate":         "want one of ecs, ecs-strict, ecs-harsh, asg",
		"-crowd 100 -job 1m":        "-job does not apply to -crowd",
		"-svg nowhere/day.svg":      "there is no directory nowhere",
		"-trace nowhere.csv":        "-trace: open nowhere.csv",
		"-trace a.csv -job 1m":      "-job does not apply to -trace",
		"-trouble -setup when-idle": "-trouble tries only Holdfast",
		"-svg .":                    "is a directory",
		"-no-such-flag at-once":     "not defined: -no-such-flag",
	} {
		code, stdout, stderr := command(t, strings.Fields(args)...)
		assert.Equal(t, exitUsage, code, args)
		assert.Contains(t, stderr, want, args)
		assert.Empty(t, stdout, args)
	}
}

func TestHelpShowsTheDefaults(t *testing.T) {
	code, stdout, _ := command(t, "-help")
	assert.Zero(t, code)
	assert.Contains(t, stdout, "(default: ecs,ecs-strict,ecs-harsh,asg)")
}
