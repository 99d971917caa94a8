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
	"log/slog"
	"os"

	"github.com/aws/aws-lambda-go/lambda"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/urfave/cli/v3"

	"github.com/holdfast/holdfast/internal/flags"
	"github.com/holdfast/holdfast/internal/flags/scaleflags"
	"github.com/holdfast/holdfast/worker/scaling"
)

func main() {
	log := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{ReplaceAttr: flags.DurationsAsText}))
	if err := serve(context.Background(), log); err != nil {
		// Lambda counts this as an error of every invocation, so the failure alarm sees it.
		log.Error("the scaler cannot start", "error", err)
		os.Exit(flags.ExitFailed)
	}
}

func serve(ctx context.Context, log *slog.Logger) error {
	awsCfg, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return err
	}
	scaler, err := newScaler(ctx, awsCfg, os.Args[1:], os.Environ(), log)
	if scaler == nil {
		return err
	}
	lambda.Start(func(ctx context.Context) (scaling.Decision, error) {
		d, err := scaler.Step(ctx)
		return d, scaleflags.Explain(err, flags.Variable)
	})
	return nil
}

// newScaler reads its settings from environ. It returns neither a scaler nor an error if args ask for the help or the version.
func newScaler(ctx context.Context, awsCfg aws.Config, args, environ []string, log *slog.Logger) (scaler *scaling.Scaler, err error) {
	c := scaling.Config{Logger: log}
	cmd := &cli.Command{
		Name: "holdfast-scale-lambda", Usage: "the direct scaler as an AWS Lambda function", Flags: scaleflags.Scaler(&c),
		Action: func(context.Context, *cli.Command) (err error) {
			scaler, err = scaling.NewScaler(awsCfg, c)
			return scaleflags.Explain(err, flags.Variable)
		},
	}
	for _, v := range flags.UseVariables(cmd, environ) {
		log.Warn("this variable is not a setting of the scaler, and is ignored", "variable", v.Name, "nearest", v.Nearest)
	}
	err = flags.Run(ctx, cmd, args)
	return scaler, err
}
