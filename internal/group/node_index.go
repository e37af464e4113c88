package group

import (
	"slices"
	"strings"
	"time"
)

// VerifyIndex makes Count, Select and Any compare each answer with a scan of all nodes, and panic if they differ.
// Tests set it before they start.
var VerifyIndex bool

// nodeIndex makes a question about all of a group's nodes cost only as much as there is going on. Most nodes only serve,
// and differ in nothing but their names and timestamps. They are counted in classes, and one sample answers for each class.
type nodeIndex struct {
	classes []nodeClass
	// others are the nodes of no class, sorted by name.
	others []*Node
}

type nodeClass struct {
	sample *Node
	size   int
}

// anonymous returns the node without what tells it from the others of its class.
func (n *Node) anonymous() Node {
	a, never := *n, time.Time{}
	a.Name, a.ProviderID, a.AdoptedIdentity, a.HandledNotice, a.CreateFailures = "", "", "", "", 0
	a.RequestedAt, a.CreatedAt, a.ReadySince, a.NotReadySince, a.ReadyTransition = never, never, never, never, never
	a.CreateUnknownAt, a.StalledAt, a.RepairedAt, a.BrakeLiftedAt = never, never, never, never
	return a
}

// onlyServes takes an anonymous node. Any field that is not listed must be unset, so a new field is safe by default.
func onlyServes(a *Node) bool {
	return *a == Node{
		Revision: a.Revision, Offering: a.Offering, Expired: a.Expired, Metadata: a.Metadata, OutdatedRecorded: a.OutdatedRecorded, TokenRemoved: a.TokenRemoved,
		Origin: a.Origin, KubeletVersion: a.KubeletVersion, JoinWarning: a.JoinWarning,
		Findings: Findings{Held: a.Findings.Held, Empty: a.Findings.Empty, ZonalVolumes: a.Findings.ZonalVolumes}, Cordoned: a.Cordoned, ForeignTaints: a.ForeignTaints,
		Machine: MachineRunning, Joined: true, Ready: true, EverAvailable: true,
	}
}

func (r *nodeIndex) add(n *Node) {
	if a := n.anonymous(); !onlyServes(&a) {
		i, _ := findNode(r.others, n.Name)
		r.others = slices.Insert(r.others, i, n)
	} else if i := r.classOf(&a); i >= 0 {
		r.classes[i].size++
	} else {
		r.classes = append(r.classes, nodeClass{new(a), 1})
	}
}

func (r *nodeIndex) remove(n *Node) {
	if i, found := findNode(r.others, n.Name); found {
		r.others = slices.Delete(r.others, i, i+1)
	} else if i := r.classOf(new(n.anonymous())); r.classes[i].size > 1 {
		r.classes[i].size--
	} else {
		r.classes = slices.Delete(r.classes, i, i+1)
	}
}

func (r *nodeIndex) classOf(a *Node) int {
	for i, c := range r.classes {
		if c.sample.Offering == a.Offering && *c.sample == *a {
			return i
		}
	}
	return -1
}

func findNode(nodes []*Node, name string) (int, bool) {
	return slices.BinarySearchFunc(nodes, name, func(n *Node, name string) int { return strings.Compare(n.Name, name) })
}

// IndexOf returns the place in Nodes of the node of that name.
func (g *Group) IndexOf(name string) (i int, found bool) { return findNode(g.Nodes, name) }

// Node returns the node of that name, or nil.
func (g *Group) Node(name string) *Node {
	if i, found := g.IndexOf(name); found {
		return g.Nodes[i]
	}
	return nil
}

// Count returns how many nodes match. Here, in Select and in Any, match may be given one sample for many nodes, so
// it must not depend on their names, identities, times or failed creates.
func (g *Group) Count(match func(*Node) bool) int {
	g.verifyIndex(match)
	count := 0
	for _, c := range g.index.classes {
		if match(c.sample) {
			count += c.size
		}
	}
	for _, n := range g.index.others {
		if match(n) {
			count++
		}
	}
	return count
}

// CountByOffering is Count for each offering that has a node which matches.
func (g *Group) CountByOffering(match func(*Node) bool) map[Offering]int {
	g.verifyIndex(match)
	counts := map[Offering]int{}
	for _, c := range g.index.classes {
		if match(c.sample) {
			counts[c.sample.Offering] += c.size
		}
	}
	for _, n := range g.index.others {
		if match(n) {
			counts[n.Offering]++
		}
	}
	return counts
}

// Select returns the nodes that match by name, in a slice that the caller may reorder.
func (g *Group) Select(match func(*Node) bool) []*Node {
	g.verifyIndex(match)
	candidates := g.index.others
	if g.anyClass(match) {
		candidates = g.Nodes
	}
	var nodes []*Node
	for _, n := range candidates {
		if match(n) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// Any reports whether a node matches.
func (g *Group) Any(match func(*Node) bool) bool {
	g.verifyIndex(match)
	return g.anyClass(match) || slices.ContainsFunc(g.index.others, match)
}

func (g *Group) anyClass(match func(*Node) bool) bool {
	return slices.ContainsFunc(g.index.classes, func(c nodeClass) bool { return match(c.sample) })
}

func (g *Group) verifyIndex(match func(*Node) bool) {
	if !VerifyIndex {
		return
	}
	indexed := len(g.index.others)
	for _, c := range g.index.classes {
		indexed += c.size
	}
	wrong := func(n *Node) bool {
		if i, found := findNode(g.index.others, n.Name); found {
			return g.index.others[i] != n
		}
		i := g.index.classOf(new(n.anonymous()))
		return i < 0 || match(g.index.classes[i].sample) != match(n)
	}
	if indexed != len(g.Nodes) || slices.ContainsFunc(g.Nodes, wrong) {
		panic("the index of the nodes disagrees with a scan; does the predicate depend on a name or a time?")
	}
}

// WithNodes returns the group with other nodes, which are sorted by name.
func (g *Group) WithNodes(nodes []*Node) *Group {
	with := *g
	with.Nodes, with.index = nodes, nodeIndex{}
	for _, n := range nodes {
		with.index.add(n)
	}
	return &with
}

// put adds a node, or replaces the one of its name. It must not change afterwards.
func (d *Draft) put(n *Node) {
	d.ownNodes()
	if i, found := d.IndexOf(n.Name); found {
		d.index.remove(d.Nodes[i])
		d.Nodes[i] = n
	} else {
		d.Nodes = slices.Insert(d.Nodes, i, n)
	}
	d.index.add(n)
}

func (d *Draft) drop(n *Node) {
	d.ownNodes()
	i, _ := d.IndexOf(n.Name)
	d.Nodes = slices.Delete(d.Nodes, i, i+1)
	d.index.remove(n)
}

// edit replaces a node with a changed copy.
func (d *Draft) edit(n *Node, change func(*Node)) {
	edited := *n
	change(&edited)
	d.put(&edited)
}

// ownNodes copies the nodes only when one changes, since most decisions change none.
func (d *Draft) ownNodes() {
	if !d.ownsNodes {
		d.Nodes, d.ownsNodes = slices.Clone(d.Nodes), true
		d.index = nodeIndex{slices.Clone(d.index.classes), slices.Clone(d.index.others)}
	}
}
