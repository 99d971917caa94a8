package main

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// clientTimeout keeps a client that says nothing from holding its connection.
const clientTimeout = 10 * time.Second

// serveHTTP answers on l until stop is called.
func serveHTTP(l net.Listener, h http.Handler) (stop func()) {
	server := &http.Server{Handler: h, ReadTimeout: clientTimeout, WriteTimeout: clientTimeout}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("an HTTP endpoint has failed", "address", l.Addr().String(), "error", err)
		}
	})
	return func() {
		_ = server.Close() // which can fail only to close l
		serving.Wait()
	}
}

// healthRoutes keeps liveness apart from health: a restart cures no outage of
// SQS, and kills the jobs that were riding it out.
func healthRoutes(m monitor, metrics http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		report, status := m.health(), http.StatusOK
		if !report.Healthy {
			status = http.StatusServiceUnavailable
		}
		writeJSON(w, status, report)
	})
	mux.HandleFunc("GET /status", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, m.status()) })
	mux.Handle("GET /metrics", metrics)
	mux.HandleFunc("GET /", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "ask for /livez or /healthz, /status or /metrics", http.StatusNotFound)
	})
	return mux
}

func writeJSON[T healthReport | statusReport](w http.ResponseWriter, status int, report T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(report) // which fails only if the client has left
}
