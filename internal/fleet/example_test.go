package fleet_test

import (
	"fmt"

	"github.com/holdfast/holdfast/internal/fleet"
)

func ExampleParseService() {
	fmt.Println(fleet.ParseService("arn:aws:ecs:eu-west-1:123456789012:service/prod/encoder"))
	_, err := fleet.ParseService("arn:aws:ecs:eu-west-1:123456789012:service/encoder")
	fmt.Println(err)
	// Output:
	// service prod/encoder <nil>
	// "arn:aws:ecs:eu-west-1:123456789012:service/encoder" is not a service in full: ECS's short ARNs leave out the cluster, so give CLUSTER/encoder
}

func ExampleStatus_DeploymentWaitsFor() {
	status := fleet.Status{Desired: 2, Machines: []fleet.Machine{
		{ID: "i-1", Release: "encoder:6", Old: true, Protected: true},
		{ID: "i-2", Release: "encoder:6", Old: true},
		{ID: "i-3", Release: "encoder:7", Protected: true},
	}}
	for _, m := range status.DeploymentWaitsFor() {
		fmt.Println(m.ID, m.Release)
	}
	// Output: i-1 encoder:6
}
