package group

import (
	"errors"
	"slices"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Leftovers is what a drain left on a node for after its machine's deletion: pods, attached volumes, and the claims of local volumes.
type Leftovers struct {
	// Drained is set until they are seen to.
	Drained *v1.NodeDrained
	// Since is when the machine was deleted.
	Since time.Time
	// Detached is set once the Node is no longer needed for the volumes to detach.
	Detached bool
}

// FinalizingNode is a Node that has left the group, and that other controllers' finalizers keep.
type FinalizingNode struct {
	Name, Identity string
	Finalizers     []string
}

// HasLeftovers reports whether the node's machine is deleted, and the drainer has yet to clean up after it.
func (n *Node) HasLeftovers() bool { return n.Machine == MachineDeleted && n.Leftovers.Drained != nil }

// AwaitsDetach reports whether the Node of a deleted machine has to stay, because Kubernetes force-detaches volumes only from
// a Node that exists and has the out-of-service taint.
func (n *Node) AwaitsDetach() bool { return n.HasLeftovers() && !n.Leftovers.Detached }

// FindFinalizing returns the place of a Node in Finalizing, or -1.
func (g *Group) FindFinalizing(name string) int {
	return slices.IndexFunc(g.Finalizing, func(f FinalizingNode) bool { return f.Name == name })
}

func (d *Draft) nodeDeleted(n *Node, e *v1.NodeDeleted) {
	if d.drop(n); len(e.GetFinalizers()) > 0 {
		d.Finalizing = append(slices.Clip(d.Finalizing), FinalizingNode{n.Name, n.Identity(), e.GetFinalizers()})
	}
}

func (d *Draft) nodeFinalized(name string) error {
	i := d.FindFinalizing(name)
	if i < 0 {
		return errors.New("no finalizer kept such a Node")
	}
	d.Finalizing = slices.Delete(slices.Clone(d.Finalizing), i, i+1)
	return nil
}

func describeFinalizers(finalizers []string) string {
	return "its machine is deleted, and the finalizer " + SomeOf(finalizers, len(finalizers), shownNames) + " keeps its Node"
}

func fillFinalizerWait(w *Wait, g *Group, n *Node) {
	if i := g.FindFinalizing(n.Name); i >= 0 {
		w.setCause(describeFinalizers(g.Finalizing[i].Finalizers))
	}
}
