//go:build kubernetes && linux

package kubernetes_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/internal/testground/testenv"
	"github.com/holdfast/holdfast/lifecycle"
	"github.com/holdfast/holdfast/protect"
	"github.com/holdfast/holdfast/worker"
)

// The test's own program is also each pod's. Its first argument then says which worker to be.
const (
	guarded   = "guarded"
	unguarded = "unguarded"
)

func TestMain(m *testing.M) {
	if len(os.Args) < 2 || os.Args[1] != guarded && os.Args[1] != unguarded {
		testenv.Main(m)
	} else if err := work(os.Args[1] == guarded); err != nil {
		log.Fatal(err)
	}
}

// work is the README's program, with default settings.
func work(withGuard bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	awsCfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return err
	}
	cfg := worker.Config{Queue: "jobs"}
	if withGuard {
		guard, err := protect.Detect(ctx, awsCfg, protect.Config{})
		if err != nil {
			return err
		}
		defer guard.Close()
		cfg.Protector = guard
	}
	w, err := worker.New(sqs.NewFromConfig(awsCfg), handle, cfg)
	if err != nil {
		return err
	}
	fmt.Println("up 0")
	return lifecycle.Run(ctx, awsCfg, lifecycle.Config{}, w)
}

// handle works for as many seconds as the body says, and checkpoints each one if the
// body ends in "checkpoints". It prints each event, with the seconds done so far.
func handle(ctx context.Context, m *worker.Message) error {
	length, checkpoints := strings.CutSuffix(m.Body, " checkpoints")
	seconds, _ := strconv.Atoi(length)
	done, _ := strconv.Atoi(string(m.Checkpoint))
	fmt.Println("started", done)
	for done < seconds {
		if !backoff.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
		if done++; !checkpoints {
			continue
		}
		if err := worker.Checkpoint(ctx, []byte(strconv.Itoa(done))); err != nil {
			fmt.Println("moved", done)
			return err
		}
	}
	fmt.Println("finished", done)
	return nil
}
