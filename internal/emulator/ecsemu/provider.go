package ecsemu

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/ecs"
	"github.com/aws/aws-sdk-go-v2/service/ecs/types"

	"github.com/holdfast/holdfast/internal/emulator"
)

type providersReply struct {
	Providers []providerDescription `json:"capacityProviders"`
}

type providerDescription struct {
	Name  string `json:"name"`
	Group struct {
		ManagedScaling struct {
			Status types.ManagedScalingStatus `json:"status"`
		} `json:"managedScaling"`
	} `json:"autoScalingGroupProvider"`
}

// ServeCapacityProviders gives the cluster EC2 capacity providers, by name, each
// with that state of managed scaling. They are only reported. Call it before the first call.
func (c *Cluster) ServeCapacityProviders(providers map[string]types.ManagedScalingStatus) {
	emulator.Handle(c.api, "DescribeCapacityProviders", func(_ context.Context, in *ecs.DescribeCapacityProvidersInput) (*providersReply, error) {
		var reply providersReply
		for _, name := range in.CapacityProviders {
			if status, ok := providers[name]; ok {
				p := providerDescription{Name: name}
				p.Group.ManagedScaling.Status = status
				reply.Providers = append(reply.Providers, p)
			}
		}
		return &reply, nil
	})
}

// ContainerInsights reports whether the cluster publishes its services' task counts.
func (c *Cluster) ContainerInsights() bool { return c.opts.ContainerInsights != "disabled" }
