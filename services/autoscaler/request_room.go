package autoscaler

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// triesPerPlan keeps a long queue of requests from holding up the pods that wait.
const triesPerPlan = 5

// room is where the packing has put the pods of one request.
type room struct {
	packing.Plan

	future futurePods
	// placed has those pods that have room, and coming how many of them wait for a node.
	placed  []packing.Placement
	coming  int
	growing sets.Set[string]
}

// serveRequests packs each request's pods after the waiting pods, and after those of the requests before it. It returns
// the pods that hold room for requests. Once a request makes a group grow, the others wait for the next plan.
func (s *clusterState) serveRequests(p *plan, snapshot packing.Snapshot, requests []*request) (held futurePods, grew bool) {
	tries := 0
	for turn, r := range requests {
		booked := r.is(conditionProvisioned)
		if !booked && len(r.ordered) == 0 {
			if s.Before(r.retryAt) {
				continue
			}
			if tries++; tries > triesPerPlan {
				s.WakeAt(s.Now.Add(shortestCooldown))
				continue
			}
		}
		if count := r.podCount(); count > mostRequestedPods {
			s.fail(p, r, "InvalidRequest", fmt.Sprintf("it is for %d pods; make requests for at most %d", count, mostRequestedPods))
			continue
		}
		future, err := s.futurePodsOf(r, turn)
		if err != nil {
			if !booked {
				s.refuse(p, r, err.Error())
			}
			continue
		}
		found := findRoom(held.addTo(snapshot), future)
		if found.coming > 0 {
			if actual, differs := s.withActualLabels(snapshot); differs {
				if now := findRoom(held.addTo(actual), future); now.coming+len(now.Unplaced) == 0 {
					found = now
				}
			}
		}
		if !booked {
			if s.awaitsReplacement(r) {
				s.hold(&held, r, found)
				continue
			}
			if why := s.whyNotAll(r, found); why != "" {
				s.refuse(p, r, why)
				continue
			}
			if s.order(p, r, found) {
				return held, true
			}
			if found.coming == 0 {
				s.tell(r, conditionProvisioned, metav1.ConditionTrue, "CapacityIsProvisioned", "there is room for "+group.Plural(r.podCount(), "pod"))
			}
		}
		s.hold(&held, r, found)
	}
	return held, false
}

func findRoom(snapshot packing.Snapshot, future futurePods) room {
	found, own := room{Plan: packing.ScaleOut(future.addTo(snapshot)), future: future, growing: sets.New[string]()}, sets.New(future.pods...)
	for _, at := range found.Placements {
		if !own.Has(at.Pod) {
			continue
		}
		if found.placed = append(found.placed, at); at.Stage != packing.Existing {
			found.coming++
		}
		if at.Stage == packing.Added {
			found.growing.Insert(at.Group)
		}
	}
	found.Unplaced = slices.DeleteFunc(found.Unplaced, func(left packing.Unplaced) bool { return !own.Has(left.Pod) })
	return found
}

// withActualLabels has the nodes as they are, if only their labels look unfinished. The scheduler would bind a pod there that
// can do without those labels, but a request's pods don't exist until it is provisioned.
func (s *clusterState) withActualLabels(snapshot packing.Snapshot) (_ packing.Snapshot, differs bool) {
	snapshot.Nodes, snapshot.CSINodes = slices.Clone(snapshot.Nodes), slices.Clone(snapshot.CSINodes)
	for i, modelled := range snapshot.Nodes {
		name := modelled.Object.Name
		if seen := s.setups[name]; seen == nil || !seen.marked || !s.likeTemplate.Has(name) {
			continue
		}
		g, node := s.groupNamed(modelled.Group), s.objects[name]
		if n := g.Node(name); n.Available() && ready(g, n, node) && !s.isClosedOrShort(g, n, node) {
			snapshot.Nodes[i], differs = packing.Node{Object: node, Pods: s.podsOn[name], Group: g.Name, Offering: modelled.Offering}, true
			if csi := s.CSINodes.Get(name); csi != nil {
				snapshot.CSINodes = append(snapshot.CSINodes, csi)
			}
		}
	}
	return snapshot, differs
}

// awaitsReplacement is true during the short pause after one of the request's nodes has failed, in which its group takes no pod.
func (s *clusterState) awaitsReplacement(r *request) bool {
	return slices.ContainsFunc(r.ordered, func(g *group.Group) bool { return !outOfStock(g) && s.Before(g.RequestBackoffUntil()) })
}

// whyNotAll says why the request can't have room for all its pods, or returns "".
func (s *clusterState) whyNotAll(r *request, found room) string {
	all := r.podCount()
	switch {
	case r.Spec.ProvisioningClassName == classCheckCapacity && found.coming+len(found.Unplaced) > 0:
		return fmt.Sprintf("the nodes that exist have room for %d of its %s", all-found.coming-len(found.Unplaced), group.Plural(all, "pod"))
	case len(found.Unplaced) > 0:
		left := found.Unplaced[0]
		text := group.Join(fmt.Sprintf("no group can grow for %d of its %s", len(found.Unplaced), group.Plural(all, "pod")), ": ", left.Problem)
		for _, reason := range left.Reasons {
			text += fmt.Sprintf("; not %s: %s", reason.Group, reason.Text)
		}
		return text
	}
	for _, g := range r.ordered {
		order := g.Scaling.OrderFor(string(r.UID))
		// That is time for a node that fails to be replaced once.
		if limit := 2 * g.Strategy.StartupTimeout; found.coming > 0 && s.Reached(order.Since.Add(limit)) {
			return fmt.Sprintf("the nodes of group %s were not ready within %s", g.Name, group.RoughDuration(limit))
		}
		empty, _ := s.nodesSince(g, order.Since)
		for _, x := range empty {
			if found.growing.Has(g.Name) && !s.booked.has(x.Name) && !slices.ContainsFunc(found.placed, func(at packing.Placement) bool { return at.Node == x.Name }) {
				return "node " + x.Name + " was added for it, and takes none of its pods"
			}
		}
	}
	return ""
}

// refuse ends the request's orders if it has any. What becomes of it then is decided once the log has that.
func (s *clusterState) refuse(p *plan, r *request, why string) {
	switch {
	case len(r.ordered) > 0:
		s.endOrders(p, r, why)
	case strings.EqualFold(r.Spec.Parameters[parameterNoRetry], "true"):
		s.fail(p, r, "CapacityIsNotFound", why)
	default:
		s.tell(r, conditionProvisioned, metav1.ConditionFalse, "CapacityIsNotFound", why)
		r.retryAt = s.Now.Add(requestRetry)
		s.WakeAt(r.retryAt)
	}
}

// order proposes the nodes that the request lacks, and reports whether there are any.
func (s *clusterState) order(p *plan, r *request, found room) (grew bool) {
	if found.coming > 0 {
		s.tell(r, conditionProvisioned, metav1.ConditionFalse, "CapacityIsOnItsWay", "nodes for its pods are on their way")
	}
	for _, growth := range found.Growth {
		if found.growing.Has(growth.Group) {
			g := s.groupNamed(growth.Group)
			grew = true
			p.proposalFor(g).change = &v1.TargetChanged{
				From: int64(g.Target()), To: int64(g.Target() + growth.Add), Reason: v1.TargetChanged_PROVISIONING_REQUEST,
				Request: r.String(), RequestUid: string(r.UID), PodCount: int64(len(growth.Pods)), Alternatives: alternatives(growth),
				Offerings: offeringsOf(g, growth),
			}
		}
	}
	return grew
}

// bookings has, by node, the request that it is kept for.
type bookings map[string]string

func (b bookings) has(node string) bool { return b[node] != "" }

// hold nominates the request's pods to the nodes that have room for them. Those of a booking that has lost its room hold none.
func (s *clusterState) hold(held *futurePods, r *request, found room) {
	held.claims, held.resourceClaims = append(held.claims, found.future.claims...), append(held.resourceClaims, found.future.resourceClaims...)
	for _, at := range found.placed {
		switch pod := new(*at.Pod); {
		case at.Stage == packing.Existing:
			pod.Status.NominatedNodeName, s.booked[at.Node] = at.Node, r.String()
			held.pods = append(held.pods, pod)
		case !r.is(conditionProvisioned):
			held.pods = append(held.pods, pod)
		}
	}
}
