package drainer

import (
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/explain/cost"
	"github.com/drover-project/drover/internal/rules/pods"
)

// requestSums follows what the pods of each node request, so that a report costs no pass over the pods.
type requestSums struct {
	mu     sync.Mutex
	byNode map[string]cost.Resources
}

func (s *requestSums) update(before, after *corev1.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(before, -1)
	s.add(after, 1)
}

// add counts a pod for as long as the scheduler does, which includes the time that it takes to terminate.
func (s *requestSums) add(pod *corev1.Pod, delta int) {
	if pod == nil || pod.Spec.NodeName == "" || pods.IsFinished(pod) {
		return
	}
	if s.byNode == nil {
		s.byNode = map[string]cost.Resources{}
	}
	sum := s.byNode[pod.Spec.NodeName]
	sum.Add(cost.ResourcesOf(pods.Requests(pod)), delta)
	if s.byNode[pod.Spec.NodeName] = sum; sum == (cost.Resources{}) {
		delete(s.byNode, pod.Spec.NodeName)
	}
}

func (s *requestSums) of(node string) cost.Resources {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byNode[node]
}

// measureUsage is no part of a decision, and may be called at any time once the caches have synced.
func (d *drainer) measureUsage() cost.Report {
	report := cost.Report{}
	for _, entry := range d.loop.Groups() {
		if entry.Group == nil {
			continue
		}
		for _, n := range entry.Group.Nodes {
			if node := d.nodeOf(n); node != nil && n.HasMachine() {
				usage := report[entry.ID]
				usage.Requested.Add(d.requests.of(n.Name), 1)
				usage.Allocatable.Add(cost.ResourcesOf(node.Status.Allocatable), 1)
				report[entry.ID] = usage
			}
		}
	}
	return report
}
