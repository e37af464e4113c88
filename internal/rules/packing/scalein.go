package packing

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// Candidates are the nodes that the caller would like to remove.
type Candidates struct {
	// Nodes are their names, in the order in which to try them.
	Nodes []string
	// Veto, if set, says why a node must stay, or returns "". It is asked in order and told which nodes have been chosen
	// so far, so that it can keep a budget.
	Veto func(node string, chosen []string) string
	// Limits is the most nodes to choose from each group. A group that isn't listed has no limit.
	Limits map[string]int
}

// Removal is what the cluster can do without. Both lists follow the order of the candidates.
type Removal struct {
	Remove []string
	Stay   []Stay
	// Placements has the room for the pending pods that fit and the pods of leaving nodes, then for the pods of each
	// chosen node. A pod comes again if the node that it went to is chosen later.
	Placements []Placement
}

// Stay is why a candidate isn't chosen.
type Stay struct {
	Node   string
	Reason string
}

// ScaleIn chooses the candidates whose movable pods all fit on the nodes that remain, once the pending pods and those
// of leaving nodes have taken their room. It leaves each group its spares. Whether a pod may be evicted is for the
// caller to say, through the veto.
//
// The scheduler may bind all of those pods in any order and to any node that fits, so each must find room wherever the
// others land. One that needs room anyway and isn't sure of it keeps only the nodes whose removal could make that worse.
// The work of showing this is bounded: once a call has chosen a node and used it up, the other candidates stay.
//
// A chosen node still counts in topology spread, as a cordoned node does until it is deleted.
func ScaleIn(s Snapshot, candidates Candidates) Removal {
	var result Removal
	if len(candidates.Nodes) == 0 {
		return result
	}
	si := newScaleIn(&s, candidates.Nodes, false)
	chosen, seen := map[string]int{}, make(map[string]bool, len(candidates.Nodes))
	whyStay := func(name string) string {
		n := si.candidates[name]
		switch {
		case n == nil:
			return "it is not in the cluster"
		case n.Draining:
			return "it is leaving already"
		case n.closed:
			return "it is still starting"
		}
		if limit, ok := candidates.Limits[n.groupName]; ok && chosen[n.groupName] >= limit {
			return fmt.Sprintf("group %s may lose no more nodes now", n.groupName)
		}
		if len(result.Remove) > 0 && si.landing.work > si.maxWork {
			return "enough pods are moving already"
		}
		if candidates.Veto != nil {
			if veto := candidates.Veto(name, slices.Clip(result.Remove)); veto != "" {
				return veto
			}
		}
		return si.remove([]*node{n}, false)
	}
	for _, name := range candidates.Nodes {
		if seen[name] {
			continue
		}
		seen[name] = true
		if reason := whyStay(name); reason != "" {
			result.Stay = append(result.Stay, Stay{name, reason})
		} else {
			result.Remove = append(result.Remove, name)
			chosen[si.candidates[name].groupName]++
		}
	}
	result.Placements = placements(si.kept...)
	return result
}

// The work that a call may spend on the order of landing, in looks at a node or a class.
const (
	minWork     = 100_000
	workPerNode = 200
)

type scaleIn struct {
	*model
	destinations []*pool
	candidates   map[string]*node
	withSpares   []*group
	kept         [][]move
	landing      *landing
	maxWork      int
}

// newScaleIn can also make the model ready for new nodes.
func newScaleIn(s *Snapshot, names []string, mayGrow bool) *scaleIn {
	si := &scaleIn{model: newModel(s, mayGrow), candidates: make(map[string]*node, len(names))}
	for _, name := range names {
		si.candidates[name] = nil
	}
	for _, g := range si.groups {
		if g.Spare > 0 {
			si.withSpares = append(si.withSpares, g)
		}
	}
	nodes, pending := si.load()
	si.destinations = si.orderDestinations(nodes, names)
	for _, g := range si.groups {
		if mayGrow {
			si.prepareNewNodes(g)
		}
	}
	si.Settle()
	si.landing, si.maxWork = newLanding(nodes, len(si.Resources)), max(minWork, workPerNode*len(nodes))
	queue := enqueue(pending)
	waiting := moversOf(queue)
	moves, _ := si.relocate(queue) // a pod that fits nowhere loses nothing when a node goes
	si.keep(moves)
	si.landing.start(waiting)
	return si
}

// load registers the nodes with the pods that are on them. It also returns the pods that need room in any case.
func (si *scaleIn) load() (nodes []*node, pending []podToPlace) {
	s, nominated := si.snapshot, nominatedPods(si.snapshot.Pending)
	for _, pod := range s.Pending {
		if needsNode(pod) {
			pending = append(pending, si.readDemand(pod))
		}
	}
	var evicted []podToPlace
	onNode, movable := make([][]*corev1.Pod, len(s.Nodes)), make([][]podToPlace, len(s.Nodes))
	for i := range s.Nodes {
		from := &s.Nodes[i]
		if onNode[i] = from.Pods; len(nominated[from.Object.Name]) > 0 {
			onNode[i] = slices.Concat(from.Pods, nominated[from.Object.Name])
		}
		if _, candidate := si.candidates[from.Object.Name]; !candidate && !from.leaving() {
			continue
		}
		var staying []*corev1.Pod
		movable[i] = make([]podToPlace, 0, len(onNode[i]))
		for _, r := range si.readPods(onNode[i]) {
			if r.movable {
				movable[i] = append(movable[i], si.readDemand(r.pod))
			} else {
				staying = append(staying, r.pod)
			}
		}
		if onNode[i] = staying; from.leaving() {
			evicted, movable[i] = append(evicted, movable[i]...), nil
		}
	}
	// A DaemonSet pod that is not on its node yet must not satisfy an affinity and so let another node go.
	daemons := si.loadDaemons(true)
	for i := range s.Nodes {
		from := &s.Nodes[i]
		var expected pods.Expected
		if from.planned {
			expected = si.groupOf(from).expected()
		}
		n := si.addNode(from, from.Object, expected, from.Starting || from.leaving(), from.leaving())
		if from.planned {
			n.reserveForNodePods(nil)
		}
		nodes = append(nodes, n)
		si.noteClaimants(n, from.Pods)
		si.noteClaimants(n, nominated[n.name])
		if _, n.candidate = si.candidates[n.name]; n.candidate {
			si.candidates[n.name], n.movable = n, movable[i]
		}
		for _, r := range si.readPods(onNode[i]) {
			u := si.UsageOf(r.pod, r.requests)
			u.Tentative = !u.Workload && slices.Contains(nominated[n.name], r.pod)
			n.put(u, 1)
			if n.candidate {
				n.addStaying(u)
			}
		}
		if !n.closed {
			n.reserveForDaemons(daemons, onNode[i])
		}
		for _, t := range n.movable {
			if t.problem != "" {
				n.put(si.UsageOf(t.pod, pods.Requests(t.pod)), 1)
			}
		}
	}
	si.holdClaims()
	for _, p := range evicted {
		si.ReleaseClaims(p.pod, false)
	}
	pending = append(pending, evicted...)
	si.classify(pending)
	for _, n := range nodes {
		si.classify(n.movable)
		n.putMovable(1)
	}
	return nodes, pending
}

// putMovable puts the node's movable on it, with 1, or takes them off, with -1.
func (n *node) putMovable(delta int) {
	for _, t := range n.movable {
		if t.class != nil {
			n.put(t.class.usage(t.moving), delta)
		}
	}
}

// orderDestinations orders the destinations by how likely they are to stay: busy nodes that aren't candidates, then the
// candidates from the last to the first, and then the empty nodes.
func (si *scaleIn) orderDestinations(nodes []*node, names []string) []*pool {
	slices.SortFunc(nodes, func(a, b *node) int { return cmp.Compare(a.name, b.name) })
	var staying, candidates, empty []*node
	for _, n := range nodes {
		switch {
		case n.closed:
		case n.workloads == 0:
			empty = append(empty, n)
		case !n.candidate:
			staying = append(staying, n)
		}
	}
	listed := make(map[*node]bool, len(names))
	for _, name := range names {
		if n := si.candidates[name]; n != nil && !n.closed && n.workloads > 0 && !listed[n] {
			candidates, listed[n] = append(candidates, n), true
		}
	}
	slices.Reverse(candidates)
	return si.split(si.chooseCoarseKeys(nodes), staying, candidates, empty)
}
