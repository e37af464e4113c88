package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
)

// Declare a group, wait for its nodes, and list the cluster's groups.
func Example() {
	address, stop := startDrover() // For a `drover dev` that runs already, use "127.0.0.1:7420".
	defer stop()

	ctx := context.Background()
	drover, err := client.New(address)
	if err != nil {
		log.Panic(err)
	}

	operation, err := drover.NodeGroups.Create(ctx, &v1.CreateNodeGroupRequest{
		Metadata: &v1.ResourceMetadata{Name: "workers"},
		Spec: &v1.NodeGroupSpec{
			Size: &v1.NodeGroupSpec_FixedNodeCount{FixedNodeCount: 3},
			Template: &v1.NodeTemplate{
				Resources: &v1.ResourcesSpec{Platform: "cpu-e2", Size: &v1.ResourcesSpec_Preset{Preset: "4vcpu-16gb"}},
			},
		},
	})
	if err != nil {
		log.Panic(err)
	}

	_, err = drover.Wait(ctx, operation.GetResourceId(), nil)
	if halted, ok := errors.AsType[*client.HaltError](err); ok {
		log.Panic("the rollout needs a person: ", halted.Group.GetStatus().GetHalt().GetMessage())
	} else if err != nil {
		log.Panic(err)
	}

	for group, err := range drover.Groups(ctx, "") {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(group.GetMetadata().GetName(), group.GetStatus().GetState(), group.GetStatus().GetReadyNodeCount())
	}
	// Output: workers RUNNING 3
}
