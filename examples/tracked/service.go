package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
	"github.com/holdfast/holdfast/worker/producer"
	"github.com/holdfast/holdfast/worker/track"
	"github.com/holdfast/holdfast/worker/track/dynamostore"
)

type service struct {
	aws     aws.Config
	jobs    *producer.Producer
	tracker *track.Tracker
}

func newService(cfg aws.Config) (*service, error) {
	jobs, err := producer.New(sqs.NewFromConfig(cfg), "reports")
	if err != nil {
		return nil, err
	}
	store := dynamostore.New(dynamodb.NewFromConfig(cfg), "holdfast-jobs")
	tracker, err := track.New(store, track.Config{Name: "reports"})
	return &service{cfg, jobs, tracker}, err
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /reports/{id}", func(w http.ResponseWriter, r *http.Request) {
		id := r.PathValue("id")
		_, err := s.jobs.Send(r.Context(), producer.Job{Key: id, Body: id})
		reply(w, "sent", err)
	})
	mux.HandleFunc("GET /reports/{id}", func(w http.ResponseWriter, r *http.Request) {
		job, err := s.tracker.Job(r.Context(), r.PathValue("id"))
		reply(w, map[string]string{"state": string(job.State), "note": job.Note}, err)
	})
	mux.HandleFunc("DELETE /reports/{id}", func(w http.ResponseWriter, r *http.Request) {
		reply(w, "cancelled", s.tracker.Cancel(r.Context(), r.PathValue("id")))
	})
	return mux
}

func reply[T any](w http.ResponseWriter, result T, err error) {
	switch {
	case errors.Is(err, track.ErrDone):
		http.Error(w, "already done", http.StatusConflict)
	case err != nil:
		log.Print(err)
		http.Error(w, "failed", http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result)
	}
}

func (s *service) work(ctx context.Context) error {
	guard, err := protect.Detect(ctx, s.aws, protect.Config{})
	if err != nil {
		return err
	}
	defer guard.Close()
	w, err := worker.New(sqs.NewFromConfig(s.aws), s.tracker.Handler(build), worker.Config{Queue: "reports", Protector: guard})
	if err != nil {
		return err
	}
	return lifecycle.Run(ctx, s.aws, lifecycle.Config{}, w)
}

func build(ctx context.Context, m *worker.Message) error {
	done, _ := strconv.Atoi(string(m.Checkpoint)) // 0 at first
	for page := done + 1; page <= 100; page++ {
		if err := render(ctx, m, page); err != nil {
			return err
		}
		worker.Note(ctx, fmt.Sprintf("page %d of 100", page))
		if err := worker.Checkpoint(ctx, []byte(strconv.Itoa(page))); err != nil {
			return err
		}
	}
	return nil
}
