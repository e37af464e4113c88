package group

import (
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Scaling is what the autoscaler has decided for a group.
type Scaling struct {
	Target int
	// ScheduledMinimum is that of the schedules which apply, or 0.
	ScheduledMinimum int
	// Changes counts the changes of Target, so that a plan can tell whether it was made on the present one.
	Changes uint64
	// OutOfStock is the last change that lowered the target because the provider had no machines, and OutOfStockAt its time.
	OutOfStock   *v1.TargetChanged
	OutOfStockAt time.Time
	// FailingAt is when it last lowered the target because new nodes failed. It is zero once a node has become available since.
	FailingAt time.Time

	Trials   []Trial
	Backoffs []PodBackoff
	// Pending is the last report of the pods that get no node.
	Pending *v1.PendingPodsReported
	Orders  []Order
}

// Autoscaled reports whether the autoscaler chooses the group's target.
func (g *Group) Autoscaled() bool {
	return g.Spec.GetAutoscaling() != nil && !g.Deleting() && !g.OnHold() && !g.Adopting()
}

// ScalesIn reports whether the autoscaler may remove a node now.
func (g *Group) ScalesIn() bool {
	a := g.Spec.GetAutoscaling()
	return g.Autoscaled() && a.GetMode() == v1.NodeGroupAutoscalingSpec_ON && g.Target() > g.MinNodeCount()
}

// MinNodeCount returns the least target now, which a schedule may have raised.
func (g *Group) MinNodeCount() int {
	if a := g.Spec.GetAutoscaling(); a != nil {
		return min(max(int(a.GetMinNodeCount()), g.Scaling.ScheduledMinimum), g.MaxNodeCount())
	}
	return int(g.Spec.GetFixedNodeCount())
}

// MaxNodeCount returns the greatest target.
func (g *Group) MaxNodeCount() int {
	return int(g.Spec.GetAutoscaling().GetMaxNodeCount() + g.Spec.GetFixedNodeCount())
}

// StaysBecause returns why the autoscaler keeps a node that is little used, or "".
func (g *Group) StaysBecause(n *Node) string {
	if !g.ScalesIn() || !n.Available() {
		return ""
	}
	return n.StaysBecause
}

// DescribeScaleIn says when the autoscaler finds a node unneeded.
func (g *Group) DescribeScaleIn() string {
	if g.ScaleInThreshold() == 0 {
		return fmt.Sprintf("empty for %s", g.ScaleInDelay())
	}
	return fmt.Sprintf("under %.0f%% requested for %s", 100*g.ScaleInThreshold(), g.ScaleInDelay())
}

// ScaleInThreshold returns the share of a node below which its pods' requests let it be removed.
func (g *Group) ScaleInThreshold() float64 {
	if a := g.Spec.GetAutoscaling(); a != nil && a.ScaleInThresholdPercent != nil {
		return float64(a.GetScaleInThresholdPercent()) / 100
	}
	return 0.5
}

// ScaleInDelay returns how long a node has to be unneeded before it is removed.
func (g *Group) ScaleInDelay() time.Duration {
	return OrDefault(g.Spec.GetAutoscaling().GetScaleInDelay(), 10*time.Minute)
}

// OutOfStockUntil returns until when the autoscaler passes the group over. It is zero if it never did.
func (g *Group) OutOfStockUntil() time.Time {
	if g.Scaling.OutOfStock == nil {
		return time.Time{}
	}
	return g.Scaling.OutOfStockAt.Add(g.OutOfStockDelay())
}

// InitialTarget returns the size that a group is created with.
func InitialTarget(spec *v1.NodeGroupSpec) int {
	if a := spec.GetAutoscaling(); a != nil {
		return clamp(int(a.GetInitialNodeCount()), a)
	}
	return int(spec.GetFixedNodeCount())
}

func clamp(size int, a *v1.NodeGroupAutoscalingSpec) int {
	return max(int(a.GetMinNodeCount()), min(size, int(a.GetMaxNodeCount())))
}

func (d *Draft) setTarget(size int) {
	d.Scaling.Target = clamp(max(size, d.Scaling.ScheduledMinimum), d.Spec.GetAutoscaling())
	d.Scaling.Changes++
	d.PeakTarget = max(d.PeakTarget, d.Target())
}

func (d *Draft) targetChanged(e *v1.TargetChanged) error {
	from, to := int(e.GetFrom()), int(e.GetTo())
	switch {
	case !d.Autoscaled():
		return errors.New("the group is not autoscaled")
	case from != d.Target() || to == from || to < d.MinNodeCount() || to > d.MaxNodeCount():
		return errors.New("the change does not start from the target, or does not end between min and max")
	case len(e.GetNodes()) > 0 && len(e.GetNodes()) != from-to:
		return errors.New("the target does not drop by the number of nodes that are named")
	}
	if err := d.markUnneeded(e.GetNodes(), e.GetEmptyNodes()); err != nil {
		return err
	}
	d.addOrderedVacancies(e.GetOfferings())
	switch e.GetReason() {
	case v1.TargetChanged_OUT_OF_STOCK:
		// Of a mixed group, only the offerings with a shortage are passed over.
		if d.Scaling.OutOfStockAt = d.now; !d.Mixed() {
			d.Scaling.OutOfStock = e
		}
	case v1.TargetChanged_NODES_FAILING:
		d.Scaling.FailingAt = d.now
	case v1.TargetChanged_PROVISIONING_REQUEST:
		d.addToOrder(e)
	}
	d.startTrials(e.GetPodSignatures())
	d.Surplus = max(0, d.Surplus+from-to-len(e.GetNodes()))
	d.setTarget(to)
	d.Reconciling = true
	return nil
}

func (d *Draft) markUnneeded(names, empty []string) error {
	for _, name := range names {
		n := d.Node(name)
		if n == nil || !n.Active() || n.Unneeded {
			return errors.New(name + " is not a node that the group keeps")
		}
		d.edit(n, func(n *Node) { n.Unneeded, n.Findings.Empty, n.StaysBecause = true, slices.Contains(empty, name), "" })
	}
	return nil
}

func (d *Draft) minimumChanged(minimum int) {
	before := d.Target()
	d.Scaling.ScheduledMinimum = minimum
	d.setTarget(before)
	d.Surplus, d.Reconciling = max(0, d.Surplus+before-d.Target()), d.Reconciling || d.Target() != before
}

// keepUnneededNodes cancels the autoscaler's pending removals, because a user has taken over the group's size.
func (d *Draft) keepUnneededNodes() {
	for _, n := range d.Select(func(n *Node) bool { return n.Unneeded }) {
		d.edit(n, func(n *Node) { n.Unneeded = false })
	}
}

func (d *Draft) capacityMeasured(e *v1.CapacityMeasured) error {
	revision := d.Revision(e.GetRevision())
	if revision == nil {
		return errors.New("the group has no such revision")
	}
	o := OfferingOrFirst(revision.Revision, e.GetOffering())
	capacities := append(without(revision.Capacities, func(c Capacity) bool { return c.Offering == o }), Capacity{o, e.GetAllocatable(), e.GetTraits()})
	for i, r := range d.Revisions {
		if FamilyOf(r.Revision) == FamilyOf(revision.Revision) {
			d.Revisions[i].Capacities = capacities
		}
	}
	return nil
}
