package fleet

import (
	"fmt"
	"regexp"
	"strings"
)

// maxText is beyond any ARN, and keeps what an error quotes readable.
const maxText = 1024

var (
	// The prefix is that of an ARN or of Application Auto Scaling's resource id.
	servicePattern = regexp.MustCompile(`^(?i:(?:arn:[a-z-]+:ecs:([a-z0-9-]+):[0-9]{12}:)?service/)?([\w-]{1,255}) */ *([\w-]{1,255})/?$`)
	// An older service can have an ARN that leaves out the cluster.
	shortServicePattern = regexp.MustCompile(`^(?i:arn:[a-z-]+:ecs:[a-z0-9-]+:[0-9]{12}:service/)([\w-]{1,255})/?$`)
	// A group's name is printable ASCII without a colon.
	groupPattern = regexp.MustCompile(`^(?i:arn:[a-z-]+:autoscaling:([a-z0-9-]+):[0-9]{12}:autoScalingGroup:[^:]+:autoScalingGroupName/)?([ -9;-~]{1,255})$`)
)

// Ref names a service or a group. Only an ARN gives the Region.
type Ref struct {
	Cluster, Service string
	Group            string
	Region           string
}

// ParseService reads CLUSTER/SERVICE or a service's ARN. An error completes a sentence that starts with the setting's name.
func ParseService(text string) (Ref, error) {
	text = strings.TrimSpace(text)
	if m := shortServicePattern.FindStringSubmatch(text); m != nil {
		return Ref{}, fmt.Errorf("%q is not a service in full: ECS's short ARNs leave out the cluster, so give CLUSTER/%s", text, m[1])
	}
	m := servicePattern.FindStringSubmatch(text)
	if m == nil {
		return Ref{}, fmt.Errorf("%.*q is not a service: want CLUSTER/SERVICE, each of up to 255 letters, digits, hyphens and underscores, or an ARN that ends in both", maxText, text)
	}
	return Ref{Region: strings.ToLower(m[1]), Cluster: m[2], Service: m[3]}, nil
}

// ParseGroup reads a group's name or ARN. An error completes a sentence that starts with the setting's name.
func ParseGroup(text string) (Ref, error) {
	text = strings.TrimSpace(text)
	m := groupPattern.FindStringSubmatch(text)
	if m == nil {
		return Ref{}, fmt.Errorf("%.*q is not a group: want its ARN, or a name of up to 255 printable ASCII characters without a colon", maxText, text)
	}
	return Ref{Region: strings.ToLower(m[1]), Group: m[2]}, nil
}

// ResourceID is Application Auto Scaling's name for the service.
func (r Ref) ResourceID() string { return "service/" + r.Cluster + "/" + r.Service }

// String names the fleet for a sentence: "service CLUSTER/SERVICE" or "group NAME".
func (r Ref) String() string {
	if r.Group != "" {
		return "group " + r.Group
	}
	return "service " + r.Cluster + "/" + r.Service
}
