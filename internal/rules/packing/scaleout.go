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
	// Parts divides the nodes that are for pods among the group's offerings, if it has several.
	Parts []Part
}

// Part is the nodes of one offering that are added for some pods.
type Part struct {
	Offering string
	Add      int
	Pods     []*corev1.Pod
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
// weights gets the new node. Ties go to priority. Among peers the zone comes next, and then what makes the new nodes
// cheapest together. Last come the spares.
func ScaleOut(s Snapshot) Plan {
	plan, cost := scaleOutOnce(s)
	if spread, better := spreadOverAllZones(s, plan, cost); better {
		return spread
	}
	return plan
}

// scaleOutOnce also returns what the added nodes cost, if there are pods to place.
func scaleOutOnce(s Snapshot) (plan Plan, cost float64) {
	if !slices.ContainsFunc(s.Pending, needsNode) {
		return Plan{Growth: sparesAlone(&s)}, 0
	}
	m := newModel(&s, true)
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
		so.queue, so.sizes = enqueue(toPlace), m.hasChoice()
		r, settled := so.settle()
		plan.record(m.owners, r)
		plan.Unsettled = !settled
		for _, g := range m.groups {
			cost += g.cost * float64(r.add[g.index])
		}
	}
	slices.SortFunc(plan.Unplaced, func(a, b Unplaced) int { return pods.CompareNames(a.Pod, b.Pod) })
	return plan, cost
}

func (p *Plan) record(owners []*owner, r round) {
	podsOf, podsOfOwner := map[*group][]*corev1.Pod{}, map[*owner][]*corev1.Pod{}
	p.Placements = placements(r.moves)
	for _, mv := range r.moves {
		if mv.node.stage == Added {
			g := cmp.Or(r.resized[mv.node], mv.node.group)
			podsOf[g], podsOfOwner[g.owner] = append(podsOf[g], mv.pod), append(podsOfOwner[g.owner], mv.pod)
		}
	}
	for _, o := range owners {
		growth := Growth{Group: o.name(), Pods: podsOfOwner[o]}
		for _, g := range o.offerings {
			forPods := max(0, min(r.used[g.index]-g.Coming, r.add[g.index]))
			if growth.Add, growth.Spare = growth.Add+r.add[g.index], growth.Spare+r.add[g.index]-forPods; forPods > 0 && len(o.offerings) > 1 {
				growth.Parts = append(growth.Parts, Part{g.Offering, forPods, podsOf[g]})
			}
			if growth.Passed == nil {
				growth.Passed = r.passed[g.index]
			}
		}
		if growth.Add > 0 {
			p.Growth = append(p.Growth, growth)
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
	if !slices.ContainsFunc(s.Groups, func(g Group) bool { return g.Spare > g.Coming && g.room() > 0 }) {
		return nil
	}
	groups := make([]*group, len(s.Groups))
	for i := range s.Groups {
		groups[i] = &group{Group: &s.Groups[i]}
	}
	owners, byName := ownersOf(groups)
	nominated := nominatedPods(s.Pending)
	for i := range s.Nodes {
		n := &s.Nodes[i]
		if o := byName[n.Group]; o != nil && IsEmpty(n.Pods) && IsEmpty(nominated[n.Object.Name]) && !n.leaving() && !n.Object.Spec.Unschedulable {
			o.empty++
		}
	}
	var plan Plan
	r := round{used: make([]int, len(groups)), add: make([]int, len(groups)), passed: make([][]Reason, len(groups))}
	for _, o := range owners {
		o.toAdd(r.used, r.add)
	}
	plan.record(owners, r)
	return plan.Growth
}
