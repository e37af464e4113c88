package autoscaler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/rules/pods"
)

// softSpread is where the pods of a workload are that would like to spread over zones.
type softSpread struct {
	// staying leaves out the pods on candidates.
	all, staying zoneCounts
}

func softlySpread(pod *corev1.Pod) (pods.Workload, bool) {
	if spreads := len(pod.Spec.TopologySpreadConstraints); spreads == 0 || len(pods.SoftZoneSpreads(pod)) < spreads || !pods.IsMovable(pod) {
		return pods.Workload{}, false
	}
	return pods.WorkloadOf(pod)
}

func readSoftSpreads(snapshot packing.Snapshot, candidates map[string]candidate) map[pods.Workload]*softSpread {
	spreads := map[pods.Workload]*softSpread{}
	for _, n := range snapshot.Nodes {
		zone := n.Object.Labels[corev1.LabelTopologyZone]
		for _, pod := range n.Pods {
			workload, found := softlySpread(pod)
			if !found || n.Leaving || zone == "" {
				continue
			}
			if spreads[workload] == nil {
				spreads[workload] = &softSpread{zoneCounts{}, zoneCounts{}}
			}
			if spreads[workload].all[zone]++; candidates[n.Object.Name].node == nil {
				spreads[workload].staying[zone]++
			}
		}
	}
	return spreads
}

// keepSoftSpreads ties pods to their zone, if their workload would otherwise leave it. The scheduler never refuses such a pod,
// so nothing else would keep room for it. With evenly, it also ties them unless another zone has fewer.
func (s *clusterState) keepSoftSpreads(snapshot packing.Snapshot, candidates map[string]candidate, evenly bool) {
	if len(s.peers()) == 0 {
		return
	}
	spreads := readSoftSpreads(snapshot, candidates)
	for i := range snapshot.Nodes {
		n := &snapshot.Nodes[i]
		c, zone := candidates[n.Object.Name], n.Object.Labels[corev1.LabelTopologyZone]
		if c.node == nil || s.peers()[c.group.ID] == nil || zone == "" {
			continue
		}
		n.Pods = slices.Clone(n.Pods)
		for j, pod := range n.Pods {
			workload, found := softlySpread(pod)
			if spread := spreads[workload]; found && spread != nil &&
				(spread.staying[zone] == 0 && len(spread.all) > 1 || evenly && !spread.hasFewerThanIn(zone, s.peers()[c.group.ID])) {
				tied := *pod
				tied.Spec.NodeSelector = labels.Merge(pod.Spec.NodeSelector, labels.Set{corev1.LabelTopologyZone: zone})
				n.Pods[j] = &tied
			}
		}
	}
}

func (s *softSpread) hasFewerThanIn(zone string, set *peers) bool {
	for other := range set.counts {
		if s.all[other] < s.all[zone] {
			return true
		}
	}
	return false
}
