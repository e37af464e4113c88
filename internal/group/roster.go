package group

import (
	"slices"
	"strings"
	"time"
)

// roster sorts a group's nodes so that a question about all of them costs only as much as there is going on.
// Most nodes just serve, and differ in nothing but their names and their past. One stand-in answers for all of a kind.
type roster struct {
	cohorts []cohort
	// others are the nodes of no cohort, by name.
	others []*Node
}

type cohort struct {
	standIn *Node
	size    int
}

// anonymous returns the node without what tells it from the others of its cohort.
func (n *Node) anonymous() Node {
	a, never := *n, time.Time{}
	a.Name, a.ProviderID, a.AdoptedIdentity, a.HandledNotice, a.CreateFailures = "", "", "", "", 0
	a.RequestedAt, a.CreatedAt, a.ReadySince = never, never, never
	a.CreateUnknownAt, a.StalledAt, a.RepairedAt, a.BrakeLiftedAt = never, never, never, never
	return a
}

// justServes takes an anonymous node. Any field that it doesn't name must be unset, so a new one is safe by default.
func justServes(a *Node) bool {
	return *a == Node{
		Revision: a.Revision, Metadata: a.Metadata, OutdatedRecorded: a.OutdatedRecorded, TokenRemoved: a.TokenRemoved,
		Origin: a.Origin, KubeletVersion: a.KubeletVersion, JoinWarning: a.JoinWarning,
		Machine: MachineRunning, Joined: true, Ready: true, EverAvailable: true,
	}
}

func (r *roster) add(n *Node) {
	if a := n.anonymous(); !justServes(&a) {
		i, _ := findNode(r.others, n.Name)
		r.others = slices.Insert(r.others, i, n)
	} else if i := r.cohortOf(&a); i >= 0 {
		r.cohorts[i].size++
	} else {
		r.cohorts = append(r.cohorts, cohort{new(a), 1})
	}
}

func (r *roster) remove(n *Node) {
	if i, found := findNode(r.others, n.Name); found {
		r.others = slices.Delete(r.others, i, i+1)
	} else if i := r.cohortOf(new(n.anonymous())); r.cohorts[i].size > 1 {
		r.cohorts[i].size--
	} else {
		r.cohorts = slices.Delete(r.cohorts, i, i+1)
	}
}

func (r *roster) cohortOf(a *Node) int {
	for i, c := range r.cohorts {
		if *c.standIn == *a {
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

// Count returns how many nodes match. Here, in Select and in Any, match may be given a stand-in for nodes that just
// serve, so it must not go by their names, identities, times or failed creates.
func (g *Group) Count(match func(*Node) bool) int {
	count := 0
	for _, c := range g.roster.cohorts {
		if match(c.standIn) {
			count += c.size
		}
	}
	for _, n := range g.roster.others {
		if match(n) {
			count++
		}
	}
	return count
}

// Select returns the nodes that match by name, in a slice that the caller may reorder.
func (g *Group) Select(match func(*Node) bool) []*Node {
	candidates := g.roster.others
	if g.anyCohort(match) {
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
	return g.anyCohort(match) || slices.ContainsFunc(g.roster.others, match)
}

func (g *Group) anyCohort(match func(*Node) bool) bool {
	return slices.ContainsFunc(g.roster.cohorts, func(c cohort) bool { return match(c.standIn) })
}

// WithNodes returns the group with other nodes, which are sorted by name.
func (g *Group) WithNodes(nodes []*Node) *Group {
	with := *g
	with.Nodes, with.roster = nodes, roster{}
	for _, n := range nodes {
		with.roster.add(n)
	}
	return &with
}

// put adds a node, or replaces the one of its name. It must not change afterwards.
func (d *Draft) put(n *Node) {
	d.ownNodes()
	if i, found := d.IndexOf(n.Name); found {
		d.roster.remove(d.Nodes[i])
		d.Nodes[i] = n
	} else {
		d.Nodes = slices.Insert(d.Nodes, i, n)
	}
	d.roster.add(n)
}

func (d *Draft) drop(n *Node) {
	d.ownNodes()
	i, _ := d.IndexOf(n.Name)
	d.Nodes = slices.Delete(d.Nodes, i, i+1)
	d.roster.remove(n)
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
		d.roster = roster{slices.Clone(d.roster.cohorts), slices.Clone(d.roster.others)}
	}
}
