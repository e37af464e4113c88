package autoscaler

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/kubelet"
)

// templateOf returns the Node that the group would get next, once that is ready. Measured is nil unless it is newer than the log.
func templateOf(g *group.Group, measured map[string]string) *corev1.Node {
	revision := g.RevisionForNewNodes()
	labels := map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
	maps.Copy(labels, kube.Labels(g, revision.Revision, g.Metadata))
	if measured == nil {
		measured = revision.Allocatable
	}
	allocatable := parseAmounts(measured)
	if len(allocatable) == 0 {
		allocatable = kubelet.NominalAllocatable(revision.Revision)
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.NodeSpec{Taints: taintsOf(g, g.Metadata)},
		Status:     corev1.NodeStatus{Allocatable: allocatable},
	}
}

func taintsOf(g *group.Group, metadata *group.Metadata) []corev1.Taint {
	taints := kube.Taints(metadata.Taints)
	if project := g.Spec.GetProject(); project != "" {
		taints = append(taints, kube.TenancyTaint(project))
	}
	return taints
}
