package autoscaler

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/packing"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// The reasons of the Events. The first and the last are Cluster Autoscaler's, which people search for.
const (
	reasonGrows   = "TriggeredScaleUp"
	reasonComing  = "NodeOnItsWay"
	reasonNoGroup = "NotTriggerScaleUp"
)

// podEvent is what a waiting pod should be told.
type podEvent struct {
	pod             *corev1.Pod
	reason, message string
	// group is the one that has a node on its way for the pod.
	group string
}

func (p *plan) addGrowthEvents(growth packing.Growth, change *v1.TargetChanged) {
	message := fmt.Sprintf("group %s grows from %d to %d for this pod", growth.Group, change.GetFrom(), change.GetTo())
	// The packing says why the others were passed over for the first pod, which need not hold for one of another kind.
	whole := message
	for _, other := range growth.Passed {
		whole += fmt.Sprintf("; not %s: %s", other.Group, other.Text)
	}
	for _, pod := range growth.Pods {
		n := podEvent{pod: pod, reason: reasonGrows, message: message, group: growth.Group}
		if siblings(pod, growth.Pods[0]) {
			n.message = whole
		}
		p.podEvents = append(p.podEvents, n)
	}
}

func siblings(a, b *corev1.Pod) bool {
	return a == b || len(a.OwnerReferences) > 0 && len(b.OwnerReferences) > 0 && a.OwnerReferences[0].UID == b.OwnerReferences[0].UID
}

func (p *plan) addWaitingEvents(packed packing.Plan) {
	for _, placed := range packed.Placements {
		if placed.Stage == packing.OnItsWay {
			message := "a node of group " + placed.Group + " is on its way, and has room for this pod"
			p.podEvents = append(p.podEvents, podEvent{pod: placed.Pod, reason: reasonComing, message: message, group: placed.Group})
		}
	}
	var message string
	var explained []packing.Reason
	for _, left := range packed.Unplaced {
		if left.Problem != "" {
			p.podEvents = append(p.podEvents, podEvent{pod: left.Pod, reason: reasonNoGroup, message: "no node would help this pod: " + left.Problem})
			continue
		}
		if !slices.Equal(explained, left.Reasons) {
			explained, message = left.Reasons, noGroup(left.Reasons)
		}
		p.podEvents = append(p.podEvents, podEvent{pod: left.Pod, reason: reasonNoGroup, message: message})
	}
}

func noGroup(reasons []packing.Reason) string {
	var text strings.Builder
	text.WriteString("no group can grow for this pod")
	for _, reason := range reasons {
		fmt.Fprintf(&text, "; not %s: %s", reason.Group, reason.Text)
	}
	return text.String()
}

// dropGrowthEvents is for a group whose proposal did not reach the log.
func (p *plan) dropGrowthEvents(group string) {
	p.podEvents = slices.DeleteFunc(p.podEvents, func(n podEvent) bool { return n.reason == reasonGrows && n.group == group })
}
