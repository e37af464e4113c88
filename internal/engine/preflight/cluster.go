// Package preflight checks that the log and a Kubernetes cluster belong together, before a service acts on either.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
)

// ErrWrongCluster means that a kubeconfig leads to another cluster than the one that has the groups' Nodes.
var ErrWrongCluster = errors.New("another cluster than that of its groups")

// CheckUID fails with ErrWrongCluster if the log has one of a cluster's groups in a cluster with another UID.
func CheckUID(v *view.View, cluster, uid string) error {
	for _, g := range LiveGroups(v, cluster) {
		if g.InOtherCluster(uid) {
			return wrongCluster(cluster, uid, "the log has "+g.ClusterUID)
		}
	}
	return nil
}

// CheckCluster is CheckUID, and also judges groups that have no UID on record, as those of an earlier release have.
// If they should have Nodes, the cluster must have one of them.
func CheckCluster(ctx context.Context, v *view.View, cluster, uid string, nodes kube.Lister) error {
	groups := LiveGroups(v, cluster)
	recorded := func(g *group.Group) bool { return g.ClusterUID != "" }
	expects := func(g *group.Group) bool { return g.Any((*group.Node).ExpectsNode) }
	if slices.ContainsFunc(groups, recorded) || !slices.ContainsFunc(groups, expects) {
		return CheckUID(v, cluster, uid)
	}
	found := false
	err := nodes.EachNode(ctx, func(node *corev1.Node) {
		found = found || slices.ContainsFunc(groups, func(g *group.Group) bool { return node.Labels[kube.LabelGroupID] == g.ID })
	})
	if err == nil && !found {
		return wrongCluster(cluster, uid, "it has none of their Nodes")
	}
	return err
}

func wrongCluster(cluster, uid, evidence string) error {
	return fmt.Errorf("it sees %w (its UID is %s, and %s); correct its kubeconfig or, if the cluster was rebuilt, "+
		"run `drover cluster accept %[2]s --cluster %[4]s`, which replaces the nodes that it lacks", ErrWrongCluster, uid, evidence, cluster)
}

// LiveGroups returns a cluster's groups that are neither deleted nor stopped.
func LiveGroups(v *view.View, cluster string) (groups []*group.Group) {
	for _, entry := range v.InCluster(cluster) {
		if entry.Broken == nil && !entry.Group.Deleted {
			groups = append(groups, entry.Group)
		}
	}
	return groups
}

// DeletedElsewhere returns a cluster's deleted groups that the log has in a cluster with another UID. They keep no service
// from working, but no sweep looks for their machines.
func DeletedElsewhere(v *view.View, cluster, uid string) (entries []*view.Entry) {
	for _, id := range v.IDs() {
		if entry := v.Get(id); entry.Cluster == cluster && entry.Broken == nil && entry.Group.Deleted && entry.Group.InOtherCluster(uid) {
			entries = append(entries, entry)
		}
	}
	return entries
}
