package observer

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// fault is the first reason for which a node will be repaired.
type fault struct {
	reason string
	dueAt  time.Time
	action v1.Repair_Action
}

// diagnose returns nil for a healthy node. No timer starts before since, whatever the Node's own times say.
func diagnose(rules []group.RepairRule, n *group.Node, node *corev1.Node, since time.Time) (first *fault) {
	if node == nil {
		if n.Joined {
			return &fault{reason: nodeDeleted, dueAt: since, action: v1.Repair_REPLACE}
		}
		return nil
	}
	for _, condition := range node.Status.Conditions {
		for _, rule := range rules {
			if !rule.Matches(string(condition.Type), string(condition.Status)) {
				continue
			}
			dueAt := group.Later(since, condition.LastTransitionTime.Time).Add(rule.Timeout)
			if first == nil || dueAt.Before(first.dueAt) || dueAt.Equal(first.dueAt) && rule.Action < first.action {
				first = &fault{reason: fmt.Sprintf("%s=%s", condition.Type, condition.Status), dueAt: dueAt, action: rule.Action}
			}
		}
	}
	return first
}

// checkHealth records that a node matches a rule, that the brake holds it, and at last that its repair is due.
func (o observation) checkHealth(ready bool) {
	s, n := o.step, o.n
	since := n.Health.Since
	if n.Healthy() {
		since = s.Now
	}
	found := diagnose(o.rules, n, o.node, since)
	// A node that has never been available is not repaired. If it stays unready, startup_timeout deals with it.
	leftToStart := n.Starting() || !n.EverAvailable && o.node != nil
	if found == nil || leftToStart && !ready {
		if !n.Healthy() {
			s.Record(n.Name, &v1.NodeHealthy{})
		}
		return
	}

	var brakeReason string
	if n.EverAvailable {
		brakeReason = o.whyBraked()
	}
	if brakeReason == "" && n.Health.Brake != "" {
		s.Record(n.Name, &v1.BrakeLifted{})
		return
	}
	if found.reason != n.Health.Reason || brakeReason == "" && !found.dueAt.Equal(n.Health.DueAt) {
		s.Record(n.Name, &v1.NodeUnhealthy{Reason: found.reason, DueAt: timestamppb.New(found.dueAt)})
	}
	switch {
	case brakeReason != "" && n.Health.Brake == "":
		s.Record(n.Name, &v1.RepairBraked{Reason: brakeReason})
	case s.Group.OnHold():
		// On hold, the rules may be those of an old spec, and RepairDue would stay in force after the spec is corrected.
	case brakeReason == "" && !leftToStart && o.needsNewVerdict(found) && s.Reached(found.dueAt):
		o.confirmRepair(since)
	}
}

// needsNewVerdict reports whether RepairDue has to be recorded. A fault that needs a replacement, such as a deleted Node,
// overrides a restart that is still to come.
func (o observation) needsNewVerdict(found *fault) bool {
	due := o.n.Health.Repair
	return due == nil || due.GetAction() == v1.Repair_RESTART && found.action == v1.Repair_REPLACE && o.n.Active()
}

func (o observation) confirmRepair(since time.Time) {
	live, read := o.readLive()
	found := diagnose(o.rules, o.n, live, since)
	if !read || found == nil || !o.needsNewVerdict(found) || !o.step.Reached(found.dueAt) {
		return
	}
	due := &v1.RepairDue{Reason: found.reason, Action: found.action}
	if live != nil {
		due.Reason += " for " + o.step.Now.Sub(since).Round(time.Second).String()
	}
	o.step.Record(o.n.Name, due)
}
