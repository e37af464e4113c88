package kube

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/pkg/provider"
)

// identities returns the ids that tell a Node from another of the same name, the most stable first. Some may be empty.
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

// IdentityOf returns the id to record for a Node, and to pass to Own later.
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
	// Drover's join sets the label, since a cloud controller may choose another provider ID.
	if all := identities(node); slices.Contains(all[:], identity) || node.Labels[provider.LabelMachine] == node.Name {
		return node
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
