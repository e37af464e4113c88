package autoscaler

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// The most pods and other groups that a TargetChanged names.
const (
	namedPods         = 10
	namedAlternatives = 20
)

// plan is what one look at the cluster comes to.
type plan struct {
	// proposals are by group id.
	proposals map[string]*proposal
	podEvents []podEvent
	wakeAt    time.Time
}

func (p *plan) proposalFor(g *group.Group) *proposal {
	if p.proposals[g.ID] == nil {
		p.proposals[g.ID] = &proposal{madeFor: targetVersionOf(g)}
	}
	return p.proposals[g.ID]
}

// plan does no I/O and reads no clock. It goes through the cluster's pods only if there is something to pack.
func (s *clusterState) plan(idle []candidate) plan {
	if len(s.autoscaled) == 0 {
		return plan{}
	}
	p := plan{proposals: map[string]*proposal{}}
	measured := map[string]map[string]string{}
	for _, g := range s.autoscaled {
		if capacity := s.measure(g); capacity != nil {
			p.proposalFor(g).capacity, measured[g.ID] = capacity, capacity.GetAllocatable()
		}
	}
	idle = s.withoutPinned(idle)
	if len(idle) > 0 || s.mayGrow() {
		snapshot := s.load(measured)
		// Growth comes first, since a pod waits for it. Once it is recorded, the cluster is planned again.
		if grew := s.scaleOut(&p, snapshot); !grew {
			s.scaleIn(&p, snapshot, idle)
		}
	}
	p.wakeAt = s.Next
	return p
}

func (s *clusterState) mayGrow() bool {
	waits := func(pod *corev1.Pod) bool { return pods.IsUnschedulable(pod) && !pods.BelongsToNode(pod) }
	keepsSpares := func(g *group.Group) bool { return g.Spec.GetAutoscaling().GetSpareNodeCount() > 0 }
	return slices.ContainsFunc(s.Pods.Indexed(""), waits) || slices.ContainsFunc(s.autoscaled, keepsSpares)
}

func (s *clusterState) scaleOut(p *plan, snapshot packing.Snapshot) (grew bool) {
	snapshot.Pending = unschedulablePods(snapshot.Pending)
	packed := packing.ScaleOut(snapshot)
	for _, growth := range packed.Growth {
		g := s.autoscaled[slices.IndexFunc(s.autoscaled, func(g *group.Group) bool { return g.Name == growth.Group })]
		change := changeFor(g, growth)
		p.proposalFor(g).change = change
		p.addGrowthEvents(growth, change)
	}
	if p.addWaitingEvents(packed); len(packed.Unplaced) > 0 {
		s.WakeAt(s.Now.Add(kube.EventRepeat))
	}
	return len(packed.Growth) > 0
}

func changeFor(g *group.Group, growth packing.Growth) *v1.TargetChanged {
	change := &v1.TargetChanged{From: int64(g.Target()), To: int64(g.Target() + growth.Add), Reason: v1.TargetChanged_SPARES_MISSING}
	if len(growth.Pods) == 0 {
		return change
	}
	change.Reason, change.PodCount = v1.TargetChanged_PODS_PENDING, int64(len(growth.Pods))
	for _, pod := range growth.Pods[:min(len(growth.Pods), namedPods)] {
		change.Pods = append(change.Pods, pod.Namespace+"/"+pod.Name)
	}
	for _, other := range growth.Passed[:min(len(growth.Passed), namedAlternatives)] {
		change.Alternatives = append(change.Alternatives, &v1.TargetChanged_Alternative{Group: other.Group, Reason: other.Text})
	}
	if growth.Spare > 0 {
		change.Detail = fmt.Sprintf("%d of the nodes to stay spare", growth.Spare)
	}
	return change
}
