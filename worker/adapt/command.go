package adapt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/process"
	"github.com/holdfast/holdfast/worker"
)

// ExitDiscard is the exit code by which a program has its message deleted
// though the job failed. Shells, interpreters and sysexits.h give it no meaning,
// so a crash does not pass for it.
const ExitDiscard = 86

// attributePrefix starts the name of each attribute's variable.
const attributePrefix = "HOLDFAST_ATTR_"

// CommandConfig sets up [Command]. Zero means the default.
type CommandConfig struct {
	// Env holds variables, as "NAME=value", to add to this process's own.
	Env []string

	// JobEnv, if set, returns more such variables for one job, given its context. It is called concurrently.
	JobEnv func(ctx context.Context) []string

	// Stdout and Stderr get the programs' output as it comes, from concurrent jobs
	// too. The defaults are this process's own.
	Stdout, Stderr io.Writer

	// StopSignal, if set, is sent to a program's process group when the worker
	// begins to stop or drain. The program may finish as usual, or checkpoint and exit
	// with an error, which hands its message back without a delay. A program is given
	// its first 2 s to install a handler for the signal. It is not for Windows.
	//
	// Many programs answer SIGTERM, SIGINT, SIGHUP or SIGQUIT by exiting 0 with their job unfinished,
	// so after those exit code 0 hands the message back too. After any other it deletes the message.
	StopSignal os.Signal

	// HandBackOnStop makes exit code 0 after StopSignal hand the message back, whatever the signal.
	// FinishOnStop makes it delete the message, for a program that exits 0 only when its job is done.
	HandBackOnStop, FinishOnStop bool

	// Kill, once closed, kills the programs at once and fails their jobs with
	// [worker.ErrShutdown]. Close it before an abrupt exit: the programs have process
	// groups of their own, so no signal to this one reaches them.
	Kill <-chan struct{}
}

// Command returns a handler that runs a program for each message, without a
// shell. argv is the program's name or path, and its arguments. It is an error
// if the program, or the interpreter on its first line, is missing or not executable.
//
// The program reads the body on its standard input, and the rest from variables:
//
//	HOLDFAST_MESSAGE_ID
//	HOLDFAST_RECEIVE_COUNT  1 on the first delivery
//	HOLDFAST_LAST_ATTEMPT   true if a failure now dead-letters the message, or else false
//	HOLDFAST_SENT_AT        RFC 3339, in UTC
//	HOLDFAST_GROUP_ID       empty if there is none
//	HOLDFAST_TRACE_HEADER   AWSTraceHeader; empty if there is none
//	HOLDFAST_ATTR_NAME      each attribute, with a binary one in base64
//
// Inside [SNS] it also gets HOLDFAST_SNS_TOPIC_ARN and HOLDFAST_SNS_SUBJECT, and inside
// [EventBridge] HOLDFAST_EVENT_ID, HOLDFAST_EVENT_SOURCE and HOLDFAST_EVENT_DETAIL_TYPE.
//
// Exit code 0 deletes the message, [ExitDiscard] discards it, and any other end retries it.
// The error of a failure has the last 1 KiB of the program's standard error.
//
// A signal that reaches every process, as systemd's SIGTERM does, keeps the message even on
// exit code 0. To see such a signal, the process keeps one idle cat(1), if that is on its PATH.
//
// When the job is cancelled, the program's process group gets SIGTERM, and
// SIGKILL 3 s later. The job then fails whatever the exit code, since many
// programs answer SIGTERM with 0. What a program leaves running in its group is
// ended in the same way. On Linux the group is killed if this process dies. On Windows
// the program alone is killed, at once.
func Command(argv []string, cfg CommandConfig) (worker.Handler, error) {
	if len(argv) == 0 {
		return nil, errors.New("adapt: no program is named")
	}
	if cfg.StopSignal != nil && runtime.GOOS == "windows" {
		return nil, errors.New("adapt: CommandConfig.StopSignal is set, but Windows has no signals")
	}
	if cfg.HandBackOnStop && cfg.StopSignal == nil {
		return nil, errors.New("adapt: CommandConfig.HandBackOnStop has no effect without CommandConfig.StopSignal")
	}
	if cfg.HandBackOnStop && cfg.FinishOnStop {
		return nil, errors.New("adapt: CommandConfig.HandBackOnStop and CommandConfig.FinishOnStop contradict each other")
	}
	cfg.HandBackOnStop = cfg.HandBackOnStop || slices.Contains(exitSignals, cfg.StopSignal) && !cfg.FinishOnStop
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, attributePrefix) })
	cfg.Env = slices.Concat(inherited, cfg.Env)
	cfg.Stdout, cfg.Stderr = cmp.Or[io.Writer](cfg.Stdout, os.Stdout), cmp.Or[io.Writer](cfg.Stderr, os.Stderr)
	if _, isFile := cfg.Stdout.(*os.File); !isFile { // it may be Stderr too
		mu := new(sync.Mutex)
		cfg.Stdout, cfg.Stderr = lockedWriter{mu, cfg.Stdout}, lockedWriter{mu, cfg.Stderr}
	}

	path, err := process.Find(argv[0])
	if err != nil {
		return nil, fmt.Errorf("adapt: cannot run the program: %w", err)
	}
	return command{path, slices.Clone(argv), cfg}.handle, nil
}

type command struct {
	path string
	argv []string
	cfg  CommandConfig
}

func (c command) handle(ctx context.Context, m *worker.Message) error {
	facts, err := variables(ctx, m)
	if err != nil {
		return fmt.Errorf("adapt: %w", err)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if c.cfg.JobEnv != nil {
		facts = append(facts, c.cfg.JobEnv(ctx)...)
	}
	stderr, err := process.NewTail(c.cfg.Stderr)
	if err != nil {
		return fmt.Errorf("adapt: %w", err)
	}
	err = c.run(ctx, facts, Body(ctx, m), stderr.File)
	if last := stderr.Close(); err != nil && last != "" {
		return fmt.Errorf("%w%s%s", err, process.TailLabel, last)
	}
	return err
}

// run runs the program, and returns what its end means for the job.
func (c command) run(ctx context.Context, facts []string, body io.Reader, stderr *os.File) error {
	witness, began := process.Watch(), time.Now()
	program, err := c.start(facts, body, stderr)
	if err != nil {
		return fmt.Errorf("adapt: %w", err)
	}
	end := c.watch(ctx, program)
	state, err := program.End(killDelay, c.cfg.Kill)
	if err != nil {
		return fmt.Errorf("adapt: %w", err)
	}

	failure := fmt.Errorf("adapt: %s: %w", filepath.Base(c.path), &exec.ExitError{ProcessState: state})
	switch code := state.ExitCode(); {
	case end == cancelled:
		return fmt.Errorf("%w, after it was cancelled: %w", failure, context.Cause(ctx))
	case end == killed:
		return fmt.Errorf("%w, after it was killed: %w", failure, worker.ErrShutdown)
	case code == ExitDiscard:
		return worker.Discard(failure)
	case end == warned && (code != 0 || c.cfg.HandBackOnStop):
		return fmt.Errorf("%w, after the stop signal: %w", failure, worker.ErrShutdown)
	case signalledToo(ctx, witness, time.Since(began)):
		return fmt.Errorf("%w, after a signal to every process: %w", failure, worker.ErrShutdown)
	case code == 0:
		return nil
	}
	return failure
}

// start leaves the program's input open if body breaks off, since the program
// would take a closed one for the whole body. Its exit closes the pipe in any case.
func (c command) start(facts []string, body io.Reader, stderr *os.File) (*process.Group, error) {
	cmd := &exec.Cmd{Path: c.path, Args: c.argv, Env: slices.Concat(c.cfg.Env, facts), Stdout: c.cfg.Stdout, Stderr: stderr}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	go func() { // ends with the program and its job
		if _, err := io.Copy(stdin, body); err == nil {
			_ = stdin.Close() // which fails only if the program has exited
		}
	}()
	return process.Start(cmd)
}

// variables sets even the facts that are empty, so that none is inherited from elsewhere.
func variables(ctx context.Context, m *worker.Message) ([]string, error) {
	attributes, err := flatten(m)
	if err != nil {
		return nil, err
	}
	vars := []string{
		"HOLDFAST_MESSAGE_ID=" + m.ID,
		"HOLDFAST_RECEIVE_COUNT=" + strconv.Itoa(m.ReceiveCount),
		"HOLDFAST_LAST_ATTEMPT=" + strconv.FormatBool(m.LastAttempt),
		"HOLDFAST_SENT_AT=" + m.SentAt.UTC().Format(time.RFC3339),
		"HOLDFAST_GROUP_ID=" + m.GroupID,
		"HOLDFAST_TRACE_HEADER=" + m.Raw.Attributes["AWSTraceHeader"],
	}
	for _, fact := range envelopeFacts(ctx) {
		vars = append(vars, "HOLDFAST_"+fact.variable()+"="+fact.value)
	}
	for _, a := range attributes {
		if strings.ContainsRune(a.value, 0) {
			return nil, fmt.Errorf("the attribute %.256q holds a NUL, which no variable can: send it as Binary", a.name)
		}
		vars = append(vars, attributePrefix+a.variable()+"="+a.value)
	}
	return vars, nil
}

// lockedWriter lets one writer take both of a program's outputs.
type lockedWriter struct {
	mu *sync.Mutex
	w  io.Writer
}

func (l lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
