package main

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/fleettest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// deploy starts the workers, and returns a way to call the API and the count of pages rendered.
func deploy(t *testing.T, f *fleettest.Fleet) (call func(method, id string) string, pages *atomic.Int64) {
	pages = new(atomic.Int64)
	render = func(ctx context.Context, m *worker.Message, _ int) error {
		err := f.Work(ctx, m, 3*time.Second)
		if err == nil {
			pages.Add(1)
		}
		return err
	}
	f.Deploy(func(ctx context.Context, cfg aws.Config) error {
		s, err := newService(cfg)
		if err != nil {
			return err
		}
		return s.work(ctx)
	})
	api, err := newService(f.AWSConfig())
	require.NoError(t, err)
	return func(method, id string) string {
		w := httptest.NewRecorder()
		api.routes().ServeHTTP(w, httptest.NewRequest(method, "/reports/"+id, nil))
		return fmt.Sprint(w.Code, " ", strings.TrimSpace(w.Body.String()))
	}, pages
}

var fleet = fleettest.Config{Queues: []string{"reports"}}

func TestAReportThatIsSentTwiceIsBuiltOnceThroughACrash(t *testing.T) {
	fleettest.Test(t, fleet, func(t *testing.T, f *fleettest.Fleet) {
		call, pages := deploy(t, f)
		assert.Equal(t, `200 {"note":"","state":"unknown"}`, call("GET", "7"))
		assert.Equal(t, `200 "sent"`, call("PUT", "7"))
		assert.Equal(t, `200 "sent"`, call("PUT", "7"))
		time.Sleep(107 * time.Second)
		assert.Equal(t, `200 {"note":"page 33 of 100","state":"running"}`, call("GET", "7"))

		f.Crash()
		assert.Empty(t, f.Wait().DeadLettered)
		assert.Equal(t, `200 {"note":"page 100 of 100","state":"done"}`, call("GET", "7"))
		assert.EqualValues(t, 102, pages.Load())
		assert.Equal(t, "409 already done", call("DELETE", "7"))
	})
}

func TestAReportIsCancelledHalfWay(t *testing.T) {
	fleettest.Test(t, fleet, func(t *testing.T, f *fleettest.Fleet) {
		call, _ := deploy(t, f)
		call("PUT", "7")
		time.Sleep(155 * time.Second)
		assert.Equal(t, `200 "cancelled"`, call("DELETE", "7"))
		assert.Empty(t, f.Wait().DeadLettered)
		assert.Equal(t, `200 {"note":"page 53 of 100","state":"cancelled"}`, call("GET", "7"))
	})
}

func TestTheManualShowsThisService(t *testing.T) {
	source, err := os.ReadFile("service.go")
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/tracking.md")
	require.NoError(t, err)
	_, code, _ := strings.Cut(string(source), "\n)\n\n")
	assert.Contains(t, string(page), code)
}
