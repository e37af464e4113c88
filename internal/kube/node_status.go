package kube

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (c *client) ReportNodeStatus(ctx context.Context, node *corev1.Node) error {
	if node.ResourceVersion == "" {
		// The API server would take this for "any version".
		return apierrors.NewConflict(corev1.Resource("nodes"), node.Name, errors.New("the report names no resource version"))
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := c.core.Nodes().UpdateStatus(ctx, node.DeepCopy(), metav1.UpdateOptions{})
	return err
}
