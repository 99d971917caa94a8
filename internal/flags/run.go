package flags

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"

	"github.com/urfave/cli/v3"
)

// The exit codes that every command shares.
const (
	ExitOK     = 0
	ExitFailed = 1
	ExitUsage  = 2 // a flag or an argument is wrong or missing, so trying again will not help
)

type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// Exit returns an error that ends the command with code.
func Exit(code int, format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), code}
}

// ExitCode returns the code with which err ends a command.
func ExitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if err != nil {
		return ExitFailed
	}
	return ExitOK
}

// Main calls [Run], prints its error after the command's name, and returns the exit code.
func Main(ctx context.Context, root *cli.Command, args []string) int {
	err := Run(ctx, root, args)
	if err != nil {
		fmt.Fprintf(root.ErrWriter, "%s: %v\n", root.Name, err)
	}
	return ExitCode(err)
}

// Run runs a command on args, which do not include its name. It prints the help or the version
// if they are asked for, and nothing else. Any error before an Action has the code [ExitUsage].
// A command takes arguments only if it has an ArgsUsage. One that has subcommands needs no Action.
func Run(ctx context.Context, root *cli.Command, args []string) error {
	acted := false
	root.Version = Version()
	root.ExitErrHandler = func(context.Context, *cli.Command, error) {} // cli's own calls os.Exit
	_ = root.Walk(func(cmd *cli.Command) error {
		cmd.DisableSliceFlagSeparator, cmd.OnUsageError = true, explainUsage
		if len(cmd.Commands) > 0 {
			cmd.StopOnNthArg, cmd.Action = new(1), refuseSubcommand
			cmd.SuggestCommandFunc = func(_ []*cli.Command, typed string) string { return strings.ToLower(strings.TrimSpace(typed)) }
			return nil
		}
		cmd.HideHelpCommand = true // "help" may be a program's name, or a job's body
		action := cmd.Action
		cmd.Action = func(ctx context.Context, cmd *cli.Command) error {
			if cmd.ArgsUsage == "" && cmd.Args().Present() {
				return fmt.Errorf("unexpected argument %.100q: every value follows a flag, a switch takes its value after =, and a value with a space needs quotes", cmd.Args().First())
			}
			acted = true
			return action(ctx, cmd)
		}
		return nil
	})
	err := root.Run(ctx, append([]string{root.Name}, args...))
	if err != nil && !acted {
		return exitError{err, ExitUsage}
	}
	return err
}

func explainUsage(_ context.Context, cmd *cli.Command, err error, _ bool) error {
	if name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); unknown && len(cmd.Commands) == 0 {
		if nearest := nearestFlag(cmd, name); nearest != "-" {
			err = fmt.Errorf("%w; the nearest is %s", err, nearest)
		}
	}
	return fmt.Errorf("%w; see %s -h", err, cmd.FullName())
}

func refuseSubcommand(_ context.Context, cmd *cli.Command) error {
	var names []string
	for _, sub := range cmd.VisibleCommands() {
		names = append(names, sub.Name)
	}
	problem := "a subcommand is required"
	if cmd.Args().Present() {
		problem = fmt.Sprintf("%.100q is not a subcommand", cmd.Args().First())
	}
	return fmt.Errorf("%s: give one of %s; see %s -h", problem, strings.Join(names, ", "), cmd.FullName())
}

func init() {
	cli.VersionPrinter = func(cmd *cli.Command) { fmt.Fprintln(cmd.Writer, cmd.Name, cmd.Version) }
}

// Version is the module's version as the go command stamped it: a tag, or a
// pseudo-version that ends in the commit. It is "(devel)" in a build outside Git.
func Version() string {
	var version string
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	return cmp.Or(version, "(devel)")
}

// DurationsAsText is a [slog.HandlerOptions.ReplaceAttr] that writes a duration
// with its unit. A command's JSON log would otherwise have bare nanoseconds.
func DurationsAsText(_ []string, a slog.Attr) slog.Attr {
	if a.Value.Kind() == slog.KindDuration {
		a.Value = slog.StringValue(a.Value.Duration().String())
	}
	return a
}
