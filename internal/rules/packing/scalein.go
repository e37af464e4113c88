package packing

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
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
// A chosen node still counts in topology spread, as a cordoned node does until it is deleted.
func ScaleIn(s Snapshot, candidates Candidates) Removal {
	var result Removal
	if len(candidates.Nodes) == 0 {
		return result
	}
	sh := newShrinker(&s, candidates.Nodes)
	chosen, seen := map[string]int{}, make(map[string]bool, len(candidates.Nodes))
	whyStay := func(name string) string {
		n := sh.candidates[name]
		switch {
		case n == nil:
			return "it is not in the cluster"
		case n.drained:
			return "it is leaving already"
		case n.closed:
			return "it is still starting"
		}
		if limit, ok := candidates.Limits[n.groupName]; ok && chosen[n.groupName] >= limit {
			return fmt.Sprintf("group %s may lose no more nodes now", n.groupName)
		}
		if candidates.Veto != nil {
			if veto := candidates.Veto(name, slices.Clip(result.Remove)); veto != "" {
				return veto
			}
		}
		return sh.remove(n)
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
			chosen[sh.candidates[name].groupName]++
		}
	}
	result.Placements = placements(sh.kept...)
	return result
}

type shrinker struct {
	*model
	destinations []*pool
	candidates   map[string]*node
	spared       []*group
	kept         [][]move
}

func newShrinker(s *Snapshot, names []string) *shrinker {
	sh := &shrinker{model: newModel(s), candidates: make(map[string]*node, len(names))}
	for _, name := range names {
		sh.candidates[name] = nil
	}
	for _, g := range sh.groups {
		if g.Spare > 0 {
			sh.spared = append(sh.spared, g)
		}
	}
	nodes, homeless := sh.load()
	sh.destinations = sh.arrange(nodes, names)
	moves, _ := sh.relocate(enqueue(homeless)) // a pod that fits nowhere loses nothing when a node goes
	sh.keep(moves)
	return sh
}

// load enters the nodes with the pods that are on them. It also returns the pods that need room in any case.
func (sh *shrinker) load() (nodes []*node, homeless []seeker) {
	s, promised := sh.snapshot, promises(sh.snapshot.Pending)
	for _, pod := range s.Pending {
		if seeksNode(pod) {
			homeless = append(homeless, sh.seek(pod))
		}
	}
	pods, tenants := make([][]*corev1.Pod, len(s.Nodes)), make([][]seeker, len(s.Nodes))
	for i := range s.Nodes {
		from := &s.Nodes[i]
		if pods[i] = from.Pods; len(promised[from.Object.Name]) > 0 {
			pods[i] = slices.Concat(from.Pods, promised[from.Object.Name])
		}
		if _, candidate := sh.candidates[from.Object.Name]; !candidate && !from.leaving() {
			continue
		}
		var staying []*corev1.Pod
		tenants[i] = make([]seeker, 0, len(pods[i]))
		for _, r := range sh.residents(pods[i]) {
			if r.movable {
				tenants[i] = append(tenants[i], sh.seek(r.pod))
			} else {
				staying = append(staying, r.pod)
			}
		}
		if pods[i] = staying; from.leaving() {
			homeless, tenants[i] = append(homeless, tenants[i]...), nil
		}
	}
	// No machine may go on the strength of a DaemonSet pod that is not on its node yet.
	daemons := sh.daemons()
	for i := range daemons {
		daemons[i].footprint.doubtful = true
	}
	for i := range s.Nodes {
		from := &s.Nodes[i]
		n := sh.newNode(from, from.Object, from.Starting || from.leaving(), from.leaving())
		nodes = append(nodes, n)
		if _, n.candidate = sh.candidates[n.name]; n.candidate {
			sh.candidates[n.name], n.tenants = n, tenants[i]
		}
		for _, r := range sh.residents(pods[i]) {
			f := sh.footprintOf(r.pod, r.requests)
			f.doubtful = !f.workload && slices.Contains(promised[n.name], r.pod)
			n.put(f, 1)
			if n.candidate {
				n.fix(f)
			}
		}
		if !n.closed {
			n.expect(daemons, from.Object, pods[i])
		}
		for _, t := range n.tenants {
			if t.problem != "" {
				n.put(sh.footprintOf(t.pod, effectiveRequests(t.pod)), 1)
			}
		}
	}
	sh.classify(homeless)
	for _, n := range nodes {
		sh.classify(n.tenants)
		n.house(1)
	}
	return nodes, homeless
}

// house puts the node's tenants on it, with 1, or takes them off, with -1.
func (n *node) house(delta int) {
	for _, t := range n.tenants {
		if t.class != nil {
			n.put(t.class.footprint(), delta)
		}
	}
}

// arrange orders the destinations by how likely they are to stay: busy nodes that aren't candidates, then the
// candidates from the last to the first, and then the empty nodes.
func (sh *shrinker) arrange(nodes []*node, names []string) []*pool {
	slices.SortFunc(nodes, func(a, b *node) int { return cmp.Compare(a.name, b.name) })
	var staying, doubtful, empty []*node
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
		if n := sh.candidates[name]; n != nil && !n.closed && n.workloads > 0 && !listed[n] {
			doubtful, listed[n] = append(doubtful, n), true
		}
	}
	slices.Reverse(doubtful)
	return sh.split(sh.chooseCoarseKeys(nodes), staying, doubtful, empty)
}
