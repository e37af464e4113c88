package kube

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Labels returns the labels that a new node of the group gets.
func Labels(g *group.Group, revision *v1.Revision, metadata *group.Metadata) map[string]string {
	preset := revision.GetPreset().GetName()
	labels := map[string]string{
		LabelGroup:                     g.Name,
		LabelGroupID:                   g.ID,
		LabelRevision:                  strconv.FormatInt(revision.GetNumber(), 10),
		LabelPreset:                    preset,
		LabelPreemptible:               strconv.FormatBool(revision.GetResolved().GetPreemptible() != nil),
		corev1.LabelInstanceTypeStable: revision.GetResolved().GetResources().GetPlatform(),
	}
	if zone := revision.GetZone(); zone != "" {
		labels[corev1.LabelTopologyZone] = zone
	}
	if project := g.Spec.GetProject(); project != "" {
		labels[LabelProject] = project
	}
	maps.Copy(labels, metadata.Labels)
	return labels
}

// SharedLabels returns the labels that a node like this one gets from its group.
func SharedLabels(g *group.Group, n *group.Node) map[string]string {
	return Labels(g, g.Revision(n.Revision).Revision, g.Metadata)
}

// LocalVolumesOf returns the volumes that are tied to this node of the group. Node is nil if its machine has none.
func LocalVolumesOf(volumes *pods.LocalVolumes, g *group.Group, n *group.Node, node *corev1.Node) []*v1.LocalVolume {
	return volumes.Of(n.Name, node, func() map[string]string { return SharedLabels(g, n) })
}
