package kube

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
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
