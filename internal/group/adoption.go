package group

import (
	"errors"
	"maps"
	"slices"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// ControlPlaneRoles are the keys of the labels and taints by which installers mark a control plane's Nodes.
var ControlPlaneRoles = []string{
	"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "node-role.kubernetes.io/controlplane", "node-role.kubernetes.io/etcd",
}

// Origin says where a node's machine came from, and so what Drover may do to it.
type Origin int

// The origins. All but Created are of adopted nodes. Checkpoints hold their numbers.
const (
	// Created means that Drover asked the provider for the machine.
	Created Origin = iota
	// Unidentified means that the provider has yet to look for the machine.
	Unidentified
	// Identified means that the provider has it, so Drover restarts and deletes it like one that it created.
	Identified
	// Unmanaged means that the provider doesn't have it. Drover only drains the node, and leaves it to its owner.
	Unmanaged
)

// Adoption is the progress of spec.adopt.
type Adoption struct {
	// Matching is set from a change of the selector until its Nodes are members. Round counts those changes.
	Matching bool
	Round    int
	// Error says why the Nodes can't be matched.
	Error string
	// Unconfirmed is set while any adopted node is Unconfirmed.
	Unconfirmed bool
	// Surge is how many nodes a rollout had above the target when the adoption began. They don't count against the target.
	Surge int
	// Names lists every node that the group has ever adopted. Their names lack the group's prefix, so only this list ties
	// them to it.
	Names []string
	// AwaitingOwner are the drained Nodes that have left the group, and that their owner has yet to deal with.
	AwaitingOwner []LeftNode
}

// LeftNode is a Node that was left to its owner.
type LeftNode struct{ Name, Identity string }

// noMetadata stands for the labels and taints of an adopted node, which are not from Drover.
var noMetadata = &Metadata{}

// Adopting reports whether the group's membership is still being settled. No node is added or retired meanwhile.
func (g *Group) Adopting() bool { return g.Adoption.Matching || g.Adoption.Unconfirmed }

// Selector returns the labels of the Nodes that the group is to adopt, or none if it is to adopt no Node.
func (g *Group) Selector() map[string]string {
	if g.Deleting() {
		return nil
	}
	return g.Spec.GetAdopt().GetNodeSelector()
}

// Adopted reports whether the node existed before it was in the group.
func (n *Node) Adopted() bool { return n.Origin != Created }

// Restartable reports whether the provider can restart the node's machine.
func (n *Node) Restartable() bool { return n.Origin == Created || n.Origin == Identified }

// Identity returns the value that tells this node's Node object from another of the same name.
func (n *Node) Identity() string {
	if n.Adopted() {
		return n.AdoptedIdentity
	}
	return n.ProviderID
}

// followSelector starts a round of matching if the next spec changes the selector. Removing the selector matters only while
// nodes can still be given back.
func (d *Draft) followSelector(next *v1.NodeGroupSpec) {
	selector := next.GetAdopt().GetNodeSelector()
	if !maps.Equal(selector, d.Spec.GetAdopt().GetNodeSelector()) && (len(selector) > 0 && !d.Deleting() || d.Adopting()) {
		if !d.Adopting() {
			d.Adoption.Surge = d.surge()
		}
		d.Adoption.Matching, d.Adoption.Error = true, ""
		d.Adoption.Round++
	}
}

// surge counts the nodes that a rollout has above the target. On hold, the target may be an old one.
func (g *Group) surge() int {
	if g.Spec == nil || g.OnHold() || !g.Reconciling {
		return 0
	}
	most, _ := g.Strategy.Limits(g.Target())
	return min(most, max(0, g.retainedCount()-g.Target()-g.Surplus))
}

// undoForAdoptedNodes moves adopted nodes along when a failed revision is undone. They were not made from it, so the undo
// must not replace them.
func (d *Draft) undoForAdoptedNodes(to int64) {
	if failed := d.Current().Number; d.RevisionFailed() && d.Revision(to) != nil {
		for _, n := range d.Select(func(n *Node) bool { return n.Adopted() && n.Revision == failed }) {
			d.edit(n, func(n *Node) { n.moveTo(d.Revision(to).Revision) })
		}
	}
}

// moveTo has an adopted node count as one of another revision.
func (n *Node) moveTo(r *v1.Revision) {
	if n.Revision = r.GetNumber(); TypeIndex(r, n.Offering) < 0 {
		n.Offering = FirstOffering(r).In(n.Offering.Zone)
	}
}

func (d *Draft) nodeAdopted(name string, e *v1.NodeAdopted) error {
	if d.Node(name) != nil || d.Revision(e.GetRevision()) == nil || e.GetIdentity() == "" || !d.Adoption.Matching && !d.OnHold() {
		return errors.New("the node exists, its revision or identity is missing, or the group is not adopting")
	}
	// It has served, so it has the protection of the budget and the brake from the start.
	d.put(&Node{
		Name: name, Revision: e.GetRevision(), Metadata: noMetadata, RequestedAt: e.GetJoinedAt().AsTime(),
		Offering: OfferingOrFirst(d.Revision(e.GetRevision()).Revision, e.GetOffering()),
		Origin:   Unidentified, AdoptedIdentity: e.GetIdentity(), KubeletVersion: e.GetKubeletVersion(), Unconfirmed: !d.OnHold(),
		Machine: MachineRunning, CreatedAt: d.now, TokenRemoved: true, Joined: true, EverAvailable: true,
		NotReadyReason: "the observer has not looked at it since its adoption",
	})
	d.Adoption.Unconfirmed = d.Adoption.Unconfirmed || !d.OnHold()
	if !slices.Contains(d.Adoption.Names, name) {
		d.Adoption.Names = append(slices.Clip(d.Adoption.Names), name)
	}
	d.forgetLeftNode(name)
	d.Strays = slices.DeleteFunc(d.Strays, func(s Stray) bool { return s.Name == name })
	if d.OnHold() {
		d.Revision(e.GetRevision()).HadAdopted = true
	}
	d.HasHistory, d.Reconciling = true, true
	return nil
}

func (d *Draft) selectorMatched() error {
	if !d.Adoption.Matching {
		return errors.New("no selector waits to be matched")
	}
	d.Adoption.Matching, d.Adoption.Error, d.HasHistory, d.Reconciling = false, "", true, true
	return nil
}

// retainedCount counts the nodes that the group would keep if its target allowed.
func (g *Group) retainedCount() int {
	return g.Count(func(n *Node) bool { return n.Active() && !n.Unneeded })
}

// adoptedSize is what the group would have once a rollout's surge is gone.
func (g *Group) adoptedSize() int { return g.retainedCount() - g.Adoption.Surge }

// followAdoption confirms the adopted nodes once the group has room for all, or a user accepts that it hasn't.
// Until then a selector that matches too much has cost nothing, and the nodes can be given back.
func (d *Draft) followAdoption(event *v1.Event) {
	if !d.Adoption.Unconfirmed {
		return
	}
	// Until the adoption is confirmed, a change of the template corrects a mistake, and must not outdate the adopted nodes.
	current := d.Current().Number
	for _, n := range d.Select(func(n *Node) bool { return n.Unconfirmed && n.Revision != current }) {
		d.edit(n, func(n *Node) { n.moveTo(d.Current().Revision) })
	}
	if d.Adoption.Matching || d.OnHold() {
		return
	}
	if unconfirmed := d.Select(func(n *Node) bool { return n.Unconfirmed && n.Active() }); len(unconfirmed) > 0 {
		size := d.adoptedSize()
		if d.Deleting() || size > d.Target() && event.GetRolloutResumed() == nil {
			return
		}
		if size > d.Target() {
			// The autoscaler takes it from there.
			d.setTarget(size)
		}
		d.Surplus, d.Current().HadAdopted = max(d.Surplus, size-d.Target()), true
		for _, n := range unconfirmed {
			d.edit(n, func(n *Node) { n.Unconfirmed = false })
		}
	}
	d.Adoption.Unconfirmed = false
}

func (d *Draft) leftToOwner(n *Node, e *v1.NodeLeftToOwner) {
	if d.drop(n); !e.GetGone() {
		d.Adoption.AwaitingOwner = append(slices.Clip(d.Adoption.AwaitingOwner), LeftNode{n.Name, n.Identity()})
	}
}

// forgetLeftNode reports whether a Node of this name awaited its owner.
func (d *Draft) forgetLeftNode(name string) bool {
	i := slices.IndexFunc(d.Adoption.AwaitingOwner, func(left LeftNode) bool { return left.Name == name })
	if i >= 0 {
		d.Adoption.AwaitingOwner = slices.Delete(slices.Clone(d.Adoption.AwaitingOwner), i, i+1)
	}
	return i >= 0
}
