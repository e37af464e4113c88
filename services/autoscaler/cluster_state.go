package autoscaler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/rules/pods"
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

	group.Deadlines
	// clusterAhead is how far the times in pods and Nodes are ahead of the log's.
	clusterAhead     time.Duration
	systemNamespaces []string
	groups           []*group.Group
	autoscaled       []*group.Group

	// The rest is filled in by load, since it costs a pass over all pods.
	objects map[string]*corev1.Node
	podsOn  map[string][]*corev1.Pod
}

func newClusterState(groups []*group.Group, from caches, systemNamespaces []string, now time.Time) *clusterState {
	s := &clusterState{caches: from, Deadlines: group.Deadlines{Now: now}, systemNamespaces: systemNamespaces, groups: groups}
	for _, g := range groups {
		if g.Autoscaled() {
			s.autoscaled = append(s.autoscaled, g)
		}
	}
	return s
}

// objectOf returns the Node if it is n's. A Node can register before the log has its machine's provider ID.
func objectOf(g *group.Group, n *group.Node, node *corev1.Node) *corev1.Node {
	if n.Pending() && node != nil && node.Labels[kube.LabelGroupID] == g.ID {
		return node
	}
	return kube.Own(node, n.Identity())
}

// load returns the cluster as the packing sees it. Measured has, by group id, the sizes that the log has yet to get.
func (s *clusterState) load(measured map[string]map[string]string) packing.Snapshot {
	s.objects, s.podsOn = map[string]*corev1.Node{}, map[string][]*corev1.Pod{}
	for _, pod := range s.Pods.All() {
		s.podsOn[pod.Spec.NodeName] = append(s.podsOn[pod.Spec.NodeName], pod)
	}
	for _, node := range s.nodes.All() {
		s.objects[node.Name] = node
	}
	snapshot := packing.Snapshot{
		Pending: s.podsOn[""], DaemonSets: s.DaemonSets.All(), Namespaces: s.Namespaces.All(),
		Claims: s.Claims.All(), Volumes: s.Volumes.All(), StorageClasses: s.StorageClasses.All(),
	}
	owned := make(map[string]bool, len(s.objects))
	for _, g := range s.groups {
		modelled, nodes := s.model(g, measured[g.ID])
		snapshot.Groups, snapshot.Nodes = append(snapshot.Groups, modelled), append(snapshot.Nodes, nodes...)
		for _, n := range nodes {
			owned[n.Object.Name] = true
		}
	}
	for name, node := range s.objects {
		if !owned[name] {
			snapshot.Nodes = append(snapshot.Nodes, packing.Node{Object: node, Pods: s.podsOn[name]})
		}
	}
	return snapshot
}

// unschedulablePods leaves out the pods that the scheduler has yet to try, unless they already hold room on a node.
func unschedulablePods(unbound []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(unbound), func(pod *corev1.Pod) bool {
		return !pods.IsUnschedulable(pod) && !pods.BelongsToNode(pod) && pod.Status.NominatedNodeName == ""
	})
}
