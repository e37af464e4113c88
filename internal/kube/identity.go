package kube

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/pkg/provider"
)

// identities returns all that tells a Node from another of its name, the most lasting first. Some may be empty.
// A Node that kubeadm has joined has no provider ID, and gets a new UID whenever it registers again.
func identities(node *corev1.Node) [4]string {
	named := func(kind, id string) string {
		if id == "" {
			return ""
		}
		return kind + ":" + id
	}
	info := node.Status.NodeInfo
	return [...]string{node.Spec.ProviderID, named("system-uuid", info.SystemUUID), named("machine-id", info.MachineID), named("uid", string(node.UID))}
}

// IdentityOf returns what Own knows the Node by from now on.
func IdentityOf(node *corev1.Node) string {
	all := identities(node)
	return cmp.Or(all[:]...)
}

// Own returns node if it has this identity, which is the provider ID of a machine that Drover created, and nil otherwise.
// A name alone doesn't make a Node Drover's to touch.
func Own(node *corev1.Node, identity string) *corev1.Node {
	if node == nil || identity == "" {
		return nil
	}
	// The label is from Drover's join, where the provider ID is a cloud controller's to choose.
	if node.Spec.ProviderID == identity || node.Labels[provider.LabelMachine] == node.Name {
		return node
	}
	for _, other := range identities(node) {
		if other == identity {
			return node
		}
	}
	return nil
}

// ReadOwn reads the Node of this name and identity live. It returns nil if there is none.
func ReadOwn(ctx context.Context, cluster Cluster, name, identity string) (*corev1.Node, error) {
	node, err := cluster.GetNode(ctx, name)
	if err != nil {
		return nil, IgnoreNotFound(err)
	}
	return Own(node, identity), nil
}
