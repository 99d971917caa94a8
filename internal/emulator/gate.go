package emulator

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

// Forever is a delay that outlasts any caller.
const Forever = 1000 * time.Hour

// Call is one request, before it takes effect.
type Call struct {
	Action    string // "service:Operation", such as "sqs:ReceiveMessage"
	Caller    string // the id of a [Process], or ""
	AccessKey string
}

// Fault is what goes wrong with a call. The zero value is nothing.
type Fault struct {
	Delay      time.Duration // before the call takes effect; a caller that leaves meanwhile has none
	Err        error         // in place of the effect: an [*Error] or [ErrConnectionLost]
	ReplyDelay time.Duration // after the effect
	LoseReply  bool          // the call takes effect, and the caller gets [ErrConnectionLost]
}

// gate stands before every service. It counts calls and applies faults.
type gate struct {
	mu        sync.Mutex
	injectors []*func(Call) Fault // replaced, never changed
	calls     map[string]int
}

// Inject consults f on every call until remove is called. Calls are concurrent.
// The faults of several injectors add up.
func (g *gate) Inject(f func(Call) Fault) (remove func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.injectors = append(slices.Clip(g.injectors), &f)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.injectors = slices.DeleteFunc(slices.Clone(g.injectors), func(p *func(Call) Fault) bool { return p == &f })
	}
}

// Fail applies a fault to the given actions, or to all if none is given.
func (g *gate) Fail(fault Fault, actions ...string) (remove func()) {
	return g.Inject(func(c Call) Fault {
		if len(actions) == 0 || slices.Contains(actions, c.Action) {
			return fault
		}
		return Fault{}
	})
}

// Deny refuses the given actions as IAM does.
func (g *gate) Deny(actions ...string) (remove func()) {
	denied := Errorf(http.StatusBadRequest, "AccessDeniedException", "no identity-based policy allows the action")
	return g.Fail(Fault{Err: denied}, actions...)
}

// Calls returns how often each action was called, failed calls included.
func (g *gate) Calls() map[string]int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.calls)
}

// Do counts a call and runs its effect, unless a fault prevents that. Services
// pass every call through it.
func (g *gate) Do(ctx context.Context, action string, effect func() error) error {
	from := originOf(ctx)
	fault := g.admit(Call{Action: action, Caller: from.caller, AccessKey: from.accessKey})
	if fault.Delay > 0 && !backoff.Sleep(ctx, fault.Delay) {
		return ctx.Err()
	}
	err := fault.Err
	if err == nil {
		err = effect()
	}
	if fault.ReplyDelay > 0 && !backoff.Sleep(ctx, fault.ReplyDelay) {
		return ctx.Err()
	}
	if fault.LoseReply {
		return ErrConnectionLost
	}
	return err
}

func (g *gate) admit(call Call) (sum Fault) {
	g.mu.Lock()
	if g.calls == nil {
		g.calls = map[string]int{}
	}
	g.calls[call.Action]++
	injectors := g.injectors
	g.mu.Unlock()

	for _, inject := range injectors {
		f := (*inject)(call)
		sum = Fault{sum.Delay + f.Delay, cmp.Or(sum.Err, f.Err), sum.ReplyDelay + f.ReplyDelay, sum.LoseReply || f.LoseReply}
	}
	return sum
}
