package sqsemu

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
)

// wireSources has the one field of SQS's replies that starts in lower case.
type wireSources struct {
	URLs []string `json:"queueUrls"`
}

// listSources lists the queues whose redrive policies name a queue, as the API
// reference's ListDeadLetterSourceQueues says. It gives them all on one page.
func (s *Service) listSources(_ context.Context, in *sqs.ListDeadLetterSourceQueuesInput) (*wireSources, error) {
	dead, err := s.find(in.QueueUrl)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	urls := []string{}
	for _, q := range s.queues {
		q.mu.Lock()
		if q.cfg.MaxReceives > 0 && q.cfg.DeadLetters == dead {
			urls = append(urls, q.URL)
		}
		q.mu.Unlock()
	}
	slices.Sort(urls)
	return &wireSources{urls}, nil
}
