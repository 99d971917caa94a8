package fleettest

import (
	"context"
	"path"
	"reflect"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/dynamoemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
)

const (
	// stuckAfter outlasts the longest that a healthy worker hides a message by default, which is RetryFor's hour.
	stuckAfter = 2 * time.Hour
	// longestWait ends a wait in which there is always some progress, as when every job sends another.
	longestWait = 7 * 24 * time.Hour
	// returnGrace is how long a killed service has to return, before it counts as never returning.
	returnGrace = 10 * time.Minute
)

// Fleet is an ECS service or an Auto Scaling group, and its queues. It has no
// machines until the first [Fleet.Deploy].
//
// A method that waits lets virtual time pass. If the fleet gets stuck, or the service
// fails, it fails the test and returns. The methods are safe for concurrent use, so
// a goroutine or [time.AfterFunc] can make one thing happen during another.
type Fleet struct {
	cfg   Config
	alive atomic.Bool // set whenever virtual time passes or AWS is called

	t        *testing.T
	cloud    *emulator.Cloud
	platform platform
	queues   []queue

	mu        sync.Mutex
	service   string // the name of the function last deployed
	desired   int
	sent      int
	processes []*process // in the order started
	steps     []*step
	found     []mistake
	closing   bool
}

// queue is a queue and its dead-letter queue.
type queue struct{ main, dead *sqsemu.Queue }

func (f *Fleet) open(t *testing.T) {
	f.t, f.cloud, f.desired = t, emulator.New(), f.cfg.Machines
	f.platform = newPlatform(f.cloud, f.cfg)
	dynamoemu.New(f.cloud)
	service := sqsemu.New(f.cloud)
	for _, text := range f.cfg.Queues {
		name := queueName(text)
		if service.Queue(name) == nil {
			dead := service.Create("dead-letters-of-"+name, sqsemu.QueueConfig{})
			main := service.Create(name, sqsemu.QueueConfig{MaxReceives: f.cfg.MaxReceives, DeadLetters: dead, ContentBasedDeduplication: true})
			f.queues = append(f.queues, queue{main, dead})
		}
	}
	f.cloud.Inject(func(emulator.Call) emulator.Fault {
		f.alive.Store(true)
		return emulator.Fault{}
	})
	f.cloud.Go(func(ctx context.Context) {
		for backoff.Sleep(ctx, 10*time.Second) {
			f.alive.Store(true)
		}
	})
}

// Deploy replaces every machine with one that runs service, and returns how long that
// took. The first call starts the fleet. A later one may pass the same function again.
//
// service is the program's main function. The end of ctx is its SIGTERM, and it must
// make every AWS client from awsCfg.
func (f *Fleet) Deploy(service func(ctx context.Context, awsCfg aws.Config) error) time.Duration {
	start := time.Now()
	name := runtime.FuncForPC(reflect.ValueOf(service).Pointer()).Name()
	name = strings.TrimSuffix(path.Base(name), "-fm") // a method value has that suffix
	f.mu.Lock()
	f.service = name
	f.platform.deploy(f.program(name, service), f.desired)
	f.mu.Unlock()
	f.waitFor("the deployment did not finish", f.steady)
	return time.Since(start)
}

// Scale sets the desired number of machines, waits until the fleet has that many,
// and returns how long that took.
func (f *Fleet) Scale(machines int) time.Duration {
	f.t.Helper()
	if machines < 0 {
		f.t.Fatalf("fleettest: cannot scale to %d machines", machines)
	}
	start := time.Now()
	f.mu.Lock()
	f.desired = machines
	f.platform.scale(machines)
	f.mu.Unlock()
	f.waitFor("the fleet did not reach "+strconv.Itoa(machines)+" machines", f.steady)
	return time.Since(start)
}

// AWSConfig reaches the fleet's account from outside the fleet. A scenario makes a
// producer or a tracker from it, to send, follow and cancel jobs as a web server would.
func (f *Fleet) AWSConfig() aws.Config { return f.cloud.Config() }

// Send sends one message for each body, and does not wait. On a FIFO queue each
// is in a message group of its own.
func (f *Fleet) Send(queue string, bodies ...string) {
	f.t.Helper()
	for _, q := range f.queues {
		if q.main.Name == queueName(queue) {
			for _, body := range bodies {
				f.send(q.main, body)
			}
			return
		}
	}
	f.t.Fatalf("fleettest: the queue %.100q is not in Config.Queues", queue)
}

func (f *Fleet) send(q *sqsemu.Queue, body string) {
	f.t.Helper()
	if body == "" || len(body) > sqsemu.MaxBody {
		f.t.Fatalf("fleettest: the body is %d bytes long, and SQS takes 1 to %d", len(body), sqsemu.MaxBody)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sent++
	m := sqsemu.Message{Body: body}
	if strings.HasSuffix(q.Name, ".fifo") {
		m.GroupID = strconv.Itoa(f.sent)
	}
	q.SendMessage(m)
}

// ReclaimSpot has Spot take the machine with the most running jobs, and waits until it has
// gone. ECS sends SIGTERM, and kills the task after StopTimeout or two minutes, whichever is
// less. EC2 posts a notice, and takes the instance two minutes later. A replacement follows.
func (f *Fleet) ReclaimSpot() { f.takeMachine(bySpot, f.platform.reclaim) }

// Crash ends the machine with the most running jobs, without warning. A replacement follows.
func (f *Fleet) Crash() { f.takeMachine(byCrash, f.platform.crash) }

func (f *Fleet) takeMachine(cause stopCause, take func(id string)) {
	if p := f.pick(cause); p != nil {
		take(p.ID)
		f.waitFor("the machine did not go", func() bool { return f.platform.gone(p.ID) })
	} else if !f.broken() {
		f.fail(stuck, "there is no machine to take: call Deploy or Scale first")
	}
}

// SQSOutage makes every call to SQS fail for d, and waits until that is over.
func (f *Fleet) SQSOutage(d time.Duration) {
	unavailable := emulator.Errorf(503, "ServiceUnavailable", "fleettest has taken SQS away")
	restore := f.cloud.Inject(func(c emulator.Call) (fault emulator.Fault) {
		if strings.HasPrefix(c.Action, "sqs:") {
			fault.Err = unavailable
		}
		return fault
	})
	defer restore()
	time.Sleep(d)
}

// Wait waits until the queues are empty, and reports on every job so far.
func (f *Fleet) Wait() Report {
	f.waitFor("the queues did not empty", func() bool { return f.depth().Unsettled() == 0 })
	return f.report()
}

// steady reports whether the fleet has the desired machines, and no others.
func (f *Fleet) steady() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.platform.steady(f.desired)
}

func (f *Fleet) depth() (sum sqsemu.Depth) {
	for _, q := range f.queues {
		d := q.main.Depth()
		sum.Visible += d.Visible + d.Delayed
		sum.InFlight += d.InFlight
		sum.Deleted += d.Deleted + d.DeadLettered
	}
	return sum
}

// waitFor passes time until done, and gives up if the fleet is stuck or the service is broken.
func (f *Fleet) waitFor(complaint string, done func() bool) {
	start, progressed, events := time.Now(), time.Now(), 0
	for time.Sleep(time.Second); !done() && !f.broken(); time.Sleep(time.Second) {
		depth := f.depth()
		if steps, working := f.activity(); working || steps+depth.Deleted != events {
			progressed, events = time.Now(), steps+depth.Deleted
		}
		if time.Since(progressed) >= stuckAfter || time.Since(start) >= longestWait {
			f.fail(stuck, "%s in %v under %s: %d messages are waiting and %d in flight, and the last job ran %v ago",
				complaint, time.Since(start), f.serviceName(), depth.Visible, depth.InFlight, time.Since(progressed))
		}
	}
}

func (f *Fleet) serviceName() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.service == "" {
		return "no service (call Deploy)"
	}
	return f.service
}

// close stops every machine as the platform would, and then judges the whole run.
func (f *Fleet) close() {
	f.mu.Lock()
	f.closing = true
	for _, p := range f.processes {
		if p.stoppedBy == byPlatform && p.sigterm.IsZero() && !p.dead() {
			p.stoppedBy = byEndOfTest
		}
		p.Stop(f.cfg.StopTimeout)
	}
	processes := f.processes
	f.mu.Unlock()
	for _, p := range processes {
		<-p.Dead()
	}

	closed := make(chan struct{})
	go func() {
		defer close(closed)
		f.cloud.Close()
	}()
	select {
	case <-closed:
	case <-time.After(returnGrace):
	}
	f.judge()
}
