package autoscaler

import (
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

type caches struct {
	kube.Scheduling

	nodes   kube.Cache[*corev1.Node]
	budgets kube.Cache[*policyv1.PodDisruptionBudget]
}

// clusterState is the input of one plan. The log and each cache may be ahead of the others, so a node in doubt counts as on
// its way. If that is wrong, it is ordered a moment later, while a node too many would cost money.
type clusterState struct {
	caches
	*memory

	group.Deadlines
	// clusterAhead is how far the times in pods and Nodes are ahead of the log's.
	clusterAhead time.Duration
	config       *configv1.Cluster
	// catalog has only the platforms of the groups, because a cloud lists hundreds and a plan looks up many prices.
	catalog    *v1.Catalog
	groups     []*group.Group
	autoscaled []*group.Group
	// managed has the autoscaled groups, and the fixed ones whose nodes may be swapped.
	managed []*group.Group

	// These read the caches on their first call. Consumers may be called only after load.
	daemons           func() map[string]daemon
	unboundDaemonPods func() map[string][]*corev1.Pod
	movedWorkloads    func() map[pods.Workload]time.Time
	zoneTroubles      func() map[string]string
	consumers         func() map[string][]*corev1.Pod
	localVolumes      func() *pods.LocalVolumes
	priced            func() bool
	peers             func() map[string]*peers

	// measured has what the log has yet to get.
	measured     map[variantKey]*v1.CapacityMeasured
	expectations map[variantKey]*expectation
	// backoffs has those that still hold, by group id and pod signature.
	backoffs map[string]map[uint64]group.PodBackoff
	// stays says why each node stays that has been little used for its delay.
	stays  map[string]string
	booked bookings

	// The rest is filled in by load, since it costs a pass over all pods.
	objects map[string]*corev1.Node
	// podsOn leaves out expendable pods, which any other pod may preempt.
	podsOn map[string][]*corev1.Pod
	// templates are by the id of the group, and by offering.
	templates map[string]map[group.Offering]*corev1.Node
	waiting   []*waitingPods
	waitingOf map[*corev1.Pod]*waitingPods
	overruled sets.Set[*corev1.Pod]
	// These hold the names of nodes. See findTrials, makeLikeTemplate and backOff.
	onTrial, likeTemplate, givenBack sets.Set[string]
}

func newClusterState(groups []*group.Group, from caches, config *configv1.Cluster, offer *v1.Catalog, remembered *memory, now time.Time) *clusterState {
	s := &clusterState{
		caches: from, memory: remembered, Deadlines: group.Deadlines{Now: now}, config: config, catalog: platformsInUse(offer, groups), groups: groups,
		measured: map[variantKey]*v1.CapacityMeasured{}, expectations: map[variantKey]*expectation{}, backoffs: map[string]map[uint64]group.PodBackoff{},
		stays: map[string]string{}, booked: bookings{}, templates: map[string]map[group.Offering]*corev1.Node{},
		overruled: sets.New[*corev1.Pod](), onTrial: sets.New[string](), likeTemplate: sets.New[string](), givenBack: sets.New[string](),
	}
	s.daemons, s.unboundDaemonPods = sync.OnceValue(s.readDaemons), sync.OnceValue(s.readUnboundDaemonPods)
	s.movedWorkloads, s.zoneTroubles, s.consumers = sync.OnceValue(s.readMovedWorkloads), sync.OnceValue(s.readZoneTroubles), sync.OnceValue(s.readConsumers)
	s.localVolumes = sync.OnceValue(func() *pods.LocalVolumes { return pods.NewLocalVolumes(s.Volumes.All(), s.nodes.All, s.Claims.Get) })
	s.priced, s.peers = sync.OnceValue(s.readPriced), sync.OnceValue(s.readPeers)
	for _, g := range groups {
		if g.Autoscaled() {
			s.autoscaled = append(s.autoscaled, g)
		}
		if isManaged(g) {
			s.managed = append(s.managed, g)
		}
	}
	return s
}

func (s *clusterState) clock() pods.Clock {
	return pods.Clock{Log: &s.Deadlines, Ahead: s.clusterAhead}
}

func (s *clusterState) groupNamed(name string) *group.Group {
	return s.groups[slices.IndexFunc(s.groups, func(g *group.Group) bool { return g.Name == name })]
}

// objectOf returns the Node if it is n's. A Node can register before the log has its machine's provider ID.
func objectOf(g *group.Group, n *group.Node, node *corev1.Node) *corev1.Node {
	if n.Pending() && node != nil && node.Labels[kube.LabelGroupID] == g.ID {
		return node
	}
	return kube.Own(node, n.Identity())
}

// load returns the cluster as the packing sees it.
func (s *clusterState) load() packing.Snapshot {
	s.objects, s.podsOn = map[string]*corev1.Node{}, map[string][]*corev1.Pod{}
	for _, pod := range s.Pods.All() {
		if !s.isExpendable(pod) {
			s.podsOn[pod.Spec.NodeName] = append(s.podsOn[pod.Spec.NodeName], pod)
		}
	}
	for _, node := range s.nodes.All() {
		s.objects[node.Name] = node
	}
	s.sortWaiting(s.podsOn[""])
	s.updatePatience()
	snapshot := packing.Snapshot{
		DaemonSets: s.DaemonSets.All(), Namespaces: s.Namespaces.All(),
		Claims: s.Claims.All(), Volumes: s.Volumes.All(), StorageClasses: s.StorageClasses.All(),
		ResourceClaims: s.ResourceClaims.All(), ResourceSlices: s.ResourceSlices.All(), DeviceClasses: s.DeviceClasses.All(),
	}
	if s.overruled.Len() > 0 {
		snapshot.Overruled = s.overruled.Has
	}
	owned := make(map[string]bool, len(s.objects))
	for _, g := range s.groups {
		modelled, nodes := s.model(g)
		snapshot.Groups, snapshot.Nodes = append(snapshot.Groups, modelled...), append(snapshot.Nodes, nodes...)
		for _, n := range nodes {
			owned[n.Object.Name] = true
		}
	}
	for name, node := range s.objects {
		if !owned[name] {
			snapshot.Nodes = append(snapshot.Nodes, packing.Node{Object: node, Pods: s.podsOn[name]})
		}
	}
	snapshot.Pending = slices.DeleteFunc(slices.Clone(s.podsOn[""]), func(pod *corev1.Pod) bool { return s.likeTemplate.Has(pods.TargetNode(pod)) })
	snapshot.CSINodes = slices.DeleteFunc(slices.Clone(s.CSINodes.All()), func(csi *storagev1.CSINode) bool { return s.likeTemplate.Has(csi.Name) })
	return snapshot
}
