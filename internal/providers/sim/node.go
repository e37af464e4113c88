package sim

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/catalog"
	"github.com/drover-project/drover/internal/rules/kubelet"
	"github.com/drover-project/drover/pkg/provider"
)

// KWOK keeps a Node with this annotation Ready, and leaves the status of any other alone.
const (
	kwokAnnotation = "kwok.x-k8s.io/node"
	kwokManaged    = "fake"
)

func nodeOf(request provider.Request, providerID string) *corev1.Node {
	labels := catalog.NodeLabels(request.Preset)
	labels[corev1.LabelHostname] = request.Name
	maps.Copy(labels, request.Labels)
	resources := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(request.Preset.GetVcpus()), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(request.Preset.GetMemoryGibibytes())<<30, resource.BinarySI),
		corev1.ResourcePods:   *resource.NewQuantity(request.Template.GetMaxPods(), resource.DecimalSI),
	}
	if bytes := request.Template.GetBootDisk().GetSizeBytes(); bytes > 0 {
		resources[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(bytes, resource.BinarySI)
	}
	// The machine offers every resource that its template waits for, except GPUs that its preset lacks.
	for _, name := range request.Template.GetReadyResources() {
		if _, has := resources[corev1.ResourceName(name)]; !has && name != group.GPUResource {
			resources[corev1.ResourceName(name)] = *resource.NewQuantity(1, resource.DecimalSI)
		}
	}
	if gpus := request.Preset.GetGpus(); gpus > 0 {
		resources[group.GPUResource] = *resource.NewQuantity(int64(gpus), resource.DecimalSI)
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: request.Name, Labels: labels, Annotations: map[string]string{kwokAnnotation: kwokManaged}},
		Spec:       corev1.NodeSpec{ProviderID: providerID, Taints: kube.Taints(request.Taints)},
		Status: corev1.NodeStatus{
			Capacity:    resources,
			Allocatable: kubelet.Allocatable(resources, request.Template.GetKubelet().AsMap()),
			Addresses:   []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: request.Name}},
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion: "v" + request.Image.GetKubernetesVersion(), OSImage: request.Image.GetOs(),
				OperatingSystem: "linux", Architecture: catalog.Architecture(request.Preset), BootID: strings.TrimPrefix(providerID, "sim://"),
			},
		},
	}
}
