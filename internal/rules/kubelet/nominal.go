package kubelet

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// plenty stands for an amount that only a real node can tell. Guessing high costs one node, which then tells it.
const plenty = 1 << 40

// NominalAllocatable is a revision's machine without the template's reservations. A real node offers a little less.
func NominalAllocatable(revision *v1.Revision) corev1.ResourceList {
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
	return Allocatable(size, template.GetKubelet().AsMap())
}
