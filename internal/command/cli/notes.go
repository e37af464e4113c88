package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// notesOn returns the NOTES column of `get`: what the other columns don't show.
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
	waits := waitsOf(g, time.Now())
	for _, wait := range waits {
		inRolloutColumn := group.WaitRolloutHalted.Is(wait) || group.WaitRolloutPaused.Is(wait)
		if !wait.GetTransient() && !inRolloutColumn && !slices.Contains(notes, wait.GetCode()) {
			notes = append(notes, wait.GetCode())
		}
	}
	if slices.ContainsFunc(waits, func(wait *v1.Wait) bool { return wait.GetSeverity() == v1.Wait_NEEDS_PERSON }) {
		notes = append(notes, screen.NeedsPerson)
	}
	return strings.Join(notes, ", ")
}

// waitsOf returns the group's waits, and OutOfStock while the autoscaler passes the group over. That wait ends without
// an event, so status can't list it.
func waitsOf(g *v1.NodeGroup, now time.Time) []*v1.Wait {
	waits := g.GetStatus().GetWaitingFor()
	for _, event := range g.GetStatus().GetEvents() {
		last := event.GetLastOccurrence()
		if last.GetCode() != string(group.WaitOutOfStock) || g.GetSpec().GetAutoscaling() == nil {
			continue
		}
		scaling := group.Scaling{OutOfStock: &v1.TargetChanged{}, OutOfStockAt: last.GetOccurredAt().AsTime()}
		if wait := (&group.Group{Spec: g.GetSpec(), Scaling: scaling}).Wait(group.WaitOutOfStock, nil); wait.Until.After(now) {
			return append(slices.Clip(waits), wait.Proto())
		}
	}
	return waits
}
