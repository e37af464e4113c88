package autoscaler

import (
	"cmp"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/kubelet"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// plenty stands for an amount that only a real node can tell. Guessing high costs one node, which then tells it.
const plenty = 1 << 40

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
		allocatable = nominalSize(revision.Revision)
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

// nominalSize is the machine without the template's reservations. A real node offers a little less.
func nominalSize(revision *v1.Revision) corev1.ResourceList {
	preset, template := revision.GetPreset(), revision.GetResolved()
	count := func(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }
	size := corev1.ResourceList{}
	for _, name := range template.GetReadyResources() {
		size[corev1.ResourceName(name)] = count(plenty)
		if strings.HasSuffix(name, "/gpu") {
			size[corev1.ResourceName(name)] = count(int64(preset.GetGpus()))
		}
	}
	if preset.GetGpus() > 0 {
		size[group.GPUResource] = count(int64(preset.GetGpus()))
	}
	size[corev1.ResourceCPU] = count(int64(preset.GetVcpus()))
	size[corev1.ResourceMemory] = *resource.NewQuantity(int64(preset.GetMemoryGibibytes())<<30, resource.BinarySI)
	size[corev1.ResourcePods] = count(cmp.Or(template.GetMaxPods(), group.DefaultMaxPods))
	size[corev1.ResourceEphemeralStorage] = count(cmp.Or(template.GetBootDisk().GetSizeBytes(), plenty))
	return kubelet.Allocatable(size, template.GetKubelet().AsMap())
}
