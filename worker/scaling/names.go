package scaling

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
)

// maxFleetText is beyond any ARN, and keeps what an error quotes readable.
const maxFleetText = 1024

var (
	// The prefix is that of an ARN or of Application Auto Scaling's resource id.
	servicePattern = regexp.MustCompile(`^(?i:(?:arn:[a-z-]+:ecs:([a-z0-9-]+):[0-9]{12}:)?service/)?([\w-]{1,255}) */ *([\w-]{1,255})/?$`)
	// A group's name is printable ASCII without a colon.
	groupPattern = regexp.MustCompile(`^(?i:arn:[a-z-]+:autoscaling:([a-z0-9-]+):[0-9]{12}:autoScalingGroup:[^:]+:autoScalingGroupName/)?([ -9;-~]{1,255})$`)
)

// fleetRef names a service or a group. Only an ARN gives the region.
type fleetRef struct {
	cluster, service string
	group            string
	region           string
}

func parseFleet(service, group string) (fleetRef, error) {
	service, group = strings.TrimSpace(service), strings.TrimSpace(group)
	switch {
	case service == "" && group == "":
		return fleetRef{}, badField("ECS", "or ASG is required: name the ECS service or the Auto Scaling group")
	case service != "" && group != "":
		return fleetRef{}, badField("ECS", "and ASG are both set: a fleet is one or the other")
	case service != "":
		m := servicePattern.FindStringSubmatch(service)
		if m == nil {
			return fleetRef{}, badField("ECS", "%.*q is not a service: want CLUSTER/SERVICE, each of up to 255 letters, digits, hyphens and underscores, or an ARN that ends in both", maxFleetText, service)
		}
		return fleetRef{region: strings.ToLower(m[1]), cluster: m[2], service: m[3]}, nil
	}
	m := groupPattern.FindStringSubmatch(group)
	if m == nil {
		return fleetRef{}, badField("ASG", "%.*q is not a group: want its ARN, or a name of up to 255 printable ASCII characters without a colon", maxFleetText, group)
	}
	return fleetRef{region: strings.ToLower(m[1]), group: m[2]}, nil
}

// locate returns awsCfg for the fleet's Region, which is also where a queue that
// was given by name is looked for.
func (s settings) locate(awsCfg aws.Config) (aws.Config, error) {
	awsCfg.Region = cmp.Or(s.fleet.region, awsCfg.Region)
	for _, q := range s.queues {
		awsCfg.Region = cmp.Or(awsCfg.Region, q.Region)
	}
	if awsCfg.Region == "" {
		return awsCfg, errors.New("scaling: no Region is set: set AWS_REGION, or give the fleet's ARN")
	}
	return awsCfg, nil
}

// resourceID is Application Auto Scaling's name for the service.
func (r fleetRef) resourceID() string { return "service/" + r.cluster + "/" + r.service }

func (r fleetRef) String() string {
	if r.group != "" {
		return "group " + r.group
	}
	return "service " + r.cluster + "/" + r.service
}
