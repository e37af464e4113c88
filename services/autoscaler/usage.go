package autoscaler

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/rules/pods"
)

const (
	// A node whose removal was called off stays for its delay, and at least for retryRemovalAfter. Each further time doubles that.
	retryRemovalAfter, longestRemovalRetry = time.Minute, 24 * time.Hour
	// unusedFor is how long a node that was of no use may go without its delay. It may have yet to boot.
	unusedFor = time.Hour
	// A node that has taken moved pods is not consolidated for restTime, unless its share falls by a quarter.
	restTime, restShare = time.Hour, 0.75
	// A share that changes by this much has not settled.
	shareStep = 0.1
)

// usage knows since when each node has been little used. It is kept in memory alone: after a restart the delays begin
// again, and a node stays longer rather than shorter.
type usage struct {
	nodes map[string]*nodeUsage
	// movingUntil is until when a new pod on a node is taken for one that a scale-in has moved.
	movingUntil time.Time

	mu sync.Mutex
	// touched has the nodes that have changed, or whose pods have, since the last update.
	touched map[string]bool
}

type nodeUsage struct {
	known, empty bool
	share        float64
	lowSince     time.Time
	// busyAt is when it last had a workload.
	busyAt   time.Time
	chosenAt time.Time
	chosen   int
	// settledShare is what the share has stayed near since settledAt.
	settledShare float64
	settledAt    time.Time
	// tookPodsAt is when it last took moved pods, which brought it to tookShare.
	tookPodsAt time.Time
	tookShare  float64
}

// candidate is a node that may go.
type candidate struct {
	group  *group.Group
	node   *group.Node
	object *corev1.Node
	share  float64
	// unused says that it is empty, and was of no use for what it was added for.
	unused bool
	// standsIn says that it goes in place of an idle node, to keep the zones balanced.
	standsIn bool
}

func newUsage() *usage { return &usage{touched: map[string]bool{}} }

func (u *usage) touch(node string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.touched[node] = true
}

func (u *usage) takeTouched() map[string]bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	touched := u.touched
	u.touched = map[string]bool{}
	return touched
}

// restartDelays starts the nodes' delays again, in case they stay after all.
func (u *usage) restartDelays(nodes []string, now time.Time) {
	for _, name := range nodes {
		u.nodes[name] = &nodeUsage{chosenAt: now, chosen: cmp.Or(u.nodes[name], &nodeUsage{}).chosen + 1}
	}
}

// update returns the candidates for a scale-in. It adds up only the pods of the nodes that were touched.
func (u *usage) update(s *clusterState) (idle []candidate) {
	touched, before := u.takeTouched(), u.nodes
	u.nodes = make(map[string]*nodeUsage, len(before))
	moving := s.Now.Before(u.movingUntil)
	if slices.ContainsFunc(s.managed, func(g *group.Group) bool { return g.Any(isMovingPods) }) {
		moving, u.movingUntil = true, s.Now.Add(successorLag)
	}
	for _, g := range s.managed {
		if !g.MaySwap() {
			continue
		}
		for _, n := range g.Nodes {
			used := before[n.Name]
			if used == nil {
				used = &nodeUsage{}
			}
			u.nodes[n.Name] = used
			object := kube.Own(s.nodes.Get(n.Name), n.Identity())
			if object == nil || !n.Available() || n.Unneeded {
				*used = nodeUsage{busyAt: used.busyAt, chosenAt: used.chosenAt, chosen: used.chosen}
				continue
			}
			if !used.known || touched[n.Name] {
				onNode := s.workloadsOn(n.Name)
				used.observe(s.share(object, onNode), moving, s.Now)
				used.empty = packing.IsEmpty(onNode)
			}
			if !used.empty {
				used.busyAt = s.Now
			}
			unused := used.busyAt.Before(n.UnusedAt) && s.Now.Sub(n.UnusedAt) < unusedFor && used.chosen == 0
			switch {
			case !used.idle(s, g) && !unused || !g.ScalesIn():
			case s.Before(used.retryAt(g)):
				s.stays[n.Name] = "its last removal was called off, and the next try has to wait"
			default:
				idle = append(idle, candidate{group: g, node: n, object: object, share: used.share, unused: unused})
			}
		}
	}
	return idle
}

func isMovingPods(n *group.Node) bool { return n.Unneeded && !n.Findings.Empty && !n.Drain.Done }

func (u *nodeUsage) observe(share float64, moving bool, now time.Time) {
	if moving && u.known && share > u.share {
		u.tookPodsAt, u.tookShare = now, share
	}
	if !u.known || math.Abs(share-u.settledShare) >= shareStep {
		u.settledShare, u.settledAt = share, now
	}
	u.known, u.share = true, share
}

// rests reports whether the node has pods that were moved not long ago, and are not to be moved again for a saving.
func (u *nodeUsage) rests(s *clusterState) bool {
	return !u.empty && u.share > restShare*u.tookShare && s.Before(plus(u.tookPodsAt, restTime))
}

// inService returns the group's available nodes that may be chosen now, whatever their shares.
func (u *usage) inService(s *clusterState, g *group.Group) (nodes []candidate) {
	for _, n := range g.Nodes {
		if used := u.nodes[n.Name]; used != nil && used.known && !s.Before(used.retryAt(g)) {
			if object := kube.Own(s.nodes.Get(n.Name), n.Identity()); object != nil {
				nodes = append(nodes, candidate{group: g, node: n, object: object, share: used.share})
			}
		}
	}
	return nodes
}

func (u *usage) isLow(node string) bool {
	return u.nodes[node] != nil && !u.nodes[node].lowSince.IsZero()
}

func (u *nodeUsage) idle(s *clusterState, g *group.Group) bool {
	if !u.empty && u.share >= g.ScaleInThreshold() {
		u.lowSince = time.Time{}
		return false
	}
	u.lowSince = group.Earlier(u.lowSince, s.Now)
	return !s.Before(u.lowSince.Add(g.ScaleInDelay()))
}

// retryAt spares an empty node the doubling, since it has no pod to disturb again.
func (u *nodeUsage) retryAt(g *group.Group) time.Time {
	if u.empty {
		return plus(u.chosenAt, retryRemovalAfter)
	}
	return plus(u.chosenAt, group.ExponentialBackoff(max(retryRemovalAfter, g.ScaleInDelay()), longestRemovalRetry, u.chosen-1))
}

// share is packing.Utilization, or the share of the node's devices that its pods have claimed if that is greater.
func (s *clusterState) share(node *corev1.Node, onNode []*corev1.Pod) float64 {
	claimed := sets.New[[3]string]()
	for _, pod := range onNode {
		for _, reference := range pod.Spec.ResourceClaims {
			name, _, _ := resourceclaim.Name(pod, &reference)
			if name == nil || !pods.IsMovable(pod) {
				continue
			}
			if claim := s.ResourceClaims.Get(pod.Namespace + "/" + *name); claim != nil && claim.Status.Allocation != nil {
				for _, device := range claim.Status.Allocation.Devices.Results {
					claimed.Insert([3]string{device.Driver, device.Pool, device.Device})
				}
			}
		}
	}
	share := packing.Utilization(node, onNode)
	if claimed.Len() == 0 {
		return share
	}
	all, taken := map[string]float64{}, map[string]float64{}
	for _, spec := range s.slicesOf(node.Name) {
		for _, device := range spec.Devices {
			if all[spec.Driver]++; claimed.Has([3]string{spec.Driver, spec.Pool.Name, device.Name}) {
				taken[spec.Driver]++
			}
		}
	}
	for driver, count := range taken {
		share = max(share, count/all[driver])
	}
	return share
}
