package main

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/holdfast/holdfast/protect"
)

// probeTimeout keeps a client that says nothing from holding its connection.
const probeTimeout = 10 * time.Second

// healthReport is the body of /healthz.
type healthReport struct {
	Healthy    bool         `json:"healthy"`
	Error      string       `json:"error,omitempty"`
	Protection protect.Kind `json:"protection"`
	Protected  bool         `json:"protected"`
	Yielding   bool         `json:"yielding"`
}

// serveHealth answers on l until stop is called.
func serveHealth(l net.Listener, health func() error, protection func() protect.Status) (stop func()) {
	server := &http.Server{Handler: healthHandler(health, protection), ReadTimeout: probeTimeout, WriteTimeout: probeTimeout}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("the health endpoint has failed", "error", err)
		}
	})
	return func() {
		_ = server.Close() // which can fail only to close l
		serving.Wait()
	}
}

// healthHandler keeps liveness apart from health: a restart cures no outage of
// SQS, and kills the jobs that were riding it out.
func healthHandler(health func() error, protection func() protect.Status) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		err, status := health(), protection()
		report := healthReport{Healthy: err == nil, Protection: status.Kind, Protected: status.Protected, Yielding: status.Yielding}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			report.Error = err.Error()
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(report) // which fails only if the client has left
	})
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "ask for /livez or /healthz", http.StatusNotFound)
	})
	return mux
}
