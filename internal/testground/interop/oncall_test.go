//go:build interop && unix

package interop_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/track"
)

// onCallLab is a moto server with a queue and its dead-letter queue, and the holdfast command.
type onCallLab struct {
	t           *testing.T
	aws         aws.Config
	program     string
	name        string // of the queue
	queue, dead probedQueue
}

// TestTheOnCallCommand builds holdfast and starts moto once, and gives each scenario queues of its own.
func TestTheOnCallCommand(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "holdfast")
	built, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../../examples/holdfast").CombinedOutput()
	require.NoError(t, err, "%s", built)
	awsCfg := moto(t)
	for name, scenario := range map[string]func(onCallLab){
		"FollowsAJobToTheEnd":        followsAJobToTheEnd,
		"LosesNothingToAKill":        losesNothingToAKill,
		"ReleasesWhenItsReaderQuits": releasesWhenItsReaderQuits,
		"ShowsFleets":                showsFleets,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			account := &probe{sqs.NewFromConfig(awsCfg), t, name}
			l := onCallLab{t: t, aws: awsCfg, program: program, name: name, dead: account.queue("-dead", nil)}
			l.queue = account.queue("", map[string]string{
				"RedrivePolicy": fmt.Sprintf(`{"deadLetterTargetArn":%q,"maxReceiveCount":"5"}`, l.dead.attribute("QueueArn")),
			})
			scenario(l)
		})
	}
}

// command returns holdfast with the words of line, for the lab's queue unless line names one.
func (l onCallLab) command(line string) *exec.Cmd {
	if !strings.Contains(line, "-queue") {
		line += " -queue " + l.name
	}
	cmd := exec.CommandContext(l.t.Context(), l.program, strings.Fields(line)...)
	cmd.Env = append(os.Environ(), "AWS_ENDPOINT_URL="+*l.aws.BaseEndpoint, "no_proxy=127.0.0.1")
	return cmd
}

// run runs a command that must succeed, and returns what it printed.
func (l onCallLab) run(line, input string) string {
	l.t.Helper()
	var stderr strings.Builder
	cmd := l.command(line)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	require.NoError(l.t, err, "%s:\n%s", line, &stderr)
	return string(out)
}

func (l onCallLab) visible(q probedQueue) int {
	n, err := strconv.Atoi(q.attribute("ApproximateNumberOfMessages"))
	require.NoError(l.t, err)
	return n
}

func (l onCallLab) waitUntil(what string, holds func() bool) {
	l.t.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(100 * time.Millisecond) {
		require.True(l.t, time.Now().Before(end), "waiting until %s", what)
	}
}

func (l onCallLab) fillDeadQueue(n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, fmt.Sprint("job ", i))
	}
	l.run("send -queue "+l.name+"-dead", strings.Join(bodies, "\n"))
	return bodies
}

func followsAJobToTheEnd(l onCallLab) {
	spec := dynamoTable(l.t, l.aws)
	state := func(key string) string { return l.run("job show -json -track "+spec+" "+key, "") }
	keys := strings.Fields(l.run("send -attribute tenant=acme", "\uFEFFbroken\r\n\r\nunwanted\r\n"))
	require.Len(l.t, keys, 2)
	assert.Regexp(l.t, l.name+` +2 +0 +0 +0\n`, l.run("status", ""))
	l.run("job cancel -track "+spec+" "+keys[1], "")

	tracker, err := track.New(openStore(l.t, spec, l.aws), track.Config{Name: l.name})
	require.NoError(l.t, err)
	runs, client := make(chan string, 10), sqs.NewFromConfig(l.aws)
	w, err := worker.New(client, tracker.Handler(func(_ context.Context, m *worker.Message) error {
		if runs <- m.Body + " for " + aws.ToString(m.Attributes["tenant"].StringValue); len(runs) == 1 {
			return worker.DeadLetter(errors.New("no such scene"))
		}
		return nil
	}), worker.Config{Queue: l.name, Sender: client, Concurrency: 1, ShutdownGrace: time.Second, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(l.t, err)
	ctx, stop := context.WithCancel(l.t.Context())
	stopped := make(chan error)
	go func() { stopped <- w.Run(ctx) }()
	defer func() {
		stop()
		assert.NoError(l.t, <-stopped)
	}()

	l.waitUntil("the job is dead-lettered", func() bool { return l.visible(l.dead) == 1 })
	assert.Regexp(l.t, `"state":"failed".*no such scene`, state(keys[0]))
	assert.Regexp(l.t, `"reason":"no such scene","body":"broken","key":"`+keys[0], l.run("dead list -json", ""))
	assert.Contains(l.t, l.run("status -json", ""), `"dead":1`)

	assert.Equal(l.t, "Sent 1 message back to "+l.name+".\n", l.run("dead redrive -match scene", ""))
	l.waitUntil("the job is done", func() bool { return strings.Contains(state(keys[0]), `"state":"done"`) })
	assert.Contains(l.t, state(keys[1]), `"state":"cancelled"`)
	require.Len(l.t, runs, 2)
	assert.Equal(l.t, []string{"broken for acme", "broken for acme"}, []string{<-runs, <-runs})
}

func losesNothingToAKill(l onCallLab) {
	bodies := l.fillDeadQueue(100)
	redrive := l.command("dead redrive -all -rate 4")
	require.NoError(l.t, redrive.Start())
	l.waitUntil("the redrive is in the middle of a batch", func() bool { return l.visible(l.queue) >= 13 })
	require.NoError(l.t, redrive.Process.Kill())
	require.ErrorContains(l.t, redrive.Wait(), "killed")
	moved := l.visible(l.queue)
	require.Less(l.t, moved, len(bodies))

	l.waitUntil("what it hid is visible again", func() bool { return l.dead.attribute("ApproximateNumberOfMessagesNotVisible") == "0" })
	l.run("dead redrive -all", "")
	assert.Zero(l.t, l.visible(l.dead))
	arrived, total := map[string]bool{}, 0
	for l.visible(l.queue) > 0 {
		for _, m := range l.queue.receive(10, 600, 1) {
			arrived[m.body] = true
			total++
		}
	}
	l.t.Logf("killed after %d of %d: %d arrived, and %d of them twice", moved, len(bodies), len(arrived), total-len(arrived))
	assert.Len(l.t, arrived, len(bodies))
	assert.LessOrEqual(l.t, total, len(bodies)+10, "only the batch under way is repeated")
}

func releasesWhenItsReaderQuits(l onCallLab) {
	l.fillDeadQueue(20)
	reader, writer, err := os.Pipe()
	require.NoError(l.t, err)
	defer writer.Close()
	require.NoError(l.t, reader.Close()) // as head does
	list := l.command("dead list")
	list.Stdout = writer
	assert.EqualError(l.t, list.Run(), "exit status 1")
	assert.Equal(l.t, 20, l.visible(l.dead))
}

func showsFleets(l onCallLab) {
	groups := autoscaling.NewFromConfig(l.aws)
	_, err := groups.CreateLaunchConfiguration(l.t.Context(), &autoscaling.CreateLaunchConfigurationInput{
		LaunchConfigurationName: new("release-1"), ImageId: new("ami-12c6146b"), InstanceType: new("t3.micro"),
	})
	require.NoError(l.t, err)
	_, err = groups.CreateAutoScalingGroup(l.t.Context(), &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: new("workers"), LaunchConfigurationName: new("release-1"), AvailabilityZones: []string{"us-east-1a"},
		MinSize: new(int32(1)), MaxSize: new(int32(1)), NewInstancesProtectedFromScaleIn: new(true),
	})
	require.NoError(l.t, err)
	out, _ := l.command("status -asg workers").Output() // which fails after that, since moto has no DescribeInstanceRefreshes
	assert.Regexp(l.t, `i-\w+ +release-1 +InService +yes\n`, string(out))

	services := ecs.NewFromConfig(l.aws)
	_, err = services.CreateCluster(l.t.Context(), &ecs.CreateClusterInput{ClusterName: new("prod")})
	require.NoError(l.t, err)
	_, err = services.CreateService(l.t.Context(), &ecs.CreateServiceInput{Cluster: new("prod"), ServiceName: new("worker"), DesiredCount: new(int32(2))})
	require.NoError(l.t, err)
	assert.Contains(l.t, l.run("status -ecs prod/worker", ""), "The service prod/worker has 0 machines, and wants 2.") // moto starts no tasks
}
