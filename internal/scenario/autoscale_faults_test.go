package scenario

import (
	"context"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
)

// kubelets is the cluster as the machines see it.
type kubelets struct {
	kube.Cluster

	edit atomic.Pointer[func(*corev1.Node)]
}

func (k *kubelets) CreateNode(ctx context.Context, node *corev1.Node) error {
	if edit := k.edit.Load(); edit != nil {
		node = node.DeepCopy()
		(*edit)(node)
	}
	return k.Cluster.CreateNode(ctx, node)
}

func (n *network) CreateEvent(ctx context.Context, event *corev1.Event) error {
	if n.refusesEvents.Load() {
		return errDown
	}
	return n.Cluster.CreateEvent(ctx, event)
}
