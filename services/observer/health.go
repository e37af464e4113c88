package observer

import (
	"fmt"
	"slices"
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
	// conditions are all that match a rule.
	conditions []*v1.UnhealthyCondition
}

// diagnose returns nil for a healthy node. No timer starts before since. A condition's own time is by another clock, so its
// timer starts when the observer first sees it with that time.
func diagnose(rules []group.RepairRule, n *group.Node, node *corev1.Node, since, now time.Time) (first *fault) {
	if node == nil {
		if n.Joined {
			return &fault{reason: nodeDeleted, dueAt: since, action: v1.Repair_REPLACE}
		}
		return nil
	}
	var matching []*v1.UnhealthyCondition
	for _, condition := range node.Status.Conditions {
		var seen *v1.UnhealthyCondition
		for _, rule := range rules {
			if !rule.Matches(string(condition.Type), string(condition.Status)) {
				continue
			}
			if seen == nil {
				seen = sighting(n, condition, now)
				matching = append(matching, seen)
			}
			dueAt := group.Later(since, seen.GetSince().AsTime()).Add(rule.Timeout)
			if first == nil || dueAt.Before(first.dueAt) || dueAt.Equal(first.dueAt) && rule.Action < first.action {
				first = &fault{reason: seen.GetName(), dueAt: dueAt, action: rule.Action}
			}
		}
	}
	if first != nil {
		first.conditions = matching
	}
	return first
}

// sighting returns what the log has of a condition, or a new entry if the condition has changed since.
func sighting(n *group.Node, condition corev1.NodeCondition, now time.Time) *v1.UnhealthyCondition {
	name := fmt.Sprintf("%s=%s", condition.Type, condition.Status)
	for _, known := range n.Health.Report.GetConditions() {
		if known.GetName() == name && known.GetTransition().AsTime().Equal(condition.LastTransitionTime.Time) {
			return known
		}
	}
	return &v1.UnhealthyCondition{Name: name, Transition: timestamppb.New(condition.LastTransitionTime.Time), Since: timestamppb.New(now)}
}

// checkHealth records that a node matches a rule, that the brake holds it, and at last that its repair is due.
func (o observation) checkHealth(ready bool) {
	s, n := o.step, o.n
	since := n.Health.Since
	if n.Healthy() {
		since = s.Now
	}
	found := diagnose(o.rules, n, o.node, since, s.Now)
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
	changed := !slices.Equal(found.conditions, n.Health.Report.GetConditions())
	if found.reason != n.Health.Reason || brakeReason == "" && (changed || !found.dueAt.Equal(n.Health.DueAt)) {
		s.Record(n.Name, &v1.NodeUnhealthy{Reason: found.reason, DueAt: timestamppb.New(found.dueAt), Conditions: found.conditions})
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
	found := diagnose(o.rules, o.n, live, since, o.step.Now)
	if !read || found == nil || !o.needsNewVerdict(found) || !o.step.Reached(found.dueAt) {
		return
	}
	due := &v1.RepairDue{Reason: found.reason, Action: found.action}
	if live != nil {
		due.Reason += " for " + o.step.Now.Sub(since).Round(time.Second).String()
	}
	o.step.Record(o.n.Name, due)
}
