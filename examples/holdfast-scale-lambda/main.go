// Holdfast-scale-lambda is the direct scaler as an AWS Lambda function. Invoke it
// once a minute, with a timeout of 150 s. Build it for the provided.al2023 runtime:
//
//	GOOS=linux GOARCH=amd64 CGO_ENABLED=0 go build -tags lambda.norpc -o bootstrap ./examples/holdfast-scale-lambda
//
// Each flag of "holdfast-scale run" that takes a value is a variable here:
// HOLDFAST_QUEUE, HOLDFAST_SCALE_IN_DELAY and so on. docs/scaling.md explains them.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/holdfast/holdfast/internal/scaleflags"
	"github.com/holdfast/holdfast/internal/setting"
	"github.com/holdfast/holdfast/worker/scaling"
)

const prefix = "HOLDFAST_"

func main() {
	version := flag.Bool("version", false, "print the version; the settings are "+prefix+" variables")
	if flag.Parse(); *version {
		fmt.Println("holdfast-scale-lambda", setting.Version())
		return
	}
	log := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: setting.DurationsAsText}))
	if err := serve(log); err != nil {
		// Lambda counts this as an error of every invocation, so the failure alarm sees it.
		log.Error("the scaler cannot start", "error", err)
		os.Exit(1)
	}
}

func serve(log *slog.Logger) error {
	awsCfg, err := config.LoadDefaultConfig(context.Background())
	if err != nil {
		return err
	}
	scaler, err := newScaler(awsCfg, os.Environ(), log)
	if err != nil {
		return inVariables(err)
	}
	lambda.Start(func(ctx context.Context) (scaling.Decision, error) {
		d, err := scaler.Step(ctx)
		return d, inVariables(err)
	})
	return nil
}

// newScaler reads its settings from environ. An empty variable counts as unset.
func newScaler(awsCfg aws.Config, environ []string, log *slog.Logger) (*scaling.Scaler, error) {
	f := scaleflags.New("lambda")
	f.AddBounds()
	f.AddPace()
	var flags, variables []string
	f.VisitAll(func(each *flag.Flag) {
		flags, variables = append(flags, each.Name), append(variables, variable(each.Name))
	})

	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		switch at := slices.Index(variables, name); {
		case !strings.HasPrefix(strings.ToUpper(name), prefix) || setting.Clean(value) == "":
		case at < 0:
			log.Warn("this variable is not a setting of the scaler, and is ignored", "variable", name, "nearest", setting.Nearest(name, variables))
		default:
			if err := f.Set(flags[at], value); err != nil {
				return nil, fmt.Errorf("%s is %.200q: %w", name, value, err)
			}
		}
	}
	f.Config.Logger = log
	return scaling.NewScaler(awsCfg, f.Config)
}

func variable(flag string) string {
	return prefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// inVariables has an error about a setting name its variable.
func inVariables(err error) error {
	if bad, ok := errors.AsType[*scaling.ConfigError](err); ok {
		return errors.New(scaleflags.Explain(bad, variable))
	}
	return err
}
