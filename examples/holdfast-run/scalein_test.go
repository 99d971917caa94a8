//go:build unix

package main

import (
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/testenv"
)

// renderScript knows nothing of Holdfast.
const renderScript = `import json, os, sys, time
job = json.load(sys.stdin)
print("rendering", job["scene"], flush=True)
while not os.path.exists("gate"):
    time.sleep(0.05)
print("rendered", job["scene"])
`

// scaleIn takes a service of two tasks to zero while one runs the script, and returns once the idle one has stopped.
func scaleIn(l *lab, flags string) (_ *ecsemu.Service, id string) {
	if _, err := exec.LookPath("python3"); err != nil {
		l.t.Skip("python3 is not installed")
	}
	cluster := ecsemu.New(l.cloud, ecsemu.Options{Interval: 20 * time.Millisecond})
	l.listen().write("render.py", renderScript)
	id = l.queue.Send(`{"scene": 7}`)
	inTask := func(p *emulator.Process) []string { return cluster.Environ(p.ID) }
	service := cluster.CreateService(ecsemu.ServiceConfig{Desired: 2}, l.asMachine(inTask, "-shutdown-grace 1ms "+flags, "python3", "render.py"))
	l.awaitText(&l.stdout, "rendering 7")
	service.SetDesired(0)
	l.await("a task to stop", func() bool { return stopped(service) > 0 })
	return service, id
}

func stopped(service *ecsemu.Service) (n int) {
	for _, task := range service.Tasks() {
		if task.State == ecsemu.Stopped {
			n++
		}
	}
	return n
}

func TestPythonScriptSurvivesAScaleIn(t *testing.T) {
	l := newLab(t)
	service, id := scaleIn(l, "-linger 1ms")
	assert.Equal(t, 1, service.Running())
	l.openGate()
	l.await("the other task to stop", func() bool { return stopped(service) == 2 })

	assert.Equal(t, "rendering 7\nrendered 7\n", l.stdout.String())
	assert.Equal(t, sqsemu.Deleted, l.queue.Fate(id).State)
	assert.Len(t, l.queue.Fate(id).Receives, 1)
}

func TestWithoutProtectionTheSameScriptIsCutShort(t *testing.T) {
	testenv.Slow(t)
	l := newLab(t)
	service, id := scaleIn(l, "-protect off")
	l.await("both tasks to stop", func() bool { return stopped(service) == 2 })

	assert.NotContains(t, l.stdout.String(), "rendered")
	assert.Equal(t, 1, l.queue.Depth().Unsettled())
	assert.NotEmpty(t, l.queue.Fate(id).Changes, "it is handed back")
}

func TestInstanceWarmsUpAndDrainsUnderItsHooks(t *testing.T) {
	l := newLab(t)
	groups := asgemu.New(l.cloud, asgemu.Config{})
	l.listen().write("warm", "#!/bin/sh\necho warming for $1\n")
	id := l.queue.Send("job")
	const flags = "-warmup ./warm -termination-hook drain -poll-interval 50ms -shutdown-grace 1ms -stop-signal USR1"
	group := groups.Create("workers", asgemu.GroupConfig{
		Desired: 1, Tick: 20 * time.Millisecond, Step: time.Millisecond,
		Hooks:   []asgemu.Hook{{Name: "holdfast-launch", Launch: true}, {Name: "drain"}},
		Program: l.asMachine(l.onInstance, flags, "sh", "-c", "trap 'echo warned' USR1; "+gated),
	})
	l.awaitText(&l.stdout, "ready")
	instance := group.Instances()[0]
	assert.True(t, instance.Protected)

	group.SetDesired(0)
	groups.Instance(instance.ID).Terminate()
	l.awaitText(&l.stdout, "warned")
	l.openGate()
	l.await("the hook's answer", func() bool { return group.Actions()[1].Result != "" })

	assert.Equal(t, "warming for InService\nready\nwarned\n", l.stdout.String())
	assert.Equal(t, sqsemu.Deleted, l.queue.Fate(id).State)
	require.Len(t, group.Actions(), 2)
	for _, action := range group.Actions() {
		assert.Equal(t, asgemu.Continue, action.Result, action.Hook)
	}
}
