package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/holdfast/holdfast/internal/testground/sim"
)

const cleanTrace = "sent,seconds\n2026-03-13T09:00:00Z,90\n2026-03-13T09:01:00Z,2.5\n2026-03-13T13:30:00Z,1200\n"

func utf16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

// savedTraces all hold the jobs of cleanTrace.
var savedTraces = map[string]string{
	"clean":              cleanTrace,
	"semicolons":         strings.NewReplacer(",", ";", ".", ",").Replace(cleanTrace),
	"semicolons, points": strings.ReplaceAll(cleanTrace, ",", ";"),
	"three decimals":     strings.NewReplacer(",", ";", ".5", ",500").Replace(cleanTrace),
	"tabs":               strings.NewReplacer(",", "\t", ".", ",").Replace(cleanTrace),
	"quoted commas":      strings.ReplaceAll(cleanTrace, "2.5", `"2,5"`),
	"exponent":           strings.ReplaceAll(cleanTrace, "1200", "1.2E+03"),
	"Windows":            "\ufeff" + strings.ReplaceAll(cleanTrace, "\n", "\r\n"),
	"UTF-16":             utf16(strings.ReplaceAll(cleanTrace, ",", "\t")),
	"title":              "sep=,\nJobs sent; 5\" disks, in seconds\n,\n" + cleanTrace,
	"empty rows":         strings.ReplaceAll(cleanTrace, "\n", "\n\n , \n"),
	"spaces and case":    strings.NewReplacer("sent", " Sent", "seconds", `"SECONDS"`, ",", " ,\u0020", "T", "t", "Z", "z").Replace(cleanTrace),
	"other columns":      "\tseconds\tnote\tsent\n\t1200\t\t1773408600\n\t90\t\"two\nlines\"\t1773392400000\t\n7\t2.5\tcaf\xe9\t1773392460,0",
	"zones":              "sent,seconds\n2026-03-13T11:00:00+02:00,90\n2026-03-13 09:01:00.000,2.5\n2026-03-13 08:30:00-05,1200\n",
	"short times":        "sent,seconds\n2026/3/13 9:00,90\n13.03.2026 09:01:00 UTC,2.5\n3/13/2026 1:30 PM,1200\n",
}

func TestATraceAsASpreadsheetSavesItGivesTheSameJobs(t *testing.T) {
	want := []sim.Job{{Length: 90 * time.Second}, {At: time.Minute, Length: 2500 * time.Millisecond}, {At: 270 * time.Minute, Length: 20 * time.Minute}}
	for name, text := range savedTraces {
		jobs, err := readTrace(strings.NewReader(text))
		if assert.NoError(t, err, name) {
			assert.Equal(t, want, sim.Workload{}.Replaying(jobs).Plan(1).Jobs, name)
		}
	}
}

func TestOneCellSettlesWhatAColumnsMarkMeans(t *testing.T) {
	for _, other := range []string{"0,250", "312,456", "7,5"} {
		jobs, err := readTrace(strings.NewReader("sent\tseconds\n1773392400\t1,200\n1773392400\t" + other))
		require.NoError(t, err)
		assert.Equal(t, 1200*time.Millisecond, jobs[0].Length)
	}
}

func TestABadTraceIsRefusedWithItsLine(t *testing.T) {
	const top = "My jobs\n\nsent,seconds\n1773392400,1\n"
	for text, want := range map[string]string{
		"":                                               "no header",
		"time,seconds\n1773392400,1":                     "no header",
		"sent,seconds,id\r1773392400,1,a":                "each line ending in LF or CRLF",
		"sent,seconds\n,\n":                              "no jobs below the header on line 1",
		"sent,seconds,Sent\n":                            `line 1: "sent" or "seconds" names two columns`,
		top + "03/04/2026 10:00,1":                       `line 5: sent is "03/04/2026 10:00": that could be 3 April or 4 March`,
		top + "2026-02-30 10:00,1":                       "line 5: sent is",
		top + "2026-03-13 10:00:00 EST,1":                "line 5: sent is",
		top + "46094.375,1":                              "line 5: sent is",
		top + "1.77339E+12,1":                            "line 5: sent is",
		top + "\n,1":                                     `line 6: sent is ""`,
		top + "1773392400,":                              `line 5: seconds is ""`,
		top + "1773392400,-1":                            "line 5: seconds is",
		top + "1773392400,NaN":                           "line 5: seconds is",
		top + "1773392400,40000":                         "line 5: seconds is \"40000\": want a number from 0 to 39600",
		top + "1773392400":                               "line 5: the row has only 1 of",
		top + "1773392400,2,5":                           "line 5: the row has 3 cells and the header 2",
		top + "1773392400,\"2\n1773392400,2":             "line 5: extraneous or missing \"",
		top + `1773392400,"1,200"`:                       `line 5: seconds is "1,200", whose ',' could mark decimals or thousands`,
		top + "1777000000,1":                             "line 5: the jobs now run from 2026-03-13T09:00:00Z to 2026-04-24",
		"sent;seconds\n1773392400;1.200\n1773392400;900": `line 2: seconds is "1.200", whose '.' could mark`,
		"sent;seconds\n1773392400;1.200\n1773392400;2,5": `line 3: seconds is "2,5": line 2 has "1.200"`,
	} {
		_, err := readTrace(strings.NewReader(text))
		assert.ErrorContains(t, err, want, text)
	}
}

// endless repeats a text for ever.
type endless struct {
	text string
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func TestAFilePastTheLimitsIsRefusedBeforeItsEnd(t *testing.T) {
	for _, c := range []struct{ start, repeated, want string }{
		{"", "a title\n", "no header"},
		{"sent,seconds\n\"", strings.Repeat("never closed\n", 100), "the row after line 1 is longer than 4 MiB"},
	} {
		_, err := readTrace(io.MultiReader(strings.NewReader(c.start), &endless{text: c.repeated}))
		assert.ErrorContains(t, err, c.want)
	}
	full := trace{header: header{columns: 2, seconds: 1}, jobs: make([]sim.Job, maxJobs)}
	assert.ErrorContains(t, full.add(1, []string{"1773392400", "1"}), fmt.Sprint("may have ", maxJobs, " jobs"))
}

func TestItReplaysATrace(t *testing.T) {
	dir := t.TempDir()
	path, picture := filepath.Join(dir, "jobs.csv"), filepath.Join(dir, "day.svg")
	require.NoError(t, os.WriteFile(path, []byte("sent,seconds\n1773392400,3000\n1773392460,0\n1773392460,600\n"), 0o600))
	code, stdout, stderr := command(t, "-trace", path, "-svg", picture, "-platform", "ecs", "-setup", "scaler", "-concurrency", "1")
	require.Zero(t, code, stderr)
	assert.Contains(t, stdout, "3 jobs of 1ms to 50m0s (mean 20m0s) over 1m0s, with 0 deployments")
	assert.Regexp(t, `\| scaler +(\| 0 +){4}\| 0.00% +\| 1\.\d{3} \(.*\) +\| 1\.[01] `, stdout, "an hour of work takes about a worker-hour")
	assert.FileExists(t, picture)
}

func FuzzReadTrace(f *testing.F) {
	for _, text := range savedTraces {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		jobs, err := readTrace(strings.NewReader(text))
		if err != nil {
			require.Contains(t, err.Error(), "line")
			return
		}
		load := sim.Workload{}.Replaying(jobs)
		require.LessOrEqual(t, load.Span, maxTraceSpan)
		require.GreaterOrEqual(t, load.Shortest, time.Millisecond)
		require.LessOrEqual(t, load.Longest, maxJob)
	})
}
