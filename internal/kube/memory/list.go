package memory

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
)

// EachNode implements kube.Cluster.
func (c *Cluster) EachNode(ctx context.Context, visit func(*corev1.Node)) error {
	return c.nodeTable.each(ctx, visit)
}

// EachPod implements kube.Cluster.
func (c *Cluster) EachPod(ctx context.Context, visit func(*corev1.Pod)) error {
	return c.podTable.each(ctx, visit)
}

// EachBudget implements kube.Cluster.
func (c *Cluster) EachBudget(ctx context.Context, visit func(*policyv1.PodDisruptionBudget)) error {
	return c.budgetTable.each(ctx, visit)
}

func (t *table[T]) each(ctx context.Context, visit func(T)) error {
	var objects []T
	err := t.cluster.call(ctx, func() error {
		objects = sortedValues(t.objects)
		return nil
	})
	for _, object := range objects {
		visit(object)
	}
	return err
}
