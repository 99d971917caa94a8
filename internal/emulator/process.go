package emulator

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/host"
)

// Program is the main function of a process. The end of ctx is its SIGTERM.
type Program func(ctx context.Context, p *Process) error

// Process is a program on an emulated machine. A goroutine cannot be killed or
// frozen, so the emulator does that to its network: a killed process can no
// longer affect anything, and is left to wind down.
type Process struct {
	// ID names the machine: a task's or an instance's id.
	ID string

	cloud   *Cloud
	vars    map[string]string
	alive   context.Context
	kill    context.CancelFunc
	sigterm context.CancelFunc
	exited  chan struct{}
	err     error

	mu     sync.Mutex
	thawed chan struct{} // nil unless frozen
}

// Start runs a program on the machine id, with the given environment variables.
// Instance metadata is disabled unless they set AWS_EC2_METADATA_DISABLED to "".
func (c *Cloud) Start(id string, vars map[string]string, program Program) *Process {
	p := &Process{ID: id, cloud: c, vars: vars, exited: make(chan struct{})}
	p.alive, p.kill = context.WithCancel(c.ctx)
	ctx, sigterm := context.WithCancel(host.WithDeath(p.alive, p.alive.Done()))
	p.sigterm = sigterm
	c.Go(func(context.Context) {
		p.err = program(ctx, p)
		p.kill()
		close(p.exited)
	})
	return p
}

// Config is what config.LoadDefaultConfig would give the program.
func (p *Process) Config() aws.Config { return p.cloud.config(network{p}, p.vars) }

// Stop sends SIGTERM, and kills the process if it still runs after timeout. It does not wait.
func (p *Process) Stop(timeout time.Duration) {
	p.sigterm()
	timer := time.AfterFunc(timeout, p.kill)
	context.AfterFunc(p.alive, func() { timer.Stop() })
}

// Kill ends the process without warning.
func (p *Process) Kill() { p.kill() }

// Dead is closed once the process has exited or been killed.
func (p *Process) Dead() <-chan struct{} { return p.alive.Done() }

// Wait waits for the program to return, even if it was killed, and returns its result.
func (p *Process) Wait() error {
	<-p.exited
	return p.err
}

// Freeze holds the process's calls and replies until thaw is called, as hibernation does.
func (p *Process) Freeze() (thaw func()) {
	thawed := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.thawed = thawed
	return sync.OnceFunc(func() { close(thawed) })
}

// Call makes a call from this process without HTTP. A nil p is a caller outside the cloud.
func (p *Process) Call(ctx context.Context, call func(context.Context) error) error {
	if p == nil {
		return call(ctx)
	}
	if err := p.online(ctx); err != nil {
		return err
	}
	callCtx, cancel := context.WithCancel(context.WithValue(ctx, originKey{}, origin{caller: p.ID}))
	defer cancel()
	defer context.AfterFunc(p.alive, cancel)()
	err := call(callCtx)
	if offline := p.online(ctx); offline != nil {
		return offline
	}
	return err
}

// online waits out a freeze, and fails if the process is dead.
func (p *Process) online(ctx context.Context) error {
	p.mu.Lock()
	thawed := p.thawed
	p.mu.Unlock()
	if thawed != nil {
		select {
		case <-thawed:
		case <-p.alive.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if p.alive.Err() != nil {
		return ErrConnectionLost
	}
	return nil
}

// network carries a process's HTTP requests.
type network struct{ p *Process }

func (n network) RoundTrip(r *http.Request) (*http.Response, error) {
	var reply *http.Response
	err := n.p.Call(r.Context(), func(ctx context.Context) (err error) {
		r = r.Clone(ctx)
		r.Header.Set(callerHeader, n.p.ID)
		if reply, err = n.p.cloud.transport.RoundTrip(r); err != nil { //nolint:bodyclose // it is closed below, and then replaced
			return err
		}
		defer reply.Body.Close()
		body, err := io.ReadAll(reply.Body) // now, since ctx ends with this function
		reply.Body = io.NopCloser(bytes.NewReader(body))
		return err
	})
	if err != nil {
		return nil, err
	}
	return reply, nil
}
