package rollout_test

import (
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// These are the parts of the scheduler's property test that play autoscaling, repair and maintenance.

func drawPolicies(t *rapid.T, spec *v1.NodeGroupSpec) {
	spec.Maintenance = &v1.Maintenance{
		Policy:   v1.Maintenance_Policy(rapid.Int32Range(0, 2).Draw(t, "policy")),
		Interval: v1.Maintenance_Interval(rapid.Int32Range(0, 2).Draw(t, "interval")),
	}
	if rapid.Bool().Draw(t, "has a window") {
		start := rapid.SampledFrom([]string{"11:00", "23:00"}).Draw(t, "start_time")
		spec.Maintenance.Window = &v1.MaintenanceWindow{StartTime: start, Duration: durationpb.New(2 * time.Hour)}
	}
	spec.Size = &v1.NodeGroupSpec_FixedNodeCount{FixedNodeCount: int64(sizes.Draw(t, "size"))}
	if spec.GetMaintenance().GetPolicy() != v1.Maintenance_MIGRATE_WITHIN_NODE_GROUP && rapid.Bool().Draw(t, "autoscaled") {
		least := rapid.Int64Range(0, 4).Draw(t, "min")
		spec.Size = &v1.NodeGroupSpec_Autoscaling{Autoscaling: &v1.NodeGroupAutoscalingSpec{MinNodeCount: least, MaxNodeCount: rapid.Int64Range(least, 12).Draw(t, "max")}}
	}
}

// sicken plays the observer's and the provider's news of a node, and reports whether there was any.
func (w world) sicken(t *rapid.T, n *group.Node) bool {
	if n.Machine != group.MachineRunning || n.ReadyToDelete() || !n.Joined {
		return false
	}
	news, repairable := rapid.IntRange(0, 5).Draw(t, "news"), !n.Healthy() && n.EverAvailable && n.Health.Brake == ""
	switch {
	case !n.Restart.At.IsZero():
		w.Record(n.Name, &v1.RepairDue{Action: v1.Repair_REPLACE})
	case n.Rebooting():
		return false
	case n.Unneeded && n.Retirement == v1.NodeRetired_SCALE_IN:
		w.Record(n.Name, &v1.RemovalCalledOff{})
	case repairable && news == 0:
		w.Record(n.Name, &v1.RepairBraked{})
	case repairable && n.Health.Repair == nil:
		w.Record(n.Name, &v1.RepairDue{Action: v1.Repair_Action(1 + news%2)})
	case n.Health.Brake != "" && news == 0:
		w.Record(n.Name, &v1.BrakeLifted{})
	case news < 3:
		w.Record(n.Name, &v1.NodeUnhealthy{})
	case n.MaintenanceNotice != nil && news == 3:
		w.Record(n.Name, &v1.MaintenanceCancelled{})
	case n.Active() && news == 3:
		w.Record(n.Name, &v1.MaintenanceRequested{StartAt: timestamppb.New(w.Now.Add(time.Duration(rapid.IntRange(0, 1).Draw(t, "later")) * time.Hour))})
	case n.Active() && news == 4:
		w.Record(n.Name, &v1.MaintenanceScheduled{Id: w.LastCommitID, Deadline: timestamppb.New(w.Now.Add(5 * time.Hour))})
	case n.Active():
		w.Record(n.Name, &v1.MaintenanceScheduled{Id: w.LastCommitID})
	default:
		return false
	}
	return true
}

func (w world) autoscaleOrWait(t *rapid.T) {
	bounds, from := w.Spec.GetAutoscaling(), int64(w.Target())
	switch choice := rapid.IntRange(0, 5).Draw(t, "choice"); {
	case choice == 0 && w.TakesNewImages():
		w.Record("", &v1.ImageOffered{Image: &v1.Image{InfraVersion: int32(w.Version)}})
	case choice == 1 || !w.Autoscaled():
		w.Now = w.Now.Add(time.Duration(rapid.IntRange(1, 12).Draw(t, "hours")) * time.Hour)
	case choice < 4:
		if to := rapid.Int64Range(bounds.GetMinNodeCount(), bounds.GetMaxNodeCount()).Draw(t, "to"); to != from {
			w.Record("", &v1.TargetChanged{From: from, To: to})
		}
	default:
		sparing, change := rollout.NewScaleInBudget(w.Group), &v1.TargetChanged{From: from, To: from}
		for _, n := range w.Nodes {
			if empty := rapid.Bool().Draw(t, "empty"); sparing.WhyNot(n, empty) == "" && rapid.Bool().Draw(t, "unneeded") {
				sparing.Take(n, empty)
				change.To, change.Nodes = change.GetTo()-1, append(change.Nodes, n.Name)
			}
		}
		if change.GetTo() != from {
			w.Record("", change)
		}
	}
}

// requireWindowKept checks that outside the window only a user's word or a deadline starts anything.
func (w world) requireWindowKept(events []*v1.Event) {
	if w.Window.NextOpen(w.Now).Equal(w.Now) {
		return
	}
	for _, event := range events {
		require.Nil(w.t, event.GetImageAdopted())
		reason, restart := event.GetNodeRetired().GetReason(), event.GetRestartRequested()
		require.True(w.t, reason != v1.NodeRetired_OUTDATED || w.IgnoresWindow, event)
		if reason == v1.NodeRetired_MAINTENANCE || restart != nil && !restart.GetRepair() {
			forcedAt := w.MaintenanceClock()(w.Node(event.GetNode()))
			require.True(w.t, !forcedAt.IsZero() && !forcedAt.After(w.Now), event)
		}
	}
}
