package group

import (
	"cmp"
	"slices"
	"strings"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Health is what the observer says of a node beside its readiness.
type Health struct {
	// Reason is empty for a node that matches no repair rule.
	Reason string
	// Since is when its repair timer started, and DueAt when that runs out.
	Since, DueAt time.Time
	// Brake says why the brake holds the node, if it does.
	Brake string
	// Repair is set from RepairDue on, and RepairAt is when.
	Repair   *v1.RepairDue
	RepairAt time.Time
	// Report is the observer's last, which has a timer for each condition.
	Report *v1.NodeUnhealthy
}

// Restart is the progress of a node's restart.
type Restart struct {
	Requested bool
	ForRepair bool
	// At is when the machine was restarted.
	At             time.Time
	PreviousBootID string
	// PreviousHeartbeat is by the node's own clock.
	PreviousHeartbeat time.Time
	// NeedsNewBootID is set if the machine may go down only after At.
	NeedsNewBootID bool
	// StalledAt is when the provider first failed to restart it.
	StalledAt time.Time
}

// RepairRule says that a node is repaired once one of its conditions has had a status for so long.
type RepairRule struct {
	Type    string
	Status  v1.NodeAutoRepairCondition_ConditionStatus
	Timeout time.Duration
	Action  v1.Repair_Action
}

// Matches reports whether the rule is about a Node's condition of this type and status.
func (r RepairRule) Matches(conditionType, status string) bool {
	return r.Type == conditionType && strings.EqualFold(r.Status.String(), status)
}

// RepairAction returns how an unhealthy node is repaired when its timer runs out. The log gives the condition that it
// has as TYPE=STATUS. A node without one, such as one whose Node was deleted, is replaced.
func (g *Group) RepairAction(n *Node) v1.Repair_Action {
	conditionType, status, _ := strings.Cut(n.Health.Reason, "=")
	rules := slices.DeleteFunc(RepairRules(g.Spec, 0, 0), func(r RepairRule) bool { return !r.Matches(conditionType, status) })
	if len(rules) == 0 {
		return v1.Repair_REPLACE
	}
	return slices.MinFunc(rules, func(a, b RepairRule) int {
		return cmp.Or(cmp.Compare(a.Timeout, b.Timeout), cmp.Compare(a.Action, b.Action))
	}).Action
}

const readyCondition = "Ready"

// ConditionType returns a condition's type as Kubernetes spells it.
func ConditionType(written string) string {
	if strings.EqualFold(written, "NodeReady") || strings.EqualFold(written, readyCondition) {
		return readyCondition
	}
	return written
}

// RepairRules returns the rules in force under a spec, given the timeouts of the two default ones.
func RepairRules(spec *v1.NodeGroupSpec, notReady, unknown time.Duration) []RepairRule {
	action := cmp.Or(spec.GetAutoRepair().GetAction(), v1.Repair_REPLACE)
	defaults := []RepairRule{
		{readyCondition, v1.NodeAutoRepairCondition_FALSE, notReady, action},
		{readyCondition, v1.NodeAutoRepairCondition_UNKNOWN, unknown, action},
	}
	var rules []RepairRule
	for _, c := range spec.GetAutoRepair().GetConditions() {
		rule := RepairRule{ConditionType(c.GetType()), c.GetStatus(), c.GetTimeout().AsDuration(), cmp.Or(c.GetAction(), action)}
		defaults = slices.DeleteFunc(defaults, func(d RepairRule) bool {
			return d.Type == rule.Type && (d.Status == rule.Status || rule.Status == v1.NodeAutoRepairCondition_CONDITION_STATUS_UNSPECIFIED)
		})
		if !c.GetDisabled() {
			rules = append(rules, rule)
		}
	}
	return append(rules, defaults...)
}

// Braked reports whether the repair brake keeps the node as it is. Only `drover replace`, a forced deletion or a
// warning of preemption overrides it.
func (g *Group) Braked(n *Node) bool {
	return n.Health.Brake != "" && !n.ReplacementRequested && !g.Deletion.GetForce() && !n.PreemptionAnnounced()
}

// RestartMayRepair reports whether the node is due for a repair that a restart should be tried for.
func (g *Group) RestartMayRepair(n *Node) bool {
	probation := OrDefault(g.Thresholds.GetRestartProbation(), time.Hour)
	return n.Health.Repair.GetAction() == v1.Repair_RESTART && n.Machine == MachineRunning && n.EverAvailable && !n.PreemptionAnnounced() &&
		(n.Restartable() || n.Origin == Unidentified && n.Ready) &&
		!n.Health.RepairAt.Before(n.RepairedAt.Add(probation))
}

// RestartDeadline returns when a restarting node that is not back by then is replaced. It is zero until the provider
// has restarted the machine, or has failed to.
func (g *Group) RestartDeadline(n *Node) time.Time {
	since := cmp.Or(n.Restart.At, n.Restart.StalledAt)
	if since.IsZero() {
		return time.Time{}
	}
	return Later(since, n.BrakeLiftedAt).Add(g.Strategy.StartupTimeout)
}

// changeHealth folds what the observer says. A repair that has begun goes on, whatever the node says next.
func (d *Draft) changeHealth(n *Node, payload any) {
	health, begun := &n.Health, n.Retirement == v1.NodeRetired_REPAIR || n.Restart.ForRepair
	held := d.Braked(n)
	switch e := payload.(type) {
	case *v1.NodeUnhealthy:
		if health.Reason == "" {
			health.Since = d.now
		}
		health.Reason, health.DueAt, health.Report = cmp.Or(e.GetReason(), "it matches a repair rule"), e.GetDueAt().AsTime(), e
	case *v1.NodeHealthy:
		if d.outageEnded(n.Offering.Zone); health.Brake != "" {
			d.zoneReturned(n.Offering.Zone)
		}
		if n.Starting() {
			// min_ready starts again.
			n.ReadySince = d.now
		}
		*health = Health{Repair: health.Repair, RepairAt: health.RepairAt}
		if !begun {
			*health = Health{}
		}
	case *v1.RepairDue:
		health.Repair, health.RepairAt, d.Inspection.At = e, d.now, time.Time{}
	case *v1.RepairBraked:
		health.Brake = cmp.Or(e.GetReason(), "too many nodes are unhealthy")
		if !begun {
			health.Repair = nil
		}
	case *v1.BrakeLifted:
		health.Brake, health.Since, health.DueAt = "", d.now, time.Time{}
	}
	if held && !d.Braked(n) {
		n.BrakeLiftedAt = d.now
	}
}

func (d *Draft) machineRestarted(n *Node, e *v1.MachineRestarted) {
	n.Restart.At, n.Restart.PreviousBootID, n.Restart.PreviousHeartbeat = d.now, e.GetPreviousBootId(), TimeOf(e.GetPreviousHeartbeat())
	n.Restart.NeedsNewBootID = e.GetNeedsNewBootId()
	n.Ready, n.NotReadyReason, n.Stall = false, "its machine is restarting", ""
	n.Restart.ForRepair = n.Restart.ForRepair || n.Health.Repair != nil
	n.Health = Health{Repair: n.Health.Repair, RepairAt: n.Health.RepairAt}
	if n.MaintenanceNotice != nil {
		n.HandledNotice, n.MaintenanceNotice = n.MaintenanceNotice.GetId(), nil
	}
	if !n.MaintainAt.After(d.now) {
		n.MaintainAt = time.Time{}
	}
}

func (d *Draft) restarted(n *Node) {
	if n.Restart.ForRepair {
		n.RepairedAt = d.now
	}
	n.Health, n.Ready, n.ReadySince, n.NotReadyReason = Health{}, true, d.now, ""
	n.cancelDrain()
}

// TooMany reports whether so many failures among so many nodes more likely have one cause elsewhere than one in each node.
func TooMany(failed, all int, brakeNodes, brakePercent int32) bool {
	return failed > int(brakeNodes) && failed*100 > all*int(brakePercent)
}
