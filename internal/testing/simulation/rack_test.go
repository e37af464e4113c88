package simulation

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/rules/pods"
	"github.com/drover-project/drover/pkg/provider"
)

// rack is the cloud, and beside it hosts that were there before Drover and that the provider can identify.
type rack struct {
	*cloud
	w *world

	silent atomic.Bool

	mu    sync.Mutex
	hosts map[string]provider.Machine
	// output is what each machine of the cloud reports of its join.
	output string
}

func (w *world) useRack() *rack {
	r := &rack{cloud: w.cloud, w: w, hosts: map[string]provider.Machine{}}
	w.provider = r
	w.restart("provisioner")
	return r
}

// kubeadmJoin registers Nodes as kubeadm's kubelets do, without a provider ID. Each has the label pool.
func (w *world) kubeadmJoin(pool string, names ...string) {
	for _, name := range names {
		size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("16Gi"), corev1.ResourcePods: resource.MustParse("110")}
		require.NoError(w, w.cluster.CreateNode(w.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"pool": pool, corev1.LabelHostname: name}},
			Status: corev1.NodeStatus{
				Capacity: size, Allocatable: size, NodeInfo: corev1.NodeSystemInfo{SystemUUID: "uuid-of-" + name, KubeletVersion: "v1.31.2"},
			},
		}))
	}
	w.pass(0)
}

func (r *rack) kubeadmJoin(pool string, names ...string) {
	r.mu.Lock()
	for _, name := range names {
		r.hosts[name] = provider.Machine{Name: name, ProviderID: "rack://" + name}
	}
	r.mu.Unlock()
	r.w.kubeadmJoin(pool, names...)
}

func (r *rack) host(name string) (provider.Machine, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	host, found := r.hosts[name]
	return host, found
}

func (r *rack) tag(name string, tags provider.Tags) provider.Machine {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hosts[name] = provider.Machine{Name: name, ProviderID: "rack://" + name, Tags: tags}
	return r.hosts[name]
}

func (r *rack) Adopt(_ context.Context, node provider.Node, tags provider.Tags) (provider.Machine, error) {
	switch host, found := r.host(node.Name); {
	case r.silent.Load():
		return provider.Machine{}, errDown
	case !found || node.SystemUUID != "uuid-of-"+node.Name || host.Tags != (provider.Tags{}) && host.Tags != tags:
		return provider.Machine{}, provider.ErrNotFound
	default:
		return r.tag(node.Name, tags), nil
	}
}

func (r *rack) Get(ctx context.Context, name string) (provider.Machine, error) {
	if host, found := r.host(name); found {
		return host, nil
	}
	return r.cloud.Get(ctx, name)
}

func (r *rack) List(ctx context.Context, installation, cluster string) ([]provider.Machine, error) {
	machines, err := r.cloud.List(ctx, installation, cluster)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, host := range r.hosts {
		if host.Tags.Installation == installation {
			machines = append(machines, host)
		}
	}
	return machines, err
}

func (r *rack) Delete(ctx context.Context, name string) error {
	if _, found := r.host(name); !found {
		return r.cloud.Delete(ctx, name)
	}
	r.assertEmpty(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.hosts, name)
	return nil
}

func (r *rack) Restart(ctx context.Context, name string) error {
	if _, found := r.host(name); !found {
		return r.cloud.Restart(ctx, name)
	}
	r.assertEmpty(name)
	return r.w.cluster.UpdateNode(name, func(node *corev1.Node) { node.Status.NodeInfo.BootID += "+" })
}

func (r *rack) assertEmpty(name string) {
	running := slices.ContainsFunc(r.w.cluster.Pods(), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == name && pod.DeletionTimestamp == nil && !pods.BelongsToNode(pod)
	})
	assert.False(r.w, running, "%s is stopped under a pod", name)
}

func (r *rack) Release(ctx context.Context, name string) error {
	if _, found := r.host(name); !found {
		return r.cloud.Release(ctx, name)
	}
	r.tag(name, provider.Tags{})
	return nil
}

func (r *rack) JoinFailure(context.Context, string) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.output, nil
}

func adopting(pool string, size int) string {
	return fmt.Sprintf("fixed_node_count: %d, adopt: {node_selector: {pool: %s}}", size, pool)
}

// settle waits until the group is at rest, and returns its nodes' names.
func (p *pool) settle() (names []string) {
	p.Helper()
	p.until(p.name+" comes to rest", func() bool { return !p.state().Reconciling })
	for _, n := range p.state().Nodes {
		names = append(names, n.Name)
	}
	require.ElementsMatch(p, names, p.nodeNames())
	return names
}
