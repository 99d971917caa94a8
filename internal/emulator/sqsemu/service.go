// Package sqsemu emulates SQS: standard and FIFO queues, long polls, visibility
// and its 12-hour cap, batches, redrive, retention and the limits on a send. It
// records each message's [Fate].
//
// It does not cap the number in flight, or replay a receive by its attempt id.
package sqsemu

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"path"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

// ErrNoQueue is SQS's reply about a queue that does not exist.
var ErrNoQueue = &emulator.Error{
	Status: http.StatusBadRequest, Code: "AWS.SimpleQueueService.NonExistentQueue", Type: "QueueDoesNotExist",
	Message: "The specified queue does not exist.",
}

// Service is SQS in one account.
type Service struct {
	cloud *emulator.Cloud

	mu     sync.Mutex
	queues map[string]*Queue
}

// New mounts SQS on cloud.
func New(cloud *emulator.Cloud) *Service {
	s := &Service{cloud: cloud, queues: map[string]*Queue{}}
	api := cloud.MountJSON("sqs", "AmazonSQS", "1.0")
	emulator.Handle(api, "CreateQueue", s.createQueue)
	emulator.Handle(api, "GetQueueUrl", s.getQueueURL)
	emulator.Handle(api, "GetQueueAttributes", s.getQueueAttributes)
	emulator.Handle(api, "ListDeadLetterSourceQueues", s.listSources)
	emulator.Handle(api, "SendMessage", s.sendMessage)
	emulator.Handle(api, "SendMessageBatch", s.sendMessageBatch)
	emulator.Handle(api, "ReceiveMessage", s.receiveOnWire)
	emulator.Handle(api, "DeleteMessage", s.deleteMessage)
	emulator.Handle(api, "DeleteMessageBatch", s.deleteMessageBatch)
	emulator.Handle(api, "ChangeMessageVisibility", s.changeVisibility)
	emulator.Handle(api, "ChangeMessageVisibilityBatch", s.changeVisibilityBatch)
	return s
}

// Create makes a queue. It is a FIFO queue if its name ends in ".fifo".
func (s *Service) Create(name string, cfg QueueConfig) *Queue {
	cfg.Visibility, cfg.MaxSize = cmp.Or(cfg.Visibility, 30*time.Second), cmp.Or(cfg.MaxSize, MaxBody)
	q := &Queue{
		Name: name, URL: s.cloud.URL() + "/" + emulator.Account + "/" + name,
		ARN: "arn:aws:sqs:" + emulator.Region + ":" + emulator.Account + ":" + name,
		cfg: cfg, fifo: strings.HasSuffix(name, ".fifo"), active: time.Now(),
		byID: map[string]*message{}, byDeduplicationID: map[string]*message{},
	}
	if q.fifo {
		q.backlog = &orderedBacklog{groups: map[string]*group{}}
	} else {
		q.backlog = &looseBacklog{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queues[name] = q
	return q
}

// Queue returns the queue of that name, or nil.
func (s *Service) Queue(name string) *Queue {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queues[name]
}

// find returns the queue that a call names, which the call keeps awake.
func (s *Service) find(nameOrURL *string) (*Queue, error) {
	q := s.Queue(path.Base(aws.ToString(nameOrURL)))
	if q == nil {
		return nil, ErrNoQueue
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.active = time.Now()
	return q, nil
}

type redrivePolicy struct {
	Target          string      `json:"deadLetterTargetArn"`
	MaxReceiveCount json.Number `json:"maxReceiveCount"`
}

func (s *Service) createQueue(_ context.Context, in *sqs.CreateQueueInput) (*sqs.CreateQueueOutput, error) {
	if q := s.Queue(aws.ToString(in.QueueName)); q != nil {
		return &sqs.CreateQueueOutput{QueueUrl: &q.URL}, nil
	}
	number := func(name string) int32 {
		n, _ := strconv.ParseInt(in.Attributes[name], 10, 32) // absent means the default
		return int32(n)
	}
	cfg := QueueConfig{
		Visibility: seconds(number("VisibilityTimeout")), Wait: seconds(number("ReceiveMessageWaitTimeSeconds")),
		Delay: seconds(number("DelaySeconds")), Retention: seconds(number("MessageRetentionPeriod")),
		MaxSize: int(number("MaximumMessageSize")), ContentBasedDeduplication: in.Attributes["ContentBasedDeduplication"] == "true",
	}
	if text, ok := in.Attributes["RedrivePolicy"]; ok {
		var policy redrivePolicy
		if err := json.Unmarshal([]byte(text), &policy); err != nil {
			return nil, invalid("Invalid value for the parameter RedrivePolicy: %v", err)
		}
		cfg.MaxReceives, _ = strconv.Atoi(policy.MaxReceiveCount.String())
		cfg.DeadLetters = s.Queue(policy.Target[strings.LastIndex(policy.Target, ":")+1:])
	}
	return &sqs.CreateQueueOutput{QueueUrl: &s.Create(aws.ToString(in.QueueName), cfg).URL}, nil
}

func (s *Service) getQueueURL(_ context.Context, in *sqs.GetQueueUrlInput) (*sqs.GetQueueUrlOutput, error) {
	q, err := s.find(in.QueueName)
	if err != nil || cmp.Or(aws.ToString(in.QueueOwnerAWSAccountId), emulator.Account) != emulator.Account {
		return nil, ErrNoQueue
	}
	return &sqs.GetQueueUrlOutput{QueueUrl: &q.URL}, nil
}

func (s *Service) getQueueAttributes(_ context.Context, in *sqs.GetQueueAttributesInput) (*sqs.GetQueueAttributesOutput, error) {
	q, err := s.find(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	depth := q.Depth()
	q.mu.Lock()
	defer q.mu.Unlock()
	all := map[string]string{
		"QueueArn":                              q.ARN,
		"VisibilityTimeout":                     inSeconds(q.cfg.Visibility),
		"ReceiveMessageWaitTimeSeconds":         inSeconds(q.cfg.Wait),
		"DelaySeconds":                          inSeconds(q.cfg.Delay),
		"MessageRetentionPeriod":                inSeconds(cmp.Or(q.cfg.Retention, defaultRetention)),
		"MaximumMessageSize":                    strconv.Itoa(q.cfg.MaxSize),
		"ApproximateNumberOfMessages":           strconv.Itoa(depth.Visible),
		"ApproximateNumberOfMessagesNotVisible": strconv.Itoa(depth.InFlight),
		"ApproximateNumberOfMessagesDelayed":    strconv.Itoa(depth.Delayed),
	}
	if q.fifo {
		all["FifoQueue"], all["ContentBasedDeduplication"] = "true", strconv.FormatBool(q.cfg.ContentBasedDeduplication)
	}
	if q.cfg.MaxReceives > 0 {
		policy := redrivePolicy{q.ARN + "-dead", json.Number(strconv.Itoa(q.cfg.MaxReceives))}
		if q.cfg.DeadLetters != nil {
			policy.Target = q.cfg.DeadLetters.ARN
		}
		text, _ := json.Marshal(policy) // a string and a number cannot fail
		all["RedrivePolicy"] = string(text)
	}
	for _, name := range in.AttributeNames {
		if name == types.QueueAttributeNameFifoQueue && !q.fifo {
			return nil, emulator.Errorf(http.StatusBadRequest, "InvalidAttributeName", "Unknown Attribute FifoQueue.")
		}
	}
	return &sqs.GetQueueAttributesOutput{Attributes: pick(all, in.AttributeNames)}, nil
}

// pick keeps the attributes that were asked for, by name, "All" or "prefix.*".
func pick[Name ~string, Value any](all map[string]Value, names []Name) map[string]Value {
	var picked map[string]Value
	for key, value := range all {
		for _, name := range names {
			prefix, wild := strings.CutSuffix(string(name), ".*")
			if name == "All" || string(name) == key || wild && strings.HasPrefix(key, prefix) {
				if picked == nil {
					picked = make(map[string]Value, len(all))
				}
				picked[key] = value
			}
		}
	}
	return picked
}

func invalid(format string, args ...any) *emulator.Error {
	err := emulator.Errorf(http.StatusBadRequest, "InvalidParameterValue", format, args...)
	err.Type = "InvalidParameterValueException"
	return err
}

func inSeconds(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }
