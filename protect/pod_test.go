package protect_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/protect"
)

func TestAnIdlePodMakesNoCallsAndABusySpellTwo(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		g := k.detect("a")
		assert.Equal(t, protect.Status{Kind: protect.KindPod, ID: "a"}, g.Status())
		started := k.callCount()
		pass(24 * time.Hour)
		assert.Equal(t, started, k.callCount())

		for range 100 {
			release := k.acquire(g, time.Hour)
			assert.True(t, k.marked("a"))
			release()
		}
		assert.Equal(t, 30*time.Second, k.await(time.Minute, func() bool { return !k.marked("a") }))
		assert.Equal(t, started+2, k.callCount())
		assert.Empty(t, k.logged())
		assert.Empty(t, k.Calls(), "to AWS")
	})
}

func TestAPodClearsItsMarkAtItsStartAndItsEnd(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		k.pods["a"].Metadata.Labels[busyLabel], k.costs["a"] = "true", "1000"
		g := k.detect("a")
		assert.False(t, k.marked("a"))
		k.acquire(g, time.Hour)
		require.NoError(t, g.Close())
		assert.False(t, k.marked("a"))
	})
}

func TestAMarkThatSomethingElseRemovedComesBack(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		defer k.acquire(k.detect("a"), time.Hour)()
		k.change(func() { k.pods["a"].Metadata.Labels[busyLabel], k.costs["a"] = "", "" })
		k.await(10*time.Minute, func() bool { return k.marked("a") })
		assert.Contains(t, k.logged(), "something else cleared")
	})
}

func TestAPodTakesNoWorkUntilItIsRunningOrOnceItIsTerminating(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		k.pods["a"].Status.Phase, k.pods["a"].Status.Conditions = "Pending", nil
		g := k.detect("a")
		assert.Error(t, within(time.Minute, g.Ready))
		k.change(func() { k.pods["a"].Status.Phase = "Running" })
		assert.NoError(t, within(time.Minute, g.Ready), "though it is not Ready")

		k.change(func() { k.pods["a"].Metadata.DeletionTimestamp = "2000-01-01T00:00:00Z" })
		assert.ErrorContains(t, tryAcquire(g, time.Minute, time.Hour), "terminating")
		assert.NoError(t, g.Failing())
		assert.NoError(t, g.Close())
	})
}

func TestAPodUsesTheTokenThatTheKubeletLastWrote(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		g := k.detect("a")
		k.change(func() { k.accounts["a"]["token"].Data = []byte(tokenOf("a", "second") + "\n") })
		assert.NoError(t, tryAcquire(g, time.Second, time.Hour))
	})
}

func TestAPodWithoutTheManifestRunsUnprotectedAndLeavesItsNodeAlone(t *testing.T) {
	for name, spoil := range map[string]func(*apiServer){
		"no token":          func(k *apiServer) { delete(k.accounts["a"], "token") },
		"a token of no pod": func(k *apiServer) { k.accounts["a"]["token"].Data = []byte(tokenOf("", "legacy")) },
		"no JWT":            func(k *apiServer) { k.accounts["a"]["token"].Data = []byte("secret") },
		"no certificate":    func(k *apiServer) { k.accounts["a"]["ca.crt"].Data = nil },
		"no role":           func(k *apiServer) { k.fail("", http.StatusForbidden) },
	} {
		t.Run(name, func(t *testing.T) {
			inPod(t, func(t *testing.T, k *apiServer) {
				spoil(k)
				node, _, _ := k.instance(asgemu.GroupConfig{}, idle)
				awsCfg := k.configOf("a", node.Config())
				g, err := protect.Detect(t.Context(), awsCfg, k.cfg)
				require.NoError(t, err)
				k.acquire(g, time.Hour)
				pass(time.Hour)
				assert.Equal(t, protect.KindNone, g.Status().Kind)
				assert.NoError(t, g.Close())
				assert.Equal(t, 1, strings.Count(k.logged(), "\n"))
				assert.Regexp(t, "running without scale-in protection.*holdfast.yaml.*holdfast-worker", k.logged())
				assert.NotContains(t, k.logged(), "secret")
				assert.Empty(t, k.Calls(), "to AWS or instance metadata")

				_, err = protect.Pod(t.Context(), awsCfg, k.cfg)
				assert.ErrorContains(t, err, "holdfast.yaml")
			})
		})
	}
}

func TestUntilTheAPIServerFirstAnswersJobsRunUnprotected(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		heal := k.fail("", silence)
		g := k.detect("a")
		require.NoError(t, within(time.Second, g.Ready))
		release := k.acquire(g, time.Hour)
		pass(10 * time.Minute)
		assert.Error(t, g.Unprotected())
		assert.NoError(t, g.Failing())

		heal()
		k.await(2*time.Minute, func() bool { return k.marked("a") })
		assert.NoError(t, g.Unprotected())
		release()
		pass(time.Minute)

		k.fail("", silence)
		assert.Error(t, tryAcquire(g, 10*time.Minute, time.Hour), "from then on a fault holds up new jobs")
	})
}

func TestAPodThatIsNeverAnsweredStopsAtOnce(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		k.fail("", silence)
		g := k.detect("a")
		k.acquire(g, time.Hour)
		pass(3 * time.Second) // into a retry
		began := time.Now()
		assert.NoError(t, g.Close())
		assert.Zero(t, time.Since(began))
	})
}

func TestPodItselfStartsNoJobWithoutAnAnswer(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		k.fail("", silence)
		assert.Error(t, tryAcquire(k.start(protect.Pod, "a"), 10*time.Minute, time.Hour))
	})
}

func TestADenialTurnsTheGuardOffOnlyIfItIsTheFirstAnswer(t *testing.T) {
	t.Run("first", func(t *testing.T) {
		inPod(t, func(t *testing.T, k *apiServer) {
			k.fail("", http.StatusServiceUnavailable)
			g := k.detect("a")
			k.fail("", http.StatusForbidden)
			k.await(time.Minute, func() bool { return g.Status().Kind == protect.KindNone })
			assert.Contains(t, k.logged(), "holdfast.yaml")
		})
	})
	t.Run("later", func(t *testing.T) {
		inPod(t, func(t *testing.T, k *apiServer) {
			g := k.detect("a")
			heal := k.fail("PATCH pods/a", http.StatusForbidden)
			assert.ErrorContains(t, tryAcquire(g, time.Minute, time.Hour), "holdfast.yaml")
			heal()
			defer k.acquire(g, time.Hour)()
			assert.True(t, k.marked("a"))
		})
	})
}

func TestAPodWarnsIfNothingEnforcesItsMark(t *testing.T) {
	inPod(t, func(t *testing.T, k *apiServer) {
		k.noPolicy = true
		k.detect("a")
		assert.Contains(t, k.logged(), "no admission policy")
		assert.False(t, k.marked("a"), "the probe changes nothing")
	})
}
