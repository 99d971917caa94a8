package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/emulator"
	"github.com/holdfast/holdfast/internal/emulator/sqsemu"
	"github.com/holdfast/holdfast/internal/testground/bench/job"
	"github.com/holdfast/holdfast/worker/producer"
)

// sender is one way to send n messages.
type sender struct {
	name string
	send func(ctx context.Context, client *sqs.Client, url, body string, n int) error
}

var senders = []sender{{"producer", withProducer}, {"SendMessage loop", withLoop}}

func withProducer(ctx context.Context, client *sqs.Client, url, body string, n int) error {
	p, err := producer.New(client, url)
	if err == nil {
		_, err = p.Send(ctx, slices.Repeat([]producer.Job{{Body: body}}, n)...)
	}
	return err
}

func withLoop(ctx context.Context, client *sqs.Client, url, body string, n int) error {
	for range n {
		if _, err := client.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &url, MessageBody: &body}); err != nil {
			return err
		}
	}
	return nil
}

func compareSenders(ctx context.Context, out io.Writer, s scenario, rounds int) error {
	results := map[string][]result{}
	for range rounds {
		for _, who := range senders {
			r, err := sendTrial(ctx, s, who)
			if err != nil {
				return fmt.Errorf("%s in %s: %w", who.name, s.name, err)
			}
			results[who.name] = append(results[who.name], r)
		}
	}
	for _, who := range senders {
		printRow(out, s, who.name, results[who.name])
	}
	return nil
}

// sendTrial fills a fresh queue from this process, with a stock client.
func sendTrial(ctx context.Context, s scenario, who sender) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	cloud := emulator.New()
	defer cloud.Close()
	service := sqsemu.New(cloud)
	if err := cloud.Listen(); err != nil {
		return result{}, err
	}
	cloud.Fail(emulator.Fault{Delay: cmp.Or(s.latency, 10*ms)})
	queue := service.Create("bench", sqsemu.QueueConfig{})
	cfg, err := config.LoadDefaultConfig(ctx, config.WithBaseEndpoint(cloud.URL()))
	if err != nil {
		return result{}, err
	}

	began := time.Now()
	if err := who.send(ctx, sqs.NewFromConfig(cfg), queue.URL, job.Body(0, 256), s.messages); err != nil {
		return result{}, err
	}
	took, n, calls := time.Since(began), float64(queue.Depth().Visible), cloud.Calls()
	return result{rate: n / took.Seconds(), requests: float64(calls["sqs:SendMessage"]+calls["sqs:SendMessageBatch"]) / n}, nil
}
