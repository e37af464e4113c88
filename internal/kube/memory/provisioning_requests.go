package memory

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
)

// SetRequestConditions implements kube.Cluster. The cluster has no ProvisioningRequests.
func (c *Cluster) SetRequestConditions(ctx context.Context, request *kube.ProvisioningRequest, _ []metav1.Condition) error {
	return c.call(ctx, func() error { return apierrors.NewNotFound(kube.ProvisioningRequests.GroupResource(), request.Name) })
}
