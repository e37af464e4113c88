package autoscaler

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/config"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// frozen is a cache that stays as it was filled.
type frozen[T metav1.Object] struct {
	all     []T
	byName  map[string]T
	byIndex map[string][]T
}

func freeze[T metav1.Object](rule kube.CacheRule[T], objects ...T) kube.Cache[T] {
	f := &frozen[T]{byName: map[string]T{}, byIndex: map[string][]T{}}
	for _, whole := range objects {
		o := rule.Trim(whole)
		f.all, f.byName[o.GetName()], f.byIndex[rule.Index(o)] = append(f.all, o), o, append(f.byIndex[rule.Index(o)], o)
	}
	return f
}

func (f *frozen[T]) Get(name string) T        { return f.byName[name] }
func (f *frozen[T]) Indexed(value string) []T { return f.byIndex[value] }
func (f *frozen[T]) All() []T                 { return f.all }

func cachesOf(nodes []*corev1.Node, pods []*corev1.Pod) caches {
	return caches{
		nodes: freeze(kube.NodeRule, nodes...), budgets: freeze[*policyv1.PodDisruptionBudget](kube.BudgetRule),
		Scheduling: kube.Scheduling{
			Pods: freeze(kube.SchedulingPodRule, pods...), DaemonSets: freeze[*appsv1.DaemonSet](kube.DaemonSetRule),
			Claims: freeze(kube.ClaimRule), Volumes: freeze(kube.VolumeRule),
			StorageClasses: freeze[*storagev1.StorageClass](kube.StorageClassRule), Namespaces: freeze(kube.NamespaceRule),
			CSINodes: freeze(kube.CSINodeRule), PodTemplates: freeze(kube.PodTemplateRule), SystemDeployments: freeze(kube.DeploymentRule),
			ResourceSlices: freeze(kube.ResourceSliceRule), ResourceClaims: freeze(kube.ResourceClaimRule),
			ResourceClaimTemplates: freeze(kube.ResourceClaimTemplateRule), DeviceClasses: freeze(kube.DeviceClassRule),
			ProvisioningRequests: freeze(kube.ProvisioningRequestRule),
		},
	}
}

func defaults() *configv1.Cluster {
	whole := &configv1.Config{Clusters: []*configv1.Cluster{{}}}
	config.FillDefaults(whole)
	return whole.GetClusters()[0]
}

const gpusPerNode = 8

var startupTaint = corev1.Taint{Key: "network", Effect: corev1.TaintEffectNoSchedule}

// gpuGroup has a target, and no node yet.
func gpuGroup(t require.TestingT, target int) *grouptest.History {
	spec, revision := grouptest.Spec(0, nil), grouptest.Revision(1)
	spec.Size = &v1.NodeGroupSpec_Autoscaling{Autoscaling: &v1.NodeGroupAutoscalingSpec{MaxNodeCount: 5000, InitialNodeCount: new(int64(target))}}
	revision.Preset = &v1.Preset{Vcpus: 128, MemoryGibibytes: 1600, Gpus: gpusPerNode}
	revision.Resolved = &v1.NodeTemplate{
		ReadyResources: []string{group.GPUResource}, StartupTaints: []*v1.NodeTaint{{Key: startupTaint.Key, Effect: v1.NodeTaint_NO_SCHEDULE}},
	}
	h := grouptest.New(t, spec)
	h.Revisions[0].Revision = revision
	return h
}

func nodeName(i int) string { return fmt.Sprint("web-abcde-", i) }

// logSteps take a node from its request to being available.
func logSteps(name string) []proto.Message {
	return []proto.Message{
		&v1.NodeRequested{Revision: 1}, &v1.MachineCreated{ProviderId: "test://" + name}, &v1.NodeJoined{}, &v1.NodeReady{}, &v1.NodeAvailable{},
	}
}

// nodeSteps take a Node from its registration to taking pods.
var nodeSteps = []func(*corev1.Node){
	func(node *corev1.Node) { node.Status.Conditions[0].Status = corev1.ConditionTrue },
	func(node *corev1.Node) { kube.RemoveTaints(node, notReadyTaint) },
	func(node *corev1.Node) { kube.RemoveTaints(node, startupTaint) },
	func(node *corev1.Node) {
		node.Status.Allocatable[group.GPUResource] = *resource.NewQuantity(gpusPerNode, resource.DecimalSI)
	},
}

func nodeAfter(g *group.Group, name string, steps []func(*corev1.Node)) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: kube.Labels(g, g.Current().Number, group.FirstOffering(g.Current().Revision), g.Metadata)},
		Spec:       corev1.NodeSpec{ProviderID: "test://" + name, Taints: []corev1.Taint{notReadyTaint, startupTaint}},
		Status: corev1.NodeStatus{
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}},
			Allocatable: corev1.ResourceList{"cpu": resource.MustParse("127"), "memory": resource.MustParse("1590Gi"), "pods": resource.MustParse("110")},
		},
	}
	for _, step := range steps {
		step(node)
	}
	return node
}

// gpuPod waits for a node if it is given none.
func gpuPod(i int, node string) *corev1.Pod {
	requests := corev1.ResourceList{group.GPUResource: resource.MustParse("1")}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("train-", i)},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}},
	}
	if node == "" {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	}
	return pod
}

func TestNoNodeIsOrderedTwiceHoweverTheLogAndTheCachesLag(t *testing.T) {
	seeded.Check(t, 300, func(t *rapid.T) {
		target, latecomers := rapid.IntRange(1, 5).Draw(t, "target"), rapid.IntRange(0, 2*gpusPerNode).Draw(t, "latecomers")
		h := gpuGroup(t, target)
		var nodes []*corev1.Node
		var pods []*corev1.Pod
		countedOnce := true
		for i := range target {
			name := nodeName(i)
			logged := logSteps(name)[:rapid.IntRange(0, 5).Draw(t, "steps in the log")]
			h.Record(name, logged...)
			cached, bound := rapid.IntRange(-1, len(nodeSteps)).Draw(t, "steps in the cache"), rapid.IntRange(0, gpusPerNode).Draw(t, "bound pods")
			if cached >= 0 {
				nodes = append(nodes, nodeAfter(h.Group, name, rapid.Permutation(nodeSteps).Draw(t, "order")[:cached]))
			}
			for j := range gpusPerNode {
				on := ""
				if j < bound {
					on = name
				}
				pods = append(pods, gpuPod(len(pods), on))
			}
			countedOnce = countedOnce && (len(logged) > 0 && cached >= 0 || cached < 0 && bound == 0)
		}
		for range latecomers {
			pods = append(pods, gpuPod(len(pods), ""))
		}

		p := newClusterState([]*group.Group{h.Group}, cachesOf(nodes, pods), defaults(), defaults().GetCatalog(), newMemory(), h.Now).plan()

		change := p.proposalFor(h.Group).change
		added, needed := int(change.GetTo()-change.GetFrom()), (latecomers+gpusPerNode-1)/gpusPerNode
		require.LessOrEqual(t, added, needed)
		if countedOnce {
			require.Equal(t, needed, added)
		}
	})
}

// BenchmarkPlan times one look at a full cluster after a pod has changed, with no pod waiting and with one.
func BenchmarkPlan(b *testing.B) {
	for _, size := range []int{500, 4999} {
		h := gpuGroup(b, size)
		var events []*v1.Event
		var nodes []*corev1.Node
		var pods []*corev1.Pod
		for i := range size {
			for _, step := range logSteps(nodeName(i)) {
				events = append(events, group.NewEvent(nodeName(i), step))
			}
			nodes = append(nodes, nodeAfter(h.Group, nodeName(i), nodeSteps))
			for range gpusPerNode {
				pods = append(pods, gpuPod(len(pods), nodeName(i)))
			}
		}
		h.Commit(events...)
		for waiting, from := range []caches{cachesOf(nodes, pods), cachesOf(nodes, append(pods, gpuPod(len(pods), "")))} {
			b.Run(fmt.Sprintf("nodes=%d/waiting=%d", size, waiting), func(b *testing.B) {
				remembered, config := newMemory(), defaults()
				look := func() plan {
					remembered.usage.touch(nodeName(0))
					return newClusterState([]*group.Group{h.Group}, from, config, config.GetCatalog(), remembered, h.Now).plan()
				}
				require.Len(b, look().podEvents, waiting)
				for b.Loop() {
					look()
				}
			})
		}
	}
}
