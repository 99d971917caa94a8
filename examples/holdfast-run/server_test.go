package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// asApplication, as the first argument, makes the test binary a web application on the address that follows.
const asApplication = "test-application"

// serveApplication runs each job as its body says, and prints its start and its end. Like many a real
// application it works on after a disconnect, and at SIGTERM it answers 200 with its jobs unfinished.
func serveApplication(address string) {
	terminated, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	var running atomic.Int32
	await := func(done func() bool) bool {
		for ; terminated.Err() == nil; time.Sleep(10 * time.Millisecond) {
			if done() {
				return true
			}
		}
		return false
	}
	server := &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			return
		}
		running.Add(1)
		defer running.Add(-1)
		body, _ := io.ReadAll(r.Body)
		job, checkpoint := string(body), r.Header.Get("X-Holdfast-Job-Url")+"/checkpoint"
		saved := call200(http.MethodGet, checkpoint, "")
		if strings.Contains(job, "checkpoints") && saved == "" {
			call200(http.MethodPost, checkpoint, "half")
		}
		fmt.Printf("started %s from %q\n", job, saved)
		began := time.Now()
		finished := await(func() bool {
			switch kind, _, _ := strings.Cut(job, " "); kind {
			case "fatal":
				if running.Load() > 1 || time.Since(began) > 200*time.Millisecond {
					os.Exit(3)
				}
			case "slow":
				return time.Since(began) > 1500*time.Millisecond
			case "gated":
				_, err := os.Stat("gate")
				return err == nil
			case "busy":
				call200(http.MethodPost, checkpoint, "")
				_, err := os.Stat("gate")
				return err == nil
			}
			return false
		})
		if finished {
			fmt.Println("finished", job)
		}
	})}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	<-terminated.Done()
	_ = server.Shutdown(context.Background())
	os.Exit(0)
}

// call200 returns the body of a 200 reply, or else "".
func call200(method, url, body string) string {
	request, _ := http.NewRequest(method, url, strings.NewReader(body))
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	text, _ := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return ""
	}
	return string(text)
}
