package lifecycle_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/asgemu"
	"github.com/holdfast/holdfast/lifecycle"
)

// web makes an http.Server a Service. A server cannot serve again after Shutdown,
// so for a warm pool with reuse, make a new one for each Run.
type web struct {
	server   *http.Server
	listener net.Listener
}

func (w web) Run(ctx context.Context) error {
	context.AfterFunc(ctx, func() { w.server.Close() })
	if err := w.server.Serve(w.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (w web) Drain(ctx context.Context) error { return w.server.Shutdown(ctx) }

// The instance is terminated in the middle of a request, which still gets its reply.
func ExampleRun_httpServer() {
	onInstance(func(ctx context.Context, awsCfg aws.Config, terminate func()) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			log.Fatal(err)
		}
		draining := make(chan struct{})
		server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			terminate()
			<-draining
			fmt.Fprint(w, "finished during the drain")
		})}
		server.RegisterOnShutdown(func() { close(draining) })
		reply := get("http://" + listener.Addr().String())

		cfg := lifecycle.Config{PollInterval: 10 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)}
		err = lifecycle.Run(ctx, awsCfg, cfg, web{server, listener})
		fmt.Println("reply:", <-reply)
		fmt.Println("Run:", err)
	})
	// Output:
	// reply: finished during the drain
	// Run: <nil>
	// hook holdfast-launch: CONTINUE
	// hook holdfast: CONTINUE
}

// An instance that cannot get ready never goes into service.
func ExampleConfig_warmup() {
	onInstance(func(ctx context.Context, awsCfg aws.Config, _ func()) {
		fmt.Println(lifecycle.Run(ctx, awsCfg, lifecycle.Config{
			Warmup:       func(context.Context, string) error { return errors.New("the model is missing") },
			PollInterval: 10 * time.Millisecond,
			Logger:       slog.New(slog.DiscardHandler),
		}))
	})
	// Output:
	// lifecycle: the warm-up for InService: the model is missing
	// hook holdfast-launch: ABANDON
}

// onInstance runs main on an emulated instance with both hooks, and prints how they were answered.
func onInstance(main func(ctx context.Context, awsCfg aws.Config, terminate func())) {
	cloud := emulator.New()
	defer cloud.Close()
	service, done := asgemu.New(cloud, asgemu.Config{}), make(chan struct{})
	group := service.Create("web", asgemu.GroupConfig{
		Desired: 1, Step: time.Millisecond, Tick: time.Hour, MachineConfig: asgemu.MachineConfig{Restart: -1},
		Hooks: []asgemu.Hook{{Name: "holdfast-launch", Launch: true}, {Name: "holdfast"}},
		Program: func(ctx context.Context, p *emulator.Process) error {
			defer close(done)
			main(context.WithoutCancel(ctx), p.Config(), service.Instance(p.ID).Terminate)
			return nil
		},
	})
	<-done
	for _, action := range group.Actions() {
		if action.Result != "" {
			fmt.Printf("hook %s: %s\n", action.Hook, action.Result)
		}
	}
}

func get(url string) <-chan string {
	reply := make(chan string, 1)
	go func() {
		r, err := http.Get(url)
		if err != nil {
			log.Fatal(err)
		}
		defer r.Body.Close()
		body, _ := io.ReadAll(r.Body)
		reply <- string(body)
	}()
	return reply
}
