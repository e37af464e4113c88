package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (c *cluster) grow(ctx context.Context, nodes int) {
	names := make([]string, nodes)
	var calls errgroup.Group
	calls.SetLimit(callsInFlight)
	for i := range names {
		calls.Go(func() error { names[i] = c.createNode(ctx); return nil })
	}
	check(calls.Wait())
	for _, name := range names {
		c.awaitReady(name)
	}
}

// follow counts the pods that the scheduler has seen, because all pods are of one size.
func (c *cluster) follow(ctx context.Context, podsPerNode int) {
	refused := func(condition corev1.PodCondition) bool { return condition.Reason == corev1.PodReasonUnschedulable }
	needed := func() int {
		pods := 0
		for _, item := range c.pods.List() {
			if pod := item.(*corev1.Pod); pod.Spec.NodeName != "" || slices.ContainsFunc(pod.Status.Conditions, refused) {
				pods++
			}
		}
		return (pods + podsPerNode - 1) / podsPerNode
	}
	go func() {
		var calls errgroup.Group
		calls.SetLimit(callsInFlight)
		for nodes := 0; ; nodes++ {
			c.pods.await(func() bool { return needed() > nodes })
			calls.Go(func() error { c.createNode(ctx); return nil })
		}
	}()
}

// createNode registers the Node that Drover's sim provider would for a machine of 4 vCPUs.
func (c *cluster) createNode(ctx context.Context) (name string) {
	name = fmt.Sprintf("bench-%05d", c.created.Add(1))
	resources := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi"),
		corev1.ResourcePods: resource.MustParse("110"), corev1.ResourceEphemeralStorage: resource.MustParse("64Gi"),
	}
	_, err := c.machines.Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: name,
			Labels: map[string]string{
				corev1.LabelHostname: name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64", corev1.LabelInstanceTypeStable: "cpu-d3",
				"drover.dev/node-group": "bench", "drover.dev/revision": strconv.Itoa(c.revision),
			},
			Annotations: map[string]string{"kwok.x-k8s.io/node": "fake"},
		},
		Spec: corev1.NodeSpec{ProviderID: "sim://" + name},
		Status: corev1.NodeStatus{
			Capacity: resources, Allocatable: resources,
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: name}},
			NodeInfo:  corev1.NodeSystemInfo{KubeletVersion: "v1.34.0", OSImage: "ubuntu24.04", OperatingSystem: "linux", Architecture: "amd64", BootID: name},
		},
	}, metav1.CreateOptions{})
	check(err)
	return name
}

func (c *cluster) awaitReady(name string) {
	c.nodes.await(func() bool {
		node, found, _ := c.nodes.GetByKey(name)
		return found && slices.ContainsFunc(node.(*corev1.Node).Status.Conditions, func(condition corev1.NodeCondition) bool {
			return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
		})
	})
}
