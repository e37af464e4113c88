package group

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const shownNames = 3

// describeScaling is for the events of autoscaling. It returns "" for others.
func describeScaling(payload proto.Message) string {
	switch e := payload.(type) {
	case *v1.TargetChanged:
		return describeTarget(e)
	case *v1.RemovalConfirmed:
		return "has no pod that must stay"
	case *v1.RemovalCalledOff:
		return "removal called off because " + e.GetReason()
	case *v1.CapacityMeasured:
		offers := e.GetAllocatable()
		return fmt.Sprintf("a node of revision %d offers %s cpu and %s of memory", e.GetRevision(), offers["cpu"], offers["memory"])
	default:
		return ""
	}
}

func describeTarget(e *v1.TargetChanged) string {
	text := fmt.Sprintf("target changed from %d to %d", e.GetFrom(), e.GetTo())
	switch e.GetReason() {
	case v1.TargetChanged_PODS_PENDING:
		text += " for pending " + someOf(e.GetPods(), int(e.GetPodCount()))
	case v1.TargetChanged_SPARES_MISSING:
		text += " to keep spare nodes ready"
	case v1.TargetChanged_NODES_UNNEEDED:
		text += " to remove " + someOf(e.GetNodes(), len(e.GetNodes()))
	case v1.TargetChanged_OUT_OF_STOCK:
		text += " because the provider has no more to give"
	}
	if e.GetDetail() != "" {
		text += " (" + e.GetDetail() + ")"
	}
	for _, other := range e.GetAlternatives()[:min(len(e.GetAlternatives()), shownNames)] {
		text += fmt.Sprintf("; not %s: %s", other.GetGroup(), other.GetReason())
	}
	return text
}

// someOf lists the first few names, and says how many more there are out of count.
func someOf(names []string, count int) string {
	shown := names[:min(len(names), shownNames)]
	if count > len(shown) {
		return fmt.Sprintf("%s and %d more", strings.Join(shown, ", "), count-len(shown))
	}
	return strings.Join(shown, ", ")
}
