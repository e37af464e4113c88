package group

import (
	"maps"
	"slices"
	"strings"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Metadata is the labels and taints that a spec puts on nodes. A group gets a new one only when they change,
// so a node is up to date exactly if it points to the group's.
type Metadata struct {
	Labels map[string]string
	Taints []*v1.NodeTaint
}

// KubernetesLabel reports whether the key is one that reaches nodes only from system_labels, and not from metadata.labels.
func KubernetesLabel(key string) bool {
	return strings.Contains(key, "kubernetes.io") || strings.Contains(key, "k8s.io")
}

// SameTaint reports whether two taints have the same key, value and effect.
func SameTaint(a, b *v1.NodeTaint) bool {
	return a.GetKey() == b.GetKey() && a.GetValue() == b.GetValue() && a.GetEffect() == b.GetEffect()
}

// NodeLabels returns the template's labels that reach its nodes.
func NodeLabels(template *v1.NodeTemplate) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, template.GetMetadata().GetLabels())
	maps.DeleteFunc(labels, func(key, _ string) bool { return KubernetesLabel(key) })
	maps.Copy(labels, template.GetSystemLabels())
	return labels
}

// metadataOf returns previous if the template still says the same.
func metadataOf(template *v1.NodeTemplate, previous *Metadata) *Metadata {
	next := &Metadata{Labels: NodeLabels(template), Taints: template.GetTaints()}
	if previous != nil && next.equal(previous) {
		return previous
	}
	return next
}

// KeepsOldMetadata reports whether the node stays with other labels or taints than the spec's, because only new nodes get a change.
func (g *Group) KeepsOldMetadata(n *Node) bool {
	return !g.Strategy.InPlace && n.Active() && !n.Adopted() && !g.Outdated(n) && n.Metadata != g.Metadata && !n.Metadata.equal(g.Metadata)
}

func (m *Metadata) equal(other *Metadata) bool {
	return maps.Equal(m.Labels, other.Labels) && slices.EqualFunc(m.Taints, other.Taints, SameTaint)
}

// AdviceForOldMetadata says how to bring a change of labels or taints to the nodes that exist.
const AdviceForOldMetadata = "set strategy.metadata_updates to IN_PLACE, or run `drover rollout restart`"
