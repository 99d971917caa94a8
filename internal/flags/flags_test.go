package flags_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/flags"
)

func Example() {
	var timeout time.Duration
	copies := true
	cmd := &cli.Command{
		Name: "work", ErrWriter: os.Stdout,
		Flags: []cli.Flag{
			flags.Value("job-timeout", &timeout, flags.Duration, "cancel a job after this `TIME`"),
			flags.Switch("copies", &copies, "send copies"),
		},
		Action: func(context.Context, *cli.Command) error {
			fmt.Println(timeout, copies)
			return nil
		},
	}
	fmt.Println(flags.UseVariables(cmd, []string{`HOLDFAST_JOB_TIMEOUT="1d 5min"`, "HOLDFAST_COPIES=", "HOLDFAST_COPYS=false"}))
	fmt.Println(flags.Main(context.Background(), cmd, nil))
	// Output:
	// [{HOLDFAST_COPYS HOLDFAST_COPIES}]
	// 24h5m0s true
	// 0
}

// program is a command like holdfast-run.
type program struct {
	linger  time.Duration
	copies  bool
	buckets []string
	args    []string
	given   string
}

func parse(line string, environ ...string) (program, string, error) {
	p := program{linger: time.Minute, copies: true}
	var out strings.Builder
	cmd := &cli.Command{
		Name: "work", ArgsUsage: "PROGRAM", StopOnNthArg: new(1), Writer: &out, ErrWriter: &out,
		Flags: flags.Group("Jobs",
			flags.Value("linger", &p.linger, flags.Delay, "the `TIME` to linger"),
			flags.Switch("copies", &p.copies, "send copies"),
			flags.List("bucket", &p.buckets, flags.Words, "a bucket's `NAME`"),
		),
		Action: func(_ context.Context, cmd *cli.Command) error {
			p.args = append(p.args, cmd.Args().Slice()...)
			p.given = flags.Given(cmd, "linger") + flags.Given(cmd, "copies")
			return nil
		},
	}
	flags.UseVariables(cmd, environ)
	err := flags.Run(context.Background(), cmd, strings.Fields(line))
	return p, out.String(), err
}

func TestAFlagWinsOverItsVariableAndEmptyMeansTheDefault(t *testing.T) {
	for _, c := range []struct {
		line, variable string
		want           program
	}{
		{"", "HOLDFAST_COPIES=", program{linger: time.Minute, copies: true}},
		{"", `HOLDFAST_COPIES= "" `, program{linger: time.Minute, copies: true}},
		{"", "HOLDFAST_COPIES=Yes", program{linger: time.Minute, copies: true}},
		{"", "HOLDFAST_COPIES='Off'\r", program{linger: time.Minute, given: "HOLDFAST_COPIES"}},
		{"-copies job", "HOLDFAST_COPIES=0", program{linger: time.Minute, copies: true, args: []string{"job"}}},
		{"--copies=NO", "", program{linger: time.Minute, given: "-copies"}},
		{"-linger 1s --linger=5min", "HOLDFAST_LINGER=never", program{linger: 5 * time.Minute, copies: true, given: "-linger"}},
		{"-linger=", "HOLDFAST_LINGER=1h", program{linger: time.Minute, copies: true}},
		{"-linger 0", "", program{linger: time.Millisecond, copies: true, given: "-linger"}},
		{"-bucket a,b -bucket 'c'", "HOLDFAST_BUCKET=d", program{linger: time.Minute, copies: true, buckets: []string{"a", "b", "c"}}},
		{"help -linger 1s", "", program{linger: time.Minute, copies: true, args: []string{"help", "-linger", "1s"}}},
	} {
		got, out, err := parse(c.line, c.variable)
		require.NoError(t, err, c)
		assert.Equal(t, c.want, got, c)
		assert.Empty(t, out)
	}
}

func TestABadSettingIsNamedAsItWasGiven(t *testing.T) {
	for line, want := range map[string]string{
		"":             `HOLDFAST_LINGER is "1\nxx`,
		"-linger 30":   `-linger is "30": want a time with its unit`,
		"-lingre 1s":   "not defined: -lingre; the nearest is -linger; see work -h",
		"-linger":      "needs an argument: -linger",
		"-h something": "No help topic",
	} {
		_, out, err := parse(line, "HOLDFAST_LINGER=1\n"+strings.Repeat("x", 1<<20))
		require.ErrorContains(t, err, want)
		assert.Less(t, len(err.Error()), 200)
		assert.Equal(t, flags.ExitUsage, flags.ExitCode(err))
		assert.Empty(t, out)
	}
}

func TestHelpAndVersionNeedNoValidSettings(t *testing.T) {
	_, out, err := parse("-h", "HOLDFAST_LINGER=never")
	require.NoError(t, err)
	assert.Regexp(t, `--linger TIME +the TIME to linger \(default: 1m0s\) \[\$HOLDFAST_LINGER\]`, out)
	assert.Regexp(t, `--copies +send copies \(default: true\)`, out)

	_, out, err = parse("-version", "HOLDFAST_LINGER=never")
	require.NoError(t, err)
	assert.Equal(t, "work (devel)\n", out)
}

func TestSubcommandsEndWithTheirCodes(t *testing.T) {
	for line, want := range map[string]string{
		"Dead LIST -json": "0 ",
		"":                "2 tool: a subcommand is required: give one of dead, fail, find; see tool -h\n",
		"dead lsit -json": `2 tool: "lsit" is not a subcommand: give one of list; see tool dead -h` + "\n",
		"dead list extra": `2 tool: unexpected argument "extra"`,
		"fail":            "1 tool: no luck\n",
		"find":            "3 tool: found 2\n",
	} {
		ends := func(err error) cli.ActionFunc { return func(context.Context, *cli.Command) error { return err } }
		var stderr strings.Builder
		code := flags.Main(t.Context(), &cli.Command{Name: "tool", ErrWriter: &stderr, Commands: []*cli.Command{
			{Name: "dead", Commands: []*cli.Command{{Name: "list", Action: ends(nil), Flags: []cli.Flag{flags.Switch("json", new(bool), "")}}}},
			{Name: "fail", Action: ends(errors.New("no luck"))},
			{Name: "find", Action: ends(flags.Exit(3, "found %d", 2))},
		}}, strings.Fields(line))
		assert.Contains(t, fmt.Sprint(code, " ", &stderr), want, line)
	}
}

func TestSizesLevelsAndChoicesAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]int64{"512": 512, "1.5 MB": 1_500_000, "100mib": 100 << 20, "0": 0, "5parsecs": 0, "9EiB": 0} {
		got, err := flags.Size(text)
		assert.Equal(t, want, got, text)
		assert.Equal(t, want == 0, err != nil, text)
	}
	for text, want := range map[string]slog.Level{"Debug": slog.LevelDebug, "warning": slog.LevelWarn, "CRITICAL": slog.LevelError, "info+2": 2} {
		got, err := flags.Level(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	_, err := flags.Level("loud")
	assert.ErrorContains(t, err, "want one of debug")
	_, err = flags.OneOf("sns", "s3")("sqs")
	assert.EqualError(t, err, "want one of sns, s3")
}
