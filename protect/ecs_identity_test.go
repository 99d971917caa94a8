package protect_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/host"
	"github.com/holdfast/holdfast/protect"
)

var notValid = emulator.Fault{Err: emulator.Errorf(http.StatusBadRequest, "InvalidParameterException", "TASK_NOT_VALID")}

func TestTaskNotValidIsARefusalInATaskThatHasAService(t *testing.T) {
	for name, tc := range map[string]struct {
		sparseMetadata, noDescribe, atTheStart bool
	}{
		"metadata names the service":    {noDescribe: true},
		"it does, at the first call":    {noDescribe: true, atTheStart: true},
		"an earlier call succeeded":     {sparseMetadata: true, noDescribe: true},
		"only DescribeTasks can say so": {sparseMetadata: true, atTheStart: true},
	} {
		scenario(t, name, func(t *testing.T, w *world) {
			w.cfg.BestEffort = true // which never overrides a refusal
			m, _ := w.task(ecsemu.Options{SparseMetadata: tc.sparseMetadata}, ecsemu.ServiceConfig{}, idle)
			if tc.noDescribe {
				w.Deny("ecs:DescribeTasks")
			}
			var g *protect.Guard
			if !tc.atTheStart {
				g = w.guard(m)
			}
			heal := w.Fail(notValid, ecsProtection)
			if tc.atTheStart {
				g = w.guard(m)
			}
			assert.ErrorContains(t, tryAcquire(g, time.Minute, time.Hour), "TASK_NOT_VALID")
			assert.Equal(t, protect.KindECS, g.Status().Kind)

			heal()
			defer w.acquire(g, time.Hour)()
			assert.True(t, m.protected())
		})
	}
}

// An ARN in the short form has no cluster's name before the task's id.
func TestATaskWithAShortARNIsProtectedAndYields(t *testing.T) {
	simulate(t, func(t *testing.T, w *world) {
		m, service := w.task(ecsemu.Options{}, ecsemu.ServiceConfig{NoAgent: true}, idle)
		env, shortened := host.Of(m.Config()), false
		local := env.Local
		env.Local = smithyhttp.ClientDoFunc(func(r *http.Request) (*http.Response, error) {
			reply, err := local.Do(r)
			if err != nil {
				return nil, err
			}
			body, err := io.ReadAll(reply.Body)
			before, rest, _ := strings.Cut(string(body), ":task/")
			_, after, found := strings.Cut(rest, "/"+m.ID)
			shortened, reply.Body = found, io.NopCloser(strings.NewReader(before+":task/"+m.ID+after))
			return reply, err
		})
		g, err := protect.Detect(t.Context(), env.Attach(m.Config()), w.cfg)
		require.NoError(t, err)
		defer g.Close()
		require.True(t, shortened)

		defer w.acquire(g, time.Hour)()
		assert.Equal(t, protect.Status{Kind: protect.KindECS, ID: m.ID, Protected: true}, g.Status())
		service.SetDesired(0)
		w.await(5*time.Minute, g.WaitedFor)
	})
}
