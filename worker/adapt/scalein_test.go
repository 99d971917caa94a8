package adapt_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-lambda-go/events"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/ecsemu"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/adapt"
	"github.com/holdfast/holdfast/worker/adapt/fromlambda"
)

// studio is an application that knows nothing of Holdfast. A body says how long its render takes.
type studio struct{ started, finished atomic.Int32 }

func (s *studio) render(ctx context.Context, job string) error {
	length, err := time.ParseDuration(job)
	if err != nil {
		return err
	}
	s.started.Add(1)
	select {
	case <-time.After(length):
		s.finished.Add(1)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *studio) lambda(ctx context.Context, e events.SQSEvent) (response events.SQSEventResponse, _ error) {
	for _, r := range e.Records {
		if s.render(ctx, r.Body) != nil {
			response.BatchItemFailures = append(response.BatchItemFailures, events.SQSBatchItemFailure{ItemIdentifier: r.MessageId})
		}
	}
	return response, nil
}

func (s *studio) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	job, _ := io.ReadAll(r.Body)
	if err := s.render(r.Context(), string(job)); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

// scaleIn takes a service to zero one minute into a 30-minute job, and returns the job's fate an hour later.
func scaleIn(t *testing.T, h worker.Handler, protected bool) sqsemu.Fate {
	cloud := emulator.New()
	defer cloud.Close()
	queue := sqsemu.New(cloud).Create("renders", sqsemu.QueueConfig{MaxReceives: 5})
	id := queue.Send("30m")
	log := slog.New(slog.DiscardHandler)
	service := ecsemu.New(cloud, ecsemu.Options{}).CreateService(ecsemu.ServiceConfig{Desired: 1}, func(ctx context.Context, p *emulator.Process) error {
		cfg := worker.Config{Queue: "renders", Logger: log}
		if protected {
			guard, err := protect.Detect(ctx, p.Config(), protect.Config{Logger: log})
			if err != nil {
				return err
			}
			defer guard.Close()
			cfg.Protector = guard
		}
		w, err := worker.New(sqs.NewFromConfig(p.Config()), h, cfg)
		if err != nil {
			return err
		}
		return w.Run(ctx)
	})
	time.Sleep(time.Minute)
	service.SetDesired(0)
	time.Sleep(time.Hour)
	assert.Zero(t, service.Running())
	return queue.Fate(id)
}

func TestUnchangedHandlersSurviveAScaleIn(t *testing.T) {
	for name, adapter := range map[string]func(*studio) (worker.Handler, error){
		"Lambda": func(s *studio) (worker.Handler, error) {
			return fromlambda.BatchHandler(s.lambda, fromlambda.Config{}), nil
		},
		"http.Handler": func(s *studio) (worker.Handler, error) { return adapt.HTTP(s, "/", adapt.HTTPConfig{}) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var app studio
				h, err := adapter(&app)
				require.NoError(t, err)

				fate := scaleIn(t, h, true)
				assert.Equal(t, sqsemu.Deleted, fate.State)
				assert.Len(t, fate.Receives, 1)
				assert.EqualValues(t, 1, app.finished.Load())

				fate = scaleIn(t, h, false)
				assert.Equal(t, sqsemu.Visible, fate.State, "without protection the same job is cut short, and handed back")
				assert.EqualValues(t, 2, app.started.Load())
				assert.EqualValues(t, 1, app.finished.Load())
			})
		})
	}
}
