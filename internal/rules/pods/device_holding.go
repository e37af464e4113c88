package pods

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// allocation is the devices of one claim.
type allocation struct {
	devices  []resourcev1.DeviceRequestAllocationResult
	pools    []*devicePool
	selector *nodeaffinity.LazyErrorNodeSelector
	// moving says that it was made for a pod that the scheduler may yet bind elsewhere.
	moving bool
}

func (x *deviceIndex) newAllocation(result *resourcev1.AllocationResult, moving bool) *allocation {
	a := &allocation{devices: result.Devices.Results, moving: moving}
	for _, device := range a.devices {
		a.pools = append(a.pools, x.pool(device.Driver, device.Pool))
	}
	if result.NodeSelector != nil {
		a.selector = nodeaffinity.NewLazyErrorNodeSelector(result.NodeSelector)
	}
	return a
}

func (a *allocation) reaches(node *corev1.Node) bool {
	if a.selector == nil {
		return true
	}
	matches, _ := a.selector.Match(node)
	return matches
}

func (a *allocation) hold(held bool) {
	if a == nil {
		return
	}
	for _, p := range a.pools {
		if p.changes++; !a.moving {
			p.settledChanges++
		}
		if held {
			p.held[a] = true
		} else {
			delete(p.held, a)
		}
	}
}

// set replaces the claim's allocation. Either may be nil.
func (c *deviceClaim) set(a *allocation) {
	if c.allocation != a {
		c.allocation.hold(false)
		a.hold(true)
		c.allocation = a
	}
}

func (c *deviceClaim) isAllocated(settled bool) bool {
	return c.allocation != nil && (!settled || !c.allocation.moving)
}

// ClaimChanges records what some claims were before they changed.
type ClaimChanges []claimChange

type claimChange struct {
	claim      *deviceClaim
	allocation *allocation
	holders    holders
}

// Undo takes the changes back. Later ones must have been taken back already.
func (changes ClaimChanges) Undo() {
	for _, was := range slices.Backward(changes) {
		was.claim.set(was.allocation)
		was.claim.holders = was.holders
	}
}

// TracksClaims reports whether any pod to be placed has resource claims. If none has, HoldClaims does nothing.
func (m *Model) TracksClaims() bool { return m.devices != nil }

// HoldClaims makes a pod on the node a user of its resource claims, and allocates those that aren't yet, if they fit.
// For moving, see Usage.Moving.
func (m *Model) HoldClaims(pod *corev1.Pod, n *Node, moving bool) (changes ClaimChanges) {
	if m.devices == nil {
		return nil
	}
	var open []*deviceClaim
	var specs []*claimSpec
	claims, _ := m.devices.claimsOf(pod)
	for _, claim := range claims {
		changes = append(changes, claimChange{claim, claim.allocation, claim.holders})
		if claim.holders.add(1, moving); claim.allocation == nil {
			open, specs = append(open, claim), append(specs, m.devices.specOf(claim))
		}
	}
	if len(open) > 0 {
		for i, result := range m.devices.allocate(n, specs).results {
			open[i].set(m.devices.newAllocation(&result, moving))
		}
	}
	return changes
}

// ReleaseClaims takes an evicted pod off its resource claims, and frees those that have no other user.
func (m *Model) ReleaseClaims(pod *corev1.Pod, moving bool) (changes ClaimChanges) {
	if m.devices == nil {
		return nil
	}
	claims, _ := m.devices.claimsOf(pod)
	for _, claim := range claims {
		changes = append(changes, claimChange{claim, claim.allocation, claim.holders})
		switch claim.holders.add(-1, moving); {
		case claim.pinned || claim.holders.settled > 0:
		case claim.holders.moving == 0:
			claim.set(nil)
		case claim.isAllocated(true):
			// All of its pods may be gone at once, and then it is allocated anew.
			loose := *claim.allocation
			loose.moving = true
			claim.set(&loose)
		}
	}
	return changes
}
