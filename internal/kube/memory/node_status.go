package memory

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ReportNodeStatus implements kube.Cluster.
func (c *Cluster) ReportNodeStatus(ctx context.Context, node *corev1.Node) error {
	return c.call(ctx, func() error {
		stored, err := c.findNode(node.Name)
		if err != nil {
			return err
		}
		if stored.ResourceVersion != node.ResourceVersion {
			return apierrors.NewConflict(corev1.Resource("nodes"), node.Name, errors.New("it has changed since it was read"))
		}
		next := stored.DeepCopy()
		next.Status = *node.Status.DeepCopy()
		return c.writeNode(next)
	})
}
