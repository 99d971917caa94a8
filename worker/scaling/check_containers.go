package scaling

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/holdfast/holdfast/internal/queueref"
	"github.com/holdfast/holdfast/internal/setting"
)

const (
	defaultStopTimeout = 30 * time.Second // ECS's own
	handBackTime       = 9 * time.Second  // the most that a worker takes, after the grace, to release its messages
)

// container is one of a task definition's. What its image, its secrets and its
// environment files set is out of the check's sight.
type container struct{ types.ContainerDefinition }

func (c container) name() string { return aws.ToString(c.Name) }

// variable returns the value of an environment variable, or "".
func (c container) variable(name string) (value string) {
	for _, v := range c.Environment {
		if aws.ToString(v.Name) == name {
			value = setting.Clean(aws.ToString(v.Value))
		}
	}
	return value
}

// shellWord is a word of a command line, in which quotes keep spaces.
var shellWord = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|\S)+`)

// arguments returns those of holdfast-run, without the program that it runs.
func (c container) arguments() []string {
	args := slices.Concat(c.EntryPoint, c.Command)
	if len(args) == 3 && args[1] == "-c" {
		args = shellWord.FindAllString(args[2], -1)
	}
	if at := slices.IndexFunc(args, func(arg string) bool { return strings.HasSuffix(arg, "holdfast-run") }); at >= 0 {
		args = args[at+1:]
	} else if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		return nil // some other program's. Bare flags go to the image's entry point
	}
	if end := slices.Index(args, "--"); end >= 0 {
		return args[:end]
	}
	return args
}

// values returns what one of holdfast-run's settings is set to: by each use of its flag, or else by its variable.
func (c container) values(flag string) (values []string) {
	args := c.arguments()
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		if name == "-"+flag || name == "--"+flag {
			values = append(values, setting.Clean(value))
		}
	}
	if value := c.variable("HOLDFAST_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))); len(values) == 0 && value != "" {
		return []string{value}
	}
	return values
}

// value is values for a setting that takes one, where the last wins.
func (c container) value(flag string) string {
	if values := c.values(flag); len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// isWorker reports whether the container is known to run holdfast-run.
func (c container) isWorker() bool { return c.value("queue") != "" || c.value("shutdown-grace") != "" }

// retryFor is the container's -retry-for as a [CheckConfig] has it: 0 if it is not set, and negative if it is off.
func (c container) retryFor() time.Duration {
	text := c.value("retry-for")
	if text == "" {
		return 0
	}
	if d, err := setting.Duration(text); err == nil && d > 0 {
		return d
	}
	return -1 // or a shell's variable, which is no ground for a warning either
}

func (c *checker) checkContainers(definitions []types.ContainerDefinition) {
	var containers []container
	var queues, guesses []string
	for _, d := range definitions {
		each := container{d}
		containers = append(containers, each)
		queues, guesses = append(queues, each.values("queue")...), append(guesses, each.variable("QUEUE"))
		c.checkProtection(each)
		c.opts.RetryFor = cmp.Or(c.opts.RetryFor, each.retryFor())
	}
	if len(queues) > 0 {
		c.checkWorkersQueues(LevelError, queues)
	} else {
		c.checkWorkersQueues(LevelWarning, guesses) // the user's own variable, which may mean something else
	}
	workers, known := possibleWorkers(containers)
	c.checkStopTimeout(workers, known)
	for _, each := range workers {
		c.checkHealthCheck(each)
	}
}

// possibleWorkers returns the containers that are known to be workers or, if none is, all that could be.
func possibleWorkers(containers []container) (workers []container, known bool) {
	known = slices.ContainsFunc(containers, container.isWorker)
	return slices.DeleteFunc(containers, func(in container) bool {
		if known {
			return !in.isWorker()
		}
		return in.Essential != nil && !*in.Essential
	}), known
}

// healthzPort finds a request for /healthz in a command line, and its port if it has one.
var healthzPort = regexp.MustCompile(`(:\d+)?/healthz\b`)

// checkHealthCheck is sure only if the check goes to holdfast-run's own port. Another program's /healthz may never fail.
func (c *checker) checkHealthCheck(in container) {
	if in.HealthCheck == nil {
		return
	}
	found := healthzPort.FindStringSubmatch(strings.Join(in.HealthCheck.Command, " "))
	if found == nil {
		return
	}
	level := LevelWarning
	if port := found[1]; port != "" && strings.HasSuffix(":"+in.value("health"), port) {
		level = LevelError
	}
	c.add(level, KindHealthCheck,
		fmt.Sprintf("The health check of container %q asks for /healthz. If that fails in an outage, as a worker's does, ECS kills the task and its jobs, protected or not.", in.name()),
		"Point it at /livez, or at anything else that answers while the process is up. Alert on /healthz.")
}

// grace is the worker's shutdown grace, if it runs in the container.
func (c *checker) grace(in container) time.Duration {
	if own, err := setting.Duration(in.value("shutdown-grace")); err == nil {
		return max(own, c.opts.ShutdownGrace)
	}
	return cmp.Or(c.opts.ShutdownGrace, defaultShutdownGrace)
}

func (c *checker) checkProtection(in container) {
	if !strings.EqualFold(in.value("protect"), "off") {
		return
	}
	level, grace := LevelWarning, c.grace(in)
	if c.longestJob() > grace {
		level = LevelError
	}
	c.add(level, KindProtectionOff,
		fmt.Sprintf("Container %q turns protection off, so a scale-in or a deployment kills any job that needs more than %v.", in.name(), grace),
		"Remove HOLDFAST_PROTECT=off or -protect off from the task definition.")
}

// checkWorkersQueues compares the fleet's queues with the lists that its workers are given.
func (c *checker) checkWorkersQueues(level Level, lists []string) {
	const cure = "Give the task definition and the scaling the same queues."
	list := strings.Join(lists, " ")
	listed, err := setting.Queues(list)
	if err != nil || len(listed) == 0 {
		return
	}
	var read []queueref.Ref
	for _, q := range listed {
		ref, err := queueref.Parse(q.Text)
		if err != nil {
			return // perhaps a variable that a shell fills in
		}
		read = append(read, ref)
	}
	var others []string
	for _, ref := range read {
		if !slices.ContainsFunc(c.queues, func(q queueSettings) bool { return sameQueue(q.Ref, ref, c.region) }) {
			others = append(others, cmp.Or(ref.URL, ref.Name))
		}
	}
	for _, q := range c.queues {
		if !slices.ContainsFunc(read, func(ref queueref.Ref) bool { return sameQueue(q.Ref, ref, c.region) }) {
			c.add(level, KindOtherQueue, fmt.Sprintf("The task definition gives the workers %q, and not queue %q.", strings.TrimSpace(list), q.Name), cure)
			others = nil // that says it all
		}
	}
	if len(others) > 0 {
		c.add(LevelWarning, KindOtherQueue, fmt.Sprintf("The workers also read %q. Unless the fleet scales on that too, a message there starts no worker.", others), cure)
	}
}

// checkStopTimeout is sure only if a known worker falls short, or every container that could be the worker does.
func (c *checker) checkStopTimeout(containers []container, known bool) {
	var short []string
	var grace time.Duration
	for _, in := range containers {
		if timeout := cmp.Or(duration(in.StopTimeout), defaultStopTimeout); timeout < c.grace(in)+handBackTime {
			short, grace = append(short, fmt.Sprintf("%q after %v", in.name(), timeout)), max(grace, c.grace(in))
		}
	}
	if len(short) == 0 {
		return
	}
	level := LevelWarning
	if known || len(short) == len(containers) {
		level = LevelError
	}
	c.add(level, KindStopTimeout,
		fmt.Sprintf("ECS kills container %s, before a shutdown grace of %v has ended and messages are handed back.", strings.Join(short, " and "), grace),
		fmt.Sprintf("Set the worker's stopTimeout to %v or more (Fargate allows 2m0s), or shorten the grace.", grace+handBackTime))
}
