package scaling

import (
	"cmp"
	"errors"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sqs"

	"github.com/holdfast/holdfast/internal/fleet"
	"github.com/holdfast/holdfast/internal/queueinfo"
)

func parseFleet(service, group string) (ref fleet.Ref, err error) {
	service, group = strings.TrimSpace(service), strings.TrimSpace(group)
	switch {
	case service == "" && group == "":
		return fleet.Ref{}, badField("ECS", "or ASG is required: name the ECS service or the Auto Scaling group")
	case service != "" && group != "":
		return fleet.Ref{}, badField("ECS", "and ASG are both set: a fleet is one or the other")
	case service != "":
		if ref, err = fleet.ParseService(service); err != nil {
			err = badField("ECS", "%v", err)
		}
	default:
		if ref, err = fleet.ParseGroup(group); err != nil {
			err = badField("ASG", "%v", err)
		}
	}
	return ref, err
}

// locate returns awsCfg for the fleet's Region, which is also where a queue that
// was given by name is looked for.
func (s settings) locate(awsCfg aws.Config) (aws.Config, error) {
	awsCfg.Region = cmp.Or(s.fleet.Region, awsCfg.Region)
	for _, q := range s.queues {
		awsCfg.Region = cmp.Or(awsCfg.Region, q.Region)
	}
	if awsCfg.Region == "" {
		return awsCfg, errors.New("scaling: no Region is set: set AWS_REGION, or give the fleet's ARN")
	}
	return awsCfg, nil
}

// openQueues returns a reader for each of s.queues.
func (s settings) openQueues(awsCfg aws.Config) []*queueinfo.Queue {
	client := sqs.NewFromConfig(awsCfg)
	queues := make([]*queueinfo.Queue, len(s.queues))
	for i, q := range s.queues {
		queues[i] = queueinfo.New(client, q.Ref)
	}
	return queues
}
