package fleettest

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// frozenSeconds is how long, in real time, the fleet may show no sign of life.
const frozenSeconds = 15

// Test runs scenario with a new fleet, on virtual time, and then stops every machine.
// It fails t for each mistake that the package's documentation lists.
//
// As with [synctest.Test], which it calls, scenario must use the t that it is
// given, and cannot call t.Run or t.Parallel.
func Test(t *testing.T, cfg Config, scenario func(t *testing.T, f *Fleet)) {
	t.Helper()
	cfg, err := cfg.withDefaults()
	if err != nil {
		t.Fatal("fleettest:", err)
	}
	f := &Fleet{cfg: cfg}
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer allowLeftovers()
		synctest.Test(t, func(t *testing.T) {
			f.open(t)
			defer f.close()
			scenario(t, f)
		})
	}()
	if !f.runsUntil(done) {
		f.fail(clockFrozen, "virtual time has stood still for %d s, so %s cannot return: it, or the scenario, waits on something real, such as a socket or a mutex, or loops without sleeping",
			frozenSeconds, f.serviceName())
	}
	for _, m := range f.mistakes() {
		t.Errorf("fleettest: %s", m.text)
	}
}

// allowLeftovers recovers from synctest's panic over goroutines that outlive the
// test. A real process would exit under them, and a service that never returns is reported by name.
func allowLeftovers() {
	if p := recover(); p != nil && !strings.HasPrefix(fmt.Sprint(p), "deadlock: main bubble goroutine has exited") {
		panic(p)
	}
}

// runsUntil waits for done from outside the bubble. It returns false if the fleet freezes first.
// It counts ticks and not time, so that a stop in a debugger is not taken for a freeze.
func (f *Fleet) runsUntil(done <-chan struct{}) bool {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for still := 0; still < frozenSeconds; still++ {
		select {
		case <-done:
			return true
		case <-ticker.C:
		}
		if f.alive.Swap(false) {
			still = -1
		}
	}
	return false
}
