package observer

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// awaitRestart records that a node is back from its restart, or that it is to be replaced. The brake holds it as it does
// any other, because an outage would keep it from coming back.
func (o observation) awaitRestart() {
	s, n := o.step, o.n
	deadline := s.Group.RestartDeadline(n)
	if deadline.IsZero() {
		return
	}
	// A node that is kept for its local volumes is not replaced, so it may come back however late.
	notBack, givenUp := o.restartBlocker(o.node), n.Health.Repair.GetAction() == v1.Repair_REPLACE
	if notBack == "" && (!givenUp || s.Group.KeepsBroken(n)) {
		s.Record(n.Name, &v1.NodeRestarted{})
	}
	if notBack == "" || givenUp {
		return
	}
	switch brakeReason, braked := o.whyBraked(), n.Health.Brake != ""; {
	case brakeReason != "" && !braked:
		s.Record(n.Name, &v1.NodeUnhealthy{Reason: notBack})
		s.Record(n.Name, &v1.RepairBraked{Reason: brakeReason})
	case brakeReason == "" && braked:
		s.Record(n.Name, &v1.BrakeLifted{})
	case !braked && s.Reached(deadline):
		if live, read := o.readLive(); read && o.restartBlocker(live) != "" {
			reason := fmt.Sprintf("it was not back %s after its restart: %s", s.Group.Strategy.StartupTimeout, o.restartBlocker(live))
			s.Record(n.Name, &v1.RepairDue{Reason: reason, Action: v1.Repair_REPLACE})
		}
	}
}

// restartBlocker says why the node is not back yet. It ignores a Ready condition that is older than the restart.
func (o observation) restartBlocker(node *corev1.Node) string {
	restart := o.n.Restart
	if restart.At.IsZero() {
		return "the provider did not restart its machine"
	}
	if reason := o.availabilityBlocker(node); reason != "" {
		return reason
	}
	if node.Status.NodeInfo.BootID == restart.PreviousBootID && restart.NeedsNewBootID {
		return "its machine has not booted again"
	}
	if node.Status.NodeInfo.BootID == restart.PreviousBootID && !kube.LastReport(node).After(cmp.Or(restart.PreviousHeartbeat, restart.At)) {
		return "its kubelet has not reported"
	}
	return ""
}
