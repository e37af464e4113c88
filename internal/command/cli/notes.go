package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// routineWaits pass by themselves, or show in another column.
var routineWaits = []string{
	"Scheduler", "NodeStarting", "NodeDraining", "NodeRestarting", "NodeReturning", "NodeLeaving", "NodeRelabeling", "RolloutHalted", "RolloutPaused",
	group.WaitNodeIdentifying,
}

// notesOn says what the counts don't explain.
func notesOn(g *v1.NodeGroup) string {
	var notes []string
	if a := g.GetSpec().GetAutoscaling(); a != nil {
		note := fmt.Sprintf("autoscaled %d to %d", a.GetMinNodeCount(), a.GetMaxNodeCount())
		if a.GetMode() != v1.NodeGroupAutoscalingSpec_ON {
			note += " (" + a.GetMode().String() + ")"
		}
		notes = append(notes, note)
	}
	if spares := g.GetStatus().GetHeldBackNodeCount(); spares > 0 {
		notes = append(notes, fmt.Sprintf("%d held back", spares))
	}
	if project := g.GetSpec().GetProject(); project != "" {
		notes = append(notes, "project "+project)
	}
	for _, wait := range waitsOf(g, time.Now()) {
		if code := wait.GetCode(); !slices.Contains(routineWaits, code) && !slices.Contains(notes, code) {
			notes = append(notes, code)
		}
	}
	return strings.Join(notes, ", ")
}

const windowWait = "MaintenanceWindow"

// waitsForWindow reports whether the group has a rollout that the maintenance window holds.
func waitsForWindow(status *v1.NodeGroupStatus) bool {
	return status.GetOutdatedNodeCount() > 0 &&
		slices.ContainsFunc(status.GetWaitingFor(), func(wait *v1.Wait) bool { return wait.GetCode() == windowWait })
}

// waitsOf adds to a group's waits the time for which the autoscaler passes it over. That ends without an event, so the
// status can't list it.
func waitsOf(g *v1.NodeGroup, now time.Time) []*v1.Wait {
	const code = "OutOfStock"
	waits := g.GetStatus().GetWaitingFor()
	for _, event := range g.GetStatus().GetEvents() {
		last := event.GetLastOccurrence()
		if last.GetCode() != code || g.GetSpec().GetAutoscaling() == nil {
			continue
		}
		scaling := group.Scaling{OutOfStock: &v1.TargetChanged{}, OutOfStockAt: last.GetOccurredAt().AsTime()}
		if until := (&group.Group{Spec: g.GetSpec(), Scaling: scaling}).OutOfStockUntil(); until.After(now) {
			return append(slices.Clip(waits), &v1.Wait{
				Code: code, Message: "the provider had no quota or capacity, so pending pods go to other groups", Until: timestamppb.New(until),
			})
		}
	}
	return waits
}
