// Command tracked is a whole service of long jobs, to copy: an HTTP API that sends, reports and
// cancels them, and the worker that runs them. It needs the queue "reports" and the DynamoDB
// table "holdfast-jobs". The API checks nobody's identity, so it listens only on loopback.
package main

import (
	"context"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/holdfast/holdfast/worker"
)

// render is your own work on one page. It is a variable so that a test can replace it.
var render = func(ctx context.Context, _ *worker.Message, _ int) error {
	select {
	case <-time.After(18 * time.Second):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	awsCfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return err
	}
	s, err := newService(awsCfg)
	if err != nil {
		return err
	}
	api := &http.Server{Addr: "127.0.0.1:8080", Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second}
	go func() { log.Fatal(api.ListenAndServe()) }()
	return s.work(ctx)
}
