package group

import (
	"fmt"
	"hash/fnv"
	"math"
	"time"

	"github.com/drover-project/drover/internal/group/window"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// ParseSchedule returns when one of autoscaling.schedules applies.
func ParseSchedule(s *v1.ScalingSchedule, report window.Report) *window.Window {
	return window.Parse(&v1.MaintenanceWindow{StartTime: s.GetStartTime(), Duration: s.GetDuration(), Days: s.GetDays(), TimeZone: s.GetTimeZone()}, report)
}

// parseTimes reads the spec's window and schedules.
func (g *Group) parseTimes() (err error) {
	under := func(path string) window.Report {
		return func(field, format string, args ...any) {
			err = fmt.Errorf("%s.%s: %s", path, field, fmt.Sprintf(format, args...))
		}
	}
	g.Window, g.Schedules = window.Parse(g.Spec.GetMaintenance().GetWindow(), under("maintenance.window")), nil
	for _, s := range g.Spec.GetAutoscaling().GetSchedules() {
		g.Schedules = append(g.Schedules, ParseSchedule(s, under("autoscaling.schedules")))
	}
	return err
}

// ScheduledMinimum returns the highest minimum of the schedules that apply now, or 0. It asks for a decision when that may change.
func (g *Group) ScheduledMinimum(d *Deadlines) (minimum int) {
	for i, w := range g.Schedules {
		if !d.Before(w.NextOpen(d.Now)) {
			minimum = max(minimum, int(g.Spec.GetAutoscaling().GetSchedules()[i].GetMinNodeCount()))
			d.WakeAt(w.MayClose(d.Now))
		}
	}
	return minimum
}

// ageSpread is the last part of max_node_age, over which the nodes' times are spread.
const ageSpread = 5

// ExpiresAt returns when the node is replaced for its age, or the zero time for never. Its name decides its share of the spread.
func (g *Group) ExpiresAt(n *Node) time.Time {
	age := g.Spec.GetMaintenance().GetMaxNodeAge().AsDuration()
	if age <= 0 {
		return time.Time{}
	}
	hash := fnv.New32a()
	hash.Write([]byte(n.Name))
	// Names differ in their last letters, which the multiplication carries to the high bits.
	share := float64(hash.Sum32()*2654435761) / math.MaxUint32
	return n.RequestedAt.Add(age - time.Duration(share*float64(age/ageSpread)))
}

// ReplacesForAge is false for a node that something keeps, so that no successor waits beside it for good.
func (g *Group) ReplacesForAge(n *Node) bool { return n.Expired && !g.Keeps(n) }

// followMaxAge has the nodes' ages judged again if the next spec has another limit.
func (d *Draft) followMaxAge(next *v1.NodeGroupSpec) {
	if next.GetMaintenance().GetMaxNodeAge().AsDuration() == d.Spec.GetMaintenance().GetMaxNodeAge().AsDuration() {
		return
	}
	for _, n := range d.Select(func(n *Node) bool { return n.Expired }) {
		d.edit(n, func(n *Node) { n.Expired = false })
	}
}
