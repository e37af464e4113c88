package packing

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// Plan is what to add.
type Plan struct {
	// Growth has the groups that should grow, by name.
	Growth []Growth
	// Placements has every pod that has room, in an order in which the scheduler could bind them.
	Placements []Placement
	// Unplaced has the pods that no group can take, by namespace and name.
	Unplaced []Unplaced
	// Unsettled is rare, and says that the added nodes change the very packing that asks for them, as they can through
	// spread. The placements then hold only if each comes when its first pod does, and the next call may add more.
	Unsettled bool
}

// Growth is the nodes to add to one group.
type Growth struct {
	Group string
	// Add is how many, of which Spare are to stay empty.
	Add, Spare int
	// Pods are those that the added nodes are for.
	Pods []*corev1.Pod
	// Passed says why the first of the pods went to none of the other groups, by name.
	Passed []Reason
}

// Unplaced is a pod that no group can take. It has either a Problem or the Reasons.
type Unplaced struct {
	Pod *corev1.Pod
	// Problem is why no node would help, such as "its claim data is not bound".
	Problem string
	// Reasons has an entry for each group, by name. Like pods share the slice.
	Reasons []Reason
}

// ScaleOut packs the pending pods, by priority, then large first, then old first, onto existing nodes, then onto those on
// their way, then onto new ones. Of the groups that can take a pod, the one with the greatest sum of its preferred
// weights gets the new node. Ties go to priority, then to least waste, then to the name. Last come the spares.
func ScaleOut(s Snapshot) Plan {
	if !slices.ContainsFunc(s.Pending, needsNode) {
		return Plan{Growth: sparesAlone(&s)}
	}
	var plan Plan
	m := newModel(&s)
	toPlace := make([]podToPlace, 0, len(s.Pending))
	for _, pod := range s.Pending {
		if !needsNode(pod) {
			continue
		}
		if found := m.readDemand(pod); found.problem != "" {
			plan.Unplaced = append(plan.Unplaced, Unplaced{Pod: pod, Problem: found.problem})
		} else {
			toPlace = append(toPlace, found)
		}
	}
	if len(toPlace) == 0 {
		plan.Growth = sparesAlone(&s)
	} else {
		so := scaleOut{model: m, existing: m.loadForGrowth()}
		m.classify(toPlace)
		so.queue = enqueue(toPlace)
		r, settled := so.settle()
		plan.record(m.groups, r)
		plan.Unsettled = !settled
	}
	slices.SortFunc(plan.Unplaced, func(a, b Unplaced) int { return pods.CompareNames(a.Pod, b.Pod) })
	return plan
}

func (p *Plan) record(groups []*group, r round) {
	podsOf := map[*group][]*corev1.Pod{}
	p.Placements = placements(r.moves)
	for _, mv := range r.moves {
		if mv.node.stage == Added {
			podsOf[mv.node.group] = append(podsOf[mv.node.group], mv.pod)
		}
	}
	for i, g := range groups {
		if r.add[i] > 0 {
			spare := r.add[i] - max(0, r.used[i]-g.Coming)
			p.Growth = append(p.Growth, Growth{Group: g.Name, Add: r.add[i], Spare: spare, Pods: podsOf[g], Passed: r.passed[i]})
		}
	}
	for _, l := range r.left {
		for _, t := range l.class.pods[l.placed:] {
			p.Unplaced = append(p.Unplaced, Unplaced{Pod: t.pod, Reasons: l.reasons})
		}
	}
}

// sparesAlone is the growth when there is no pod to place, which needs no model.
func sparesAlone(s *Snapshot) []Growth {
	if !slices.ContainsFunc(s.Groups, func(g Group) bool { return g.toAdd(0, 0) > 0 }) {
		return nil
	}
	empty, nominated := map[string]int{}, nominatedPods(s.Pending)
	for i := range s.Nodes {
		if n := &s.Nodes[i]; IsEmpty(n.Pods) && IsEmpty(nominated[n.Object.Name]) && !n.leaving() && !n.Object.Spec.Unschedulable {
			empty[n.Group]++
		}
	}
	var growth []Growth
	for _, g := range s.Groups {
		if add := g.toAdd(0, empty[g.Name]); add > 0 {
			growth = append(growth, Growth{Group: g.Name, Add: add, Spare: add})
		}
	}
	slices.SortFunc(growth, func(a, b Growth) int { return cmp.Compare(a.Group, b.Group) })
	return growth
}
