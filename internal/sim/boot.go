package sim

import (
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/retry"
	"github.com/drover-project/drover/pkg/provider"
)

// boot plays a machine from power-on until its Node is ready for work.
func (p *Provider) boot(r *record) {
	if !p.at(r, r.CreatedAt.Add(p.opts.BootTime), p.register) {
		return
	}
	if len(r.StartupTaints) > 0 && !p.at(r, r.CreatedAt.Add(2*p.opts.BootTime), p.removeStartupTaints) {
		return
	}
	p.at(r, time.Time{}, func(r *record) error { return p.store.update(r.Node.Name, func(r *record) { r.Booted = true }) })
}

// at takes one step of a boot when its time has come, and reports false if the machine or the provider went first.
func (p *Provider) at(r *record, when time.Time, step func(*record) error) bool {
	select {
	case <-time.After(time.Until(when)):
	case <-p.alive.Done():
		return false
	}
	taken, _ := retry.Until(p.alive, "the cluster to let "+r.Node.Name+" boot", func() (bool, error) {
		stored, err := p.store.get(r.Node.Name)
		if errors.Is(err, provider.ErrNotFound) || err == nil && stored.ProviderID != r.ProviderID {
			return false, nil
		}
		if err == nil {
			err = step(r)
		}
		return err == nil, err
	})
	return taken
}

func (p *Provider) register(r *record) error {
	if err := p.opts.Cluster.CreateNode(p.alive, r.Node.DeepCopy()); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// removeStartupTaints plays the agents that would.
func (p *Provider) removeStartupTaints(r *record) error {
	node, err := kube.ReadOwn(p.alive, p.opts.Cluster, r.Node.Name, r.ProviderID)
	if err != nil {
		return err
	}
	return kube.EditNode(p.alive, p.opts.Cluster, node, func(node *corev1.Node) { kube.RemoveTaints(node, r.StartupTaints...) })
}

func nodeOf(request provider.Request, providerID string) *corev1.Node {
	labels := map[string]string{corev1.LabelHostname: request.Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
	maps.Copy(labels, request.Labels)
	resources := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(request.Preset.GetVcpus()), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(request.Preset.GetMemoryGibibytes())<<30, resource.BinarySI),
		corev1.ResourcePods:   *resource.NewQuantity(request.Template.GetMaxPods(), resource.DecimalSI),
	}
	if bytes := request.Template.GetBootDisk().GetSizeBytes(); bytes > 0 {
		resources[corev1.ResourceEphemeralStorage] = *resource.NewQuantity(bytes, resource.BinarySI)
	}
	// The machine plays every device plugin that its template waits for, but it can't have GPUs that its preset lacks.
	for _, name := range request.Template.GetReadyResources() {
		if _, has := resources[corev1.ResourceName(name)]; !has && name != group.GPUResource {
			resources[corev1.ResourceName(name)] = *resource.NewQuantity(1, resource.DecimalSI)
		}
	}
	if gpus := request.Preset.GetGpus(); gpus > 0 {
		resources[group.GPUResource] = *resource.NewQuantity(int64(gpus), resource.DecimalSI)
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: request.Name, Labels: labels, Annotations: map[string]string{"kwok.x-k8s.io/node": "fake"}},
		Spec:       corev1.NodeSpec{ProviderID: providerID, Taints: kube.Taints(request.Taints)},
		Status: corev1.NodeStatus{
			Capacity:    resources,
			Allocatable: resources,
			Addresses:   []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: request.Name}},
			NodeInfo: corev1.NodeSystemInfo{
				KubeletVersion: "v" + request.Image.GetKubernetesVersion(), OSImage: request.Image.GetOs(),
				OperatingSystem: "linux", Architecture: "amd64",
			},
		},
	}
}
