package admission

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/group/window"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	autoscalingPath = "spec.autoscaling."
	maxSchedules    = 20
	maxLimit        = 1_000_000_000
)

func (p *Problems) inRange(field string, value, least, most int64) bool {
	if value < least || value > most {
		p.Add(field, "%d is out of range; use %d to %d", value, least, most)
	}
	return value >= least && value <= most
}

func (p *Problems) size(spec *v1.NodeGroupSpec) {
	if spec.GetSize() == nil {
		p.Add("spec.fixed_node_count", "a group needs exactly one of fixed_node_count and autoscaling; set one of them")
	}
	p.inRange("spec.fixed_node_count", spec.GetFixedNodeCount(), 0, MaxNodes)
	a := spec.GetAutoscaling()
	if a == nil {
		return
	}
	if spec.GetTemplate().GetNvlink() != nil {
		p.Add("spec.autoscaling", "an NVLink group can't autoscale; use fixed_node_count")
	}
	minOK := p.inRange(autoscalingPath+"min_node_count", a.GetMinNodeCount(), 0, MaxNodes)
	if p.inRange(autoscalingPath+"max_node_count", a.GetMaxNodeCount(), 0, MaxNodes) && minOK {
		if a.GetMinNodeCount() > a.GetMaxNodeCount() {
			p.Add(autoscalingPath+"max_node_count", "%d is below min_node_count; use %d or more", a.GetMaxNodeCount(), a.GetMinNodeCount())
		} else {
			p.inRange(autoscalingPath+"spare_node_count", a.GetSpareNodeCount(), 0, a.GetMaxNodeCount())
		}
	}
	p.inRange(autoscalingPath+"scale_in_threshold_percent", a.GetScaleInThresholdPercent(), 0, 100)
	p.duration(autoscalingPath+"scale_in_delay", a.GetScaleInDelay())
	p.duration(autoscalingPath+"out_of_stock_delay", a.GetOutOfStockDelay())
	if delay := a.GetOutOfStockDelay(); delay != nil && delay.AsDuration() == 0 {
		p.Add(autoscalingPath+"out_of_stock_delay", "no other group would ever be tried; give a time such as 5m")
	}
	p.inRange(autoscalingPath+"limits.vcpus", a.GetLimits().GetVcpus(), 0, maxLimit)
	p.inRange(autoscalingPath+"limits.memory_gibibytes", a.GetLimits().GetMemoryGibibytes(), 0, maxLimit)
	p.inRange(autoscalingPath+"limits.gpus", a.GetLimits().GetGpus(), 0, maxLimit)
	p.schedules(a)
}

func (p *Problems) schedules(a *v1.NodeGroupAutoscalingSpec) {
	if !p.maxCount(autoscalingPath+"schedules", len(a.GetSchedules()), maxSchedules) {
		return
	}
	for path, s := range items(p, autoscalingPath+"schedules", a.GetSchedules()) {
		if s.GetDuration() == nil {
			p.Add(path+".duration", "it is required; say how long the minimum stays raised, such as 10h")
		}
		if s.GetMinNodeCount() < 1 || s.GetMinNodeCount() > a.GetMaxNodeCount() {
			p.Add(path+".min_node_count", "%d is out of range; use 1 to max_node_count, which is %d", s.GetMinNodeCount(), a.GetMaxNodeCount())
		}
		if p.maxCount(path+".days", len(s.GetDays()), maxListLength) {
			group.ParseSchedule(s, func(field, format string, args ...any) { p.Add(path+"."+field, format, args...) })
		}
	}
}

// initialSize is checked only at creation, so that it never blocks a later change of the minimum or maximum.
func (p *Problems) initialSize(a *v1.NodeGroupAutoscalingSpec) {
	if a != nil && a.InitialNodeCount != nil && a.GetMinNodeCount() <= a.GetMaxNodeCount() {
		p.inRange(autoscalingPath+"initial_node_count", a.GetInitialNodeCount(), a.GetMinNodeCount(), a.GetMaxNodeCount())
	}
}

func (p *Problems) repair(repair *v1.NodeGroupAutoRepairSpec) {
	const path = "spec.auto_repair."
	const anyStatus = v1.NodeAutoRepairCondition_CONDITION_STATUS_UNSPECIFIED
	p.duration(path+"drain_timeout", repair.GetDrainTimeout())
	rules := repair.GetConditions()
	if !p.maxCount(path+"conditions", len(rules), maxListLength) {
		return
	}
	for i, rule := range rules {
		field, kind := fmt.Sprintf("%sconditions[%d]", path, i), group.ConditionType(rule.GetType())
		if len(content.IsLabelKey(kind)) > 0 {
			p.Add(field+".type", "%.80q is no type of condition; use one such as Ready or KernelDeadlock", kind)
		}
		p.duration(field+".timeout", rule.GetTimeout())
		switch {
		case rule.GetDisabled() && rule.GetAction() != v1.Repair_ACTION_UNSPECIFIED:
			p.Add(field+".action", "a disabled rule does nothing; remove action, or give a timeout instead of disabled")
		case rule.GetDisabled():
		case rule.GetTimeout() == nil:
			p.Add(field+".timeout", "a rule needs exactly one of timeout and `disabled: true`; give a timeout such as 5m")
		case rule.GetStatus() == anyStatus:
			p.Add(field+".status", "a rule with a timeout needs it; use TRUE, FALSE or UNKNOWN")
		case kind == "Ready" && rule.GetStatus() == v1.NodeAutoRepairCondition_TRUE:
			p.Add(field+".status", "every working node has Ready=True, and would be repaired; use FALSE or UNKNOWN")
		}
		overlaps := func(other *v1.NodeAutoRepairCondition) bool {
			return group.ConditionType(other.GetType()) == kind && (other.GetStatus() == rule.GetStatus() ||
				other.GetStatus() == anyStatus && other.GetDisabled() || rule.GetStatus() == anyStatus && rule.GetDisabled())
		}
		if j := slices.IndexFunc(rules[:i], overlaps); j >= 0 {
			p.Add(field, "conditions[%d] covers this type and status too; keep one of them", j)
		}
	}
}

func (p *Problems) maintenance(spec *v1.NodeGroupSpec) {
	const path = "spec.maintenance."
	written := spec.GetMaintenance().GetWindow()
	if p.maxCount(path+"window.exclusions", len(written.GetExclusions()), maxListLength) && p.maxCount(path+"window.days", len(written.GetDays()), maxListLength) {
		window.Parse(written, func(field, format string, args ...any) { p.Add(path+"window."+field, format, args...) })
	}
	p.duration(path+"max_node_age", spec.GetMaintenance().GetMaxNodeAge())
	if age, startup := spec.GetMaintenance().GetMaxNodeAge().AsDuration(), group.StrategyOf(spec).StartupTimeout; age > 0 && age < 2*startup {
		p.Add(path+"max_node_age", "a node would be old almost as soon as it has started; use at least twice startup_timeout, which is %s, such as 30d", group.RoughDuration(startup))
	}
	if spec.GetMaintenance().GetPolicy() == v1.Maintenance_MIGRATE_WITHIN_NODE_GROUP && spec.GetFixedNodeCount() < 2 {
		p.Add(path+"policy", "MIGRATE_WITHIN_NODE_GROUP holds back a spare, so it needs a fixed_node_count of 2 or more; set that, or use another policy")
	}
}

// Namespace checks the name of a Kubernetes namespace.
func (p *Problems) Namespace(field, name string) {
	if len(content.IsDNS1123Label(name)) > 0 {
		p.Add(field, "%.80q is no namespace; use up to 63 lower-case letters, digits or '-', with a letter or digit at each end", name)
	}
}

func (p *Problems) tenancy(spec *v1.NodeGroupSpec) {
	const path = "spec.share_settings"
	share := spec.GetShareSettings()
	if spec.GetProject() != "" {
		p.Namespace("spec.project", spec.GetProject())
	} else if share != nil {
		p.Add(path, "without a project the group is open to all; set spec.project, or remove this")
	}
	switch specific := share.GetShareType() == v1.ShareSettings_SPECIFIC_PROJECTS; {
	case specific && len(share.GetProjects()) == 0:
		p.Add(path+".projects", "SPECIFIC_PROJECTS needs at least one; list the namespaces, or use LOCAL")
	case !specific && len(share.GetProjects()) > 0:
		p.Add(path+".projects", "only SPECIFIC_PROJECTS uses them; set share_type to that, or remove them")
	default:
		for field, name := range items(p, path+".projects", share.GetProjects()) {
			p.Namespace(field, name)
		}
	}
}

func policyWarnings(g *group.Group, spec *v1.NodeGroupSpec) (warnings []string) {
	if a := spec.GetAutoscaling(); g != nil && a != nil && a.InitialNodeCount != nil && a.GetInitialNodeCount() != g.Spec.GetAutoscaling().GetInitialNodeCount() {
		warnings = append(warnings, "initial_node_count applies at creation only, so the group keeps its size; use min_node_count to raise it")
	}
	if _, pinned, _ := group.ParseVersion(spec.GetVersion()); pinned != 0 && spec.GetMaintenance().GetInterval() != v1.Maintenance_INTERVAL_UNSPECIFIED {
		warnings = append(warnings, "maintenance.interval does nothing while version pins an image; write the version as MAJOR.MINOR")
	}
	for i, s := range spec.GetAutoscaling().GetSchedules() {
		if s.GetMinNodeCount() <= spec.GetAutoscaling().GetMinNodeCount() {
			warnings = append(warnings, fmt.Sprintf("autoscaling.schedules[%d] does nothing, because a schedule only raises min_node_count", i))
		}
	}
	differs := func(a *v1.Alternative) bool {
		return a.Preemptible != nil && a.GetPreemptible() != (spec.GetTemplate().GetPreemptible() != nil)
	}
	if surge, _ := group.StrategyOf(spec).Limits(1); surge == 0 && slices.ContainsFunc(spec.GetTemplate().GetAlternatives(), differs) {
		warnings = append(warnings, "with a max_surge of 0, a group that may have no more nodes doesn't go back to preemptible ones; raise it")
	}
	if g != nil && !g.SizeOfNodes(g.HoldsPlace).Within(group.LimitsOf(spec)) {
		warnings = append(warnings, fmt.Sprintf("the group has %s, which is beyond autoscaling.limits, so it drains and deletes nodes", g.SizeOfNodes(g.HoldsPlace)))
	}
	return warnings
}

// TargetAfter returns the group's target once it has this spec.
func TargetAfter(g *group.Group, spec *v1.NodeGroupSpec) int {
	switch a := spec.GetAutoscaling(); {
	case g.Deleting():
		return 0
	case a != nil:
		return max(int(a.GetMinNodeCount()), min(g.Target(), int(a.GetMaxNodeCount())))
	default:
		return int(spec.GetFixedNodeCount())
	}
}

// preventedShrink makes the loss of a protected group's nodes take two changes, as its deletion does.
func (p *Problems) preventedShrink(g *group.Group, spec *v1.NodeGroupSpec) {
	field, target := "spec.fixed_node_count", TargetAfter(g, spec)
	if spec.GetAutoscaling() != nil {
		field = autoscalingPath + "max_node_count"
	}
	switch {
	case g.Spec.GetDeletionPolicy() != v1.NodeGroupSpec_PREVENT && spec.GetDeletionPolicy() != v1.NodeGroupSpec_PREVENT, target >= g.Target(), spec.GetSize() == nil:
	case spec.GetDeletionPolicy() != v1.NodeGroupSpec_PREVENT:
		p.Add(field, "one change can't both lift deletion_policy PREVENT and shrink the group from %d to %d; lift it first, and shrink it afterwards", g.Target(), target)
	case target == 0:
		p.Add(field, "it would empty the group, and its deletion_policy is PREVENT; set that to DELETE first")
	}
}
