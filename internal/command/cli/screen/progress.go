package screen

import (
	"fmt"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const barWidth = 16

// Counts sums up a group's nodes, as in "4 ready of 4 wanted, 5 nodes, 3 outdated".
func Counts(status *v1.NodeGroupStatus) string {
	if status.GetState() == v1.NodeGroupStatus_DELETING {
		return "deleting, " + group.Plural(status.GetNodeCount(), "node") + " left"
	}
	counts := fmt.Sprintf("%d ready of %d wanted, %s", status.GetReadyNodeCount(), status.GetTargetNodeCount(), group.Plural(status.GetNodeCount(), "node"))
	if spares := status.GetHeldBackNodeCount(); spares > 0 {
		counts += fmt.Sprintf(", %d held back", spares)
	}
	if outdated := status.GetOutdatedNodeCount(); outdated > 0 {
		counts += fmt.Sprintf(", %d outdated", outdated)
	}
	return counts
}

// Headline is a group's progress in one line with a bar, for a terminal.
func Headline(group *v1.NodeGroup, elapsed time.Duration) string {
	status, filled := group.GetStatus(), int64(0)
	if work := status.GetOperation().GetProgressTracker().GetWorkDone(); work.GetTotalTickCount() > 0 {
		filled = min(max(barWidth*work.GetDoneTickCount()/work.GetTotalTickCount(), 0), barWidth)
	}
	bar := strings.Repeat("█", int(filled)) + strings.Repeat("░", barWidth-int(filled))
	return fmt.Sprintf("%s %s %s  %s", group.GetMetadata().GetName(), bar, Counts(status), elapsed.Truncate(time.Second))
}
