package group

import (
	"cmp"
	"errors"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Images is the progress of a group's maintenance interval.
type Images struct {
	// Offered is newer than the current revision's, and yet to be adopted.
	Offered *v1.Image
	// OfferedAlternatives has the image that goes with it for each alternative.
	OfferedAlternatives []*v1.Image
	// Adopted is the last image that the group took. It is not offered again, so that a user's undo lasts.
	Adopted   *v1.Image
	AdoptedAt time.Time
}

// MaintenancePolicy returns what a notice of host maintenance does to the group's nodes.
func (g *Group) MaintenancePolicy() v1.Maintenance_Policy { return g.Spec.GetMaintenance().GetPolicy() }

// MaintainsByReplacing reports whether a notice of maintenance has the node replaced, and not restarted.
func (g *Group) MaintainsByReplacing(n *Node) bool {
	return g.MaintenancePolicy() == v1.Maintenance_DEFAULT || n.Origin == Unmanaged
}

// WantedSpares returns how many of the target's nodes are to be held back.
func (g *Group) WantedSpares() int {
	if g.MaintenancePolicy() != v1.Maintenance_MIGRATE_WITHIN_NODE_GROUP || g.Target() < 2 {
		return 0
	}
	each := int(cmp.Or(g.Thresholds.GetNodesPerSpare(), 20))
	// No adopted node is emptied to be a spare, so there are only as many as the others can provide.
	adopted := g.Count(func(n *Node) bool { return n.Adopted() && n.Active() })
	return min((g.Target()+each-1)/each, max(0, g.Target()-adopted))
}

// RestartLimit returns how many nodes may restart at once.
func (g *Group) RestartLimit() int {
	_, unavailable := g.Strategy.Limits(g.Target())
	return max(1, unavailable)
}

// MaintenanceClock returns a function that says when a node's maintenance starts even outside the window, or the zero time
// for never. It starts early enough for all nodes with a deadline to take their turns before it.
func (g *Group) MaintenanceClock() func(*Node) time.Time {
	atOnce := g.RestartLimit()
	switch surge, unavailable := g.Strategy.Limits(g.Target()); g.MaintenancePolicy() {
	case v1.Maintenance_DEFAULT:
		atOnce = surge + unavailable
	case v1.Maintenance_MIGRATE_WITHIN_NODE_GROUP:
		atOnce = max(1, min(atOnce, g.WantedSpares()))
	}
	rounds := (g.Count(func(n *Node) bool { return n.Active() && n.MaintenanceNotice.GetDeadline() != nil }) + atOnce - 1) / atOnce
	lead := OrDefault(g.Thresholds.GetMaintenanceLead(), time.Hour) * time.Duration(max(1, rounds))
	return func(n *Node) time.Time {
		if n.MaintenanceNotice.GetDeadline() == nil {
			return n.MaintainAt
		}
		return Earlier(n.MaintainAt, n.MaintenanceNotice.GetDeadline().AsTime().Add(-lead))
	}
}

// TakesNewImages reports whether the group's maintenance interval moves it to newer images.
func (g *Group) TakesNewImages() bool {
	_, pinned, _ := ParseVersion(g.Spec.GetVersion())
	return g.Spec.GetMaintenance().GetInterval() != v1.Maintenance_INTERVAL_UNSPECIFIED && pinned == 0 && !g.Deleting()
}

// NextImageAt returns the earliest time at which the maintenance interval allows another image.
func (g *Group) NextImageAt() time.Time {
	if g.Spec.GetMaintenance().GetInterval() != v1.Maintenance_RECURRENT || g.Images.AdoptedAt.IsZero() {
		return time.Time{}
	}
	return g.Images.AdoptedAt.Add(OrDefault(g.Thresholds.GetRecurrentInterval(), 28*24*time.Hour))
}

// OutsideWindow reports whether the rollout waits for the maintenance window.
func (g *Group) OutsideWindow() bool {
	return !g.WindowOpensAt.IsZero() && g.RollingOut && !g.IgnoresWindow
}

func (d *Draft) imageAdopted(e *v1.ImageAdopted) error {
	if e.GetRevision() == nil || d.Images.Offered == nil {
		return errors.New("the revision is missing, or no image was offered")
	}
	d.makeCurrent(e.GetRevision(), describe(e))
	d.Images = Images{Adopted: e.GetRevision().GetImage(), AdoptedAt: d.now}
	d.Reconciling = true
	return nil
}
