package autoscaler

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// daemon is a DaemonSet with what its template says.
type daemon struct {
	*appsv1.DaemonSet

	filter   *pods.NodeFilter
	requests corev1.ResourceList
}

// readDaemons returns the DaemonSets by pods.NodePodName.
func (s *clusterState) readDaemons() map[string]daemon {
	daemons := map[string]daemon{}
	for _, set := range s.DaemonSets.All() {
		pod := pods.DaemonSetPod(set)
		daemons[pods.DaemonSetName(set)] = daemon{set, pods.NewNodeFilter(pod), pods.Requests(pod)}
	}
	return daemons
}

// templateHash is zero for a pod that has no DaemonSet.
func (d daemon) templateHash() uint64 {
	if d.DaemonSet == nil {
		return 0
	}
	parts := []string{string(d.UID)}
	for name, amount := range formatAmounts(d.requests) {
		parts = append(parts, name+"="+amount)
	}
	slices.Sort(parts)
	return pods.Hash(parts...)
}

// learnNodePods returns the pods of which a DaemonSet's template says too little, as it does under a LimitRange or a webhook,
// or of which there is no template at all.
func (s *clusterState) learnNodePods(known *v1.NodeTraits, samples []sample) (learnt []*v1.NodePod) {
	newest, count := map[string]*corev1.Pod{}, map[string]int{}
	for _, x := range samples {
		for name, pod := range s.podsThatBelongTo(x.Name) {
			newest[name] = pod
			count[name]++
		}
	}
	byName := map[string]*v1.NodePod{}
	for _, before := range known.GetPods() {
		if before.GetTemplate() == s.daemons()[before.GetName()].templateHash() && (newest[before.GetName()] != nil || !samples[0].mature) {
			byName[before.GetName()] = before
		}
	}
	for name, pod := range newest {
		d := s.daemons()[name]
		orphaned := d.DaemonSet == nil && pods.DaemonSetOf(pod) != "" && metav1.GetControllerOfNoCopy(pod).APIVersion == appsv1.SchemeGroupVersion.String()
		if orphaned || d.DaemonSet == nil && byName[name] == nil && count[name] < len(samples) {
			continue
		}
		// The pod may be older than its template.
		requests, exceeds := corev1.ResourceList{}, d.DaemonSet == nil
		maps.Copy(requests, d.requests)
		for resource, amount := range pods.Requests(pod) {
			if amount.Cmp(requests[resource]) > 0 {
				requests[resource], exceeds = amount, true
			}
		}
		if delete(byName, name); exceeds {
			byName[name] = &v1.NodePod{Name: name, Requests: formatAmounts(requests), Template: d.templateHash()}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		learnt = append(learnt, byName[name])
	}
	return learnt
}

// podsThatBelongTo returns them by pods.NodePodName. A DaemonSet's pod counts while it still waits for room there.
func (s *clusterState) podsThatBelongTo(node string) map[string]*corev1.Pod {
	found := map[string]*corev1.Pod{}
	for _, pod := range slices.Concat(s.Pods.Indexed(node), s.unboundDaemonPods()[node]) {
		if !pods.BelongsToNode(pod) || !pods.IsActive(pod) {
			continue
		}
		if name := pods.NodePodName(pod); found[name] == nil || olderFirst(found[name], pod) < 0 {
			found[name] = pod
		}
	}
	return found
}

func (s *clusterState) readUnboundDaemonPods() map[string][]*corev1.Pod {
	byNode := map[string][]*corev1.Pod{}
	for _, pod := range s.Pods.Indexed("") {
		if node := pods.TargetNode(pod); node != "" {
			byNode[node] = append(byNode[node], pod)
		}
	}
	return byNode
}

// nodePodsOf leaves out what was learnt of a DaemonSet that has since changed its requests, or gone.
func (s *clusterState) nodePodsOf(traits *v1.NodeTraits) map[string]corev1.ResourceList {
	requests := map[string]corev1.ResourceList{}
	for _, pod := range traits.GetPods() {
		if pod.GetTemplate() == s.daemons()[pod.GetName()].templateHash() {
			requests[pod.GetName()] = parseAmounts(pod.GetRequests())
		}
	}
	return requests
}
