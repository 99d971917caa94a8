// Package sim runs a fleet through a day of jobs, scale-in, deployments and Spot.
// The workers are the real library, the account is the emulator, and time is
// virtual. Every verdict comes from the emulator's records, never from a worker.
//
// A seed fixes the jobs and the deployments. It does not fix the order of
// goroutines or the library's jitter, so two runs of one seed differ a little.
package sim

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

const (
	// checkInterval is how finely the end of a deployment is timed.
	checkInterval = 5 * time.Second
	// patience is how long a day goes on with nothing settled, beyond the longest
	// job. It outlasts a sleeping queue, a policy's scale-in and a stuck refresh.
	patience = 3 * time.Hour
)

// Platform is what runs the workers.
type Platform string

// The platforms. AWS does not say exactly when ECS answers DEPLOYMENT_BLOCKED, so each reading is one.
const (
	// ECS counts a whole service's protected tasks, and refuses only new protection.
	ECS Platform = "ecs"
	// StrictECS counts each deployment's, and refuses renewals too.
	StrictECS Platform = "ecs-strict"
	// HarshECS is ECS, and also refuses every task while any old one is protected.
	HarshECS Platform = "ecs-harsh"
	// ASG is an EC2 Auto Scaling group.
	ASG Platform = "asg"
)

// Setup is a kind of worker together with what scales it.
type Setup string

// The set-ups. Each differs from the one before it in one thing.
const (
	WhenIdle    Setup = "when-idle"    // a worker that only keeps its messages hidden, scaled in only when no job is left
	Unprotected Setup = "unprotected"  // Holdfast's policy scales it in as well as out
	HandWritten Setup = "hand-written" // it asks for protection before each poll, and gives it up after its job
	HandChecked Setup = "hand-checked" // it notices when ECS refuses
	Policy      Setup = "policy"       // the worker is Holdfast
	Scaler      Setup = "scaler"       // Holdfast's direct scaler replaces the policy
)

// Strategy is how ECS deploys. A group always has an instance refresh.
type Strategy string

// The strategies. All but the first keep the old tasks until a bake time has passed.
const (
	Rolling   Strategy = "rolling"
	BlueGreen Strategy = "blue-green"
	Linear    Strategy = "linear"
	Canary    Strategy = "canary"
)

// ScaleIn is a reading of how far one step of target tracking scales in, which AWS does not publish.
type ScaleIn string

// The readings.
const (
	Jump    ScaleIn = "jump"    // all the way to the target
	Gradual ScaleIn = "gradual" // by a tenth
)

// Holdfast reports whether the set-up is one for which Holdfast's promises hold.
func (s Setup) Holdfast() bool { return s == Policy || s == Scaler }

// Fleet describes the machines and what runs on them.
type Fleet struct {
	Platform    Platform
	Setup       Setup
	Concurrency int
	Workers     int           // the most that there may be
	Startup     time.Duration // from a machine's launch until its program runs
	Wait        time.Duration // the acceptable wait, from which each set-up works out its target
	// StopLag is how long ECS goes on granting protection to a task that it has decided to stop.
	StopLag  time.Duration
	ScaleIn  ScaleIn
	Strategy Strategy
	Bake     time.Duration // under any strategy but Rolling
	// Checkpoint is the time between a job's checkpoints, or 0 for none. Only Holdfast's workers have them.
	Checkpoint time.Duration
}

// Scenario is one day on one fleet.
type Scenario struct {
	Workload
	Fleet
	Seed uint64
}

// Reference returns the scenario that Holdfast's targets are set for.
func Reference() Scenario {
	return Scenario{
		Workload: Workload{
			Jobs: 1000, Shortest: 5 * time.Minute, Longest: 30 * time.Minute,
			Span: 24 * time.Hour, Bursts: 8, Deployments: 3,
		},
		Fleet: Fleet{
			Platform: ECS, Setup: Scaler, Concurrency: 1, Workers: 50, Startup: time.Minute, Wait: 5 * time.Minute,
			ScaleIn: Jump, Strategy: Rolling, Bake: 30 * time.Minute,
		},
		Seed: 1,
	}
}

// Run plays the scenario until its queue is empty and its fleet is at zero, or
// until it is stuck. It needs t only because virtual time does.
func Run(t *testing.T, s Scenario) (r Result, err error) {
	synctest.Test(t, func(*testing.T) {
		d := &day{world: newWorld(s.Fleet), scenario: s, plan: s.Plan(s.Seed), notices: map[string]time.Time{}}
		defer d.Close()
		d.trouble = trouble{outage: d.began.Add(d.plan.Outage), outageLength: s.Outage, deferral: s.Defer}
		if err = d.scale(s.MeanJob()); err == nil {
			d.play()
			r, err = d.result(), d.scalerFault()
		}
	})
	return r, err
}

// day is a scenario in progress.
type day struct {
	*world
	scenario Scenario
	plan     Plan

	deployments []Deployment
	deployed    atomic.Int64         // their number, for other goroutines
	notices     map[string]time.Time // when each reclaimed machine was warned
	timeline    []Sample
}

func (d *day) play() {
	ctx, cancel := context.WithCancel(context.Background())
	var actors sync.WaitGroup
	actors.Go(func() { d.sample(ctx) })
	actors.Go(func() { d.release(ctx) })
	if d.scenario.SpotEvery > 0 {
		actors.Go(func() { d.reclaim(ctx) })
	}
	for _, job := range d.plan.Jobs {
		time.Sleep(job.At - d.now())
		d.send(job)
	}
	time.Sleep(d.scenario.Span - d.now())
	d.windDown()
	cancel()
	actors.Wait()
	d.timeline = append(d.timeline, d.census())
}

// windDown waits for an empty queue, the last deployment and a fleet at zero, for as long as there is progress.
func (d *day) windDown() {
	left, progressed := -1, time.Now()
	for time.Since(progressed) < d.scenario.Longest+d.scenario.Startup+d.scenario.Bake+d.scenario.Defer+patience {
		time.Sleep(time.Minute)
		if n := d.queue.Depth().Unsettled() + d.scenario.Deployments - int(d.deployed.Load()); n != left {
			left, progressed = n, time.Now()
		}
		if left == 0 && d.census().Workers == 0 {
			return
		}
	}
}

func (d *day) sample(ctx context.Context) {
	for ok := true; ok; ok = backoff.Sleep(ctx, time.Minute) {
		d.timeline = append(d.timeline, d.census())
	}
}

// release deploys as a pipeline does: on time, or when the last deployment has ended.
func (d *day) release(ctx context.Context) {
	for _, at := range d.plan.Deployments {
		if !backoff.Sleep(ctx, at-d.now()) {
			return
		}
		d.deployments = append(d.deployments, d.deploy(ctx))
		d.deployed.Add(1)
	}
}

// reclaim takes back one running machine at a time, busy or not.
func (d *day) reclaim(ctx context.Context) {
	random := rand.New(rand.NewPCG(d.scenario.Seed, spotStream))
	for backoff.Sleep(ctx, d.scenario.SpotEvery) && d.now() <= d.scenario.Span {
		var running []string
		for _, m := range d.fleet.live() {
			if _, warned := d.notices[m.id]; m.running && !warned {
				running = append(running, m.id)
			}
		}
		if len(running) > 0 {
			id := running[random.IntN(len(running))]
			d.notices[id] = time.Now()
			d.fleet.reclaim(id)
		}
	}
}
