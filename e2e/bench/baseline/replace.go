package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// longestTurn is how long an eviction keeps the next one waiting. Each writes its budget's status, and the API server
// sleeps for half a second when two such writes meet. So they take turns, but don't wait for one that sleeps.
const longestTurn = 50 * time.Millisecond

// replace has no waves: as soon as one old Node is gone, the next new one is created.
func (c *cluster) replace(ctx context.Context, surge int) {
	c.revision++
	var replacements errgroup.Group
	replacements.SetLimit(surge)
	for _, old := range slices.Sorted(slices.Values(c.nodes.ListKeys())) {
		replacements.Go(func() error {
			c.awaitReady(c.createNode(ctx))
			c.drain(ctx, old)
			return c.machines.Nodes().Delete(ctx, old, metav1.DeleteOptions{})
		})
	}
	check(replacements.Wait())
}

func (c *cluster) drain(ctx context.Context, node string) {
	_, err := c.drains.Nodes().Patch(ctx, node, types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
	check(err)
	remaining := func() []any {
		pods, err := c.pods.ByIndex(byNode, node)
		check(err)
		return pods
	}
	for _, pod := range remaining() {
		go c.evict(ctx, pod.(*corev1.Pod))
	}
	c.pods.await(func() bool { return len(remaining()) == 0 })
}

// evict asks only while the cluster's one budget allows a disruption, and after a refusal only once that has changed.
func (c *cluster) evict(ctx context.Context, pod *corev1.Pod) {
	for version := ""; ; {
		c.evicting <- struct{}{}
		refusedAt := version
		c.budgets.await(func() bool {
			budget := c.budgets.List()[0].(*policyv1.PodDisruptionBudget)
			version = budget.ResourceVersion
			return version != refusedAt && budget.Status.DisruptionsAllowed > 0
		})
		endTurn := sync.OnceFunc(func() { <-c.evicting })
		time.AfterFunc(longestTurn, endTurn)
		// The typed call would sit out each Retry-After.
		err := c.drains.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
			Body(&policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}).Do(ctx).Error()
		endTurn()
		if !apierrors.IsTooManyRequests(err) && !apierrors.IsConflict(err) {
			check(err)
			return
		}
	}
}
