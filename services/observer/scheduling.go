package observer

import (
	"strings"

	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// checkScheduling records whether others keep pods off a ready Node. It comes before NodeAvailable, so that a node which is
// cordoned from the start never stands in for another.
func (o observation) checkScheduling() {
	seen := &v1.SchedulingChanged{
		Cordoned: o.node.Spec.Unschedulable && !kube.CordonedByDrover(o.node),
		Taints:   kube.ForeignTaints(o.node, o.n.Metadata, o.step.Group.Metadata),
	}
	if seen.GetCordoned() != o.n.Cordoned || strings.Join(seen.GetTaints(), " ") != o.n.ForeignTaints {
		o.step.Record(o.n.Name, seen)
	}
}
