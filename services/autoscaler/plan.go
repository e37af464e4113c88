package autoscaler

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/packing"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// The most pods, pod signatures and other groups that a TargetChanged names.
const (
	namedPods         = 10
	namedSignatures   = 10_000
	namedAlternatives = 20
)

// plan is what one look at the cluster comes to.
type plan struct {
	// proposals are by group id.
	proposals map[string]*proposal
	podEvents []podEvent
	requests  []*request
	wakeAt    time.Time
	// void says that the packing was found wrong, so the pods are told nothing of it.
	void bool
	// movesPods says that it names nodes that have pods.
	movesPods bool
}

func (p *plan) proposalFor(g *group.Group) *proposal {
	if p.proposals[g.ID] == nil {
		p.proposals[g.ID] = &proposal{madeFor: targetVersionOf(g)}
	}
	return p.proposals[g.ID]
}

// plan does no I/O and reads no clock. It goes through the cluster's pods only if there is something to pack.
func (s *clusterState) plan() plan {
	if len(s.managed)+len(s.ProvisioningRequests.All()) == 0 {
		s.forget()
		s.usage.update(s)
		return plan{}
	}
	p := plan{proposals: map[string]*proposal{}}
	s.watchSetups()
	for _, g := range s.managed {
		inUse := g.CountByOffering((*group.Node).HasMachine)
		for _, v := range slices.DeleteFunc(nextVariants(g), func(v variant) bool { return inUse[v.offering] == 0 }) {
			if measured := s.measure(g, v); measured != nil {
				p.proposalFor(g).add("", measured, func(latest *group.Group) bool { return isNews(latest, measured) })
			}
		}
	}
	s.reviewBackoffs(&p)
	requests, idle := s.readRequests(&p), s.withoutPinned(s.usage.update(s))
	swaps := s.lookForSwaps()
	if len(idle)+len(requests) > 0 || swaps.any() || s.mayResize() {
		s.pack(&p, requests, idle, swaps)
	} else {
		s.patience, s.burst = nil, burst{}
		s.report(&p, nil)
	}
	p.wakeAt = s.Next
	return p
}

func (s *clusterState) mayResize() bool {
	return slices.ContainsFunc(s.Pods.Indexed(""), s.wantsNode) || slices.ContainsFunc(s.autoscaled, func(g *group.Group) bool {
		return g.Spec.GetAutoscaling().GetSpareNodeCount() > 0 || s.failedPlaces(g) != nil
	})
}

// pack ends at the first step that changes a target. Once that is recorded, the cluster is planned again.
func (s *clusterState) pack(p *plan, requests []*request, idle []candidate, swaps *swapWishes) {
	snapshot := s.load()
	forGrowth := snapshot
	forGrowth.Pending = s.pendingForGrowth(snapshot.Pending)
	packed := packing.ScaleOut(forGrowth)
	if s.judge(p, packed) {
		p.void = true
		s.WakeAt(s.Now)
		return
	}
	// Growth comes first, since a pod waits for it.
	if s.scaleOut(p, packed) || s.giveUpFailedPlaces(p, forGrowth, packed) {
		return
	}
	held, grew := s.serveRequests(p, forGrowth, requests)
	if grew {
		return
	}
	snapshot = s.forRemovals(held.addTo(snapshot))
	// Where a group has several sizes, removing a busy node may not be the best that can be done about it.
	var first, last []candidate
	for _, c := range idle {
		if hasSizes(c.group) && !s.isEmpty(c.node.Name) {
			last = append(last, c)
		} else {
			first = append(first, c)
		}
	}
	if !s.confirmSwaps(p, snapshot) && !s.scaleIn(p, snapshot, first) && !s.startSwap(p, snapshot, swaps, packed.Unplaced) && !s.scaleIn(p, snapshot, s.leftBySwaps(last, swaps)) {
		s.report(p, packed.Unplaced)
	}
}

func (s *clusterState) scaleOut(p *plan, packed packing.Plan) (grew bool) {
	batches := s.burstGoesOn(packed)
	for _, growth := range packed.Growth {
		g := s.groupNamed(growth.Group)
		if batches && hasSizes(g) && len(growth.Pods) > 0 {
			if growth = onlyLargest(g, growth); growth.Add == 0 {
				continue
			}
		}
		change := s.changeFor(g, growth)
		p.proposalFor(g).change = change
		p.addGrowthEvents(growth, change)
	}
	if p.addWaitingEvents(packed); len(packed.Unplaced) > 0 {
		s.WakeAt(s.Now.Add(kube.EventRepeat))
	}
	return len(packed.Growth) > 0
}

func (s *clusterState) changeFor(g *group.Group, growth packing.Growth) *v1.TargetChanged {
	change := &v1.TargetChanged{From: int64(g.Target()), To: int64(g.Target() + growth.Add), Reason: v1.TargetChanged_SPARES_MISSING}
	if len(growth.Pods) == 0 {
		return change
	}
	change.Reason, change.PodCount = v1.TargetChanged_PODS_PENDING, int64(len(growth.Pods))
	for _, pod := range growth.Pods[:min(len(growth.Pods), namedPods)] {
		change.Pods = append(change.Pods, nameOf(pod))
	}
	signatures := sets.New[uint64]()
	for _, pod := range growth.Pods {
		if signatures.Len() < namedSignatures {
			signatures.Insert(s.waitingOf[pod].signature)
		}
	}
	change.PodSignatures, change.Alternatives = sets.List(signatures), alternatives(growth)
	change.Offerings = offeringsOf(g, growth)
	if growth.Spare > 0 {
		change.Detail = fmt.Sprintf("%d of the nodes to stay spare", growth.Spare)
	}
	return change
}

func alternatives(growth packing.Growth) (others []*v1.TargetChanged_Alternative) {
	for _, other := range growth.Passed[:min(len(growth.Passed), namedAlternatives)] {
		others = append(others, &v1.TargetChanged_Alternative{Group: other.Group, Reason: other.Text})
	}
	return others
}

func offeringsOf(g *group.Group, growth packing.Growth) (offerings []*v1.OfferingCount) {
	for _, part := range growth.Parts {
		offerings = append(offerings, &v1.OfferingCount{Offering: offeringNamed(g, part.Offering).Proto(), Count: int64(part.Add)})
	}
	return offerings
}
