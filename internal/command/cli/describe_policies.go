package cli

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/group/window"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// clusterTimeout stands for a timeout that is in the cluster's configuration, which a client can't read.
const clusterTimeout time.Duration = -1

func repairRules(g *v1.NodeGroup) []group.RepairRule {
	return group.RepairRules(g.GetSpec(), clusterTimeout, clusterTimeout)
}

// describePolicies shows autoscaling, repair, maintenance and tenancy.
func (c *call) describePolicies(g *v1.NodeGroup) {
	// The methods that fill in the defaults read only the spec.
	rules := &group.Group{Spec: g.GetSpec()}
	c.describeAutoscaling(rules)
	c.describeRepair(g)
	c.describeMaintenance(g)
	if tenancy := rules.Tenancy(); tenancy.Project != "" {
		c.printFields("Tenancy", indent, []field{
			{"project", tenancy.Project},
			{"share_type", g.GetSpec().GetShareSettings().GetShareType().String()},
			{"Open to", cmp.Or(strings.Join(tenancy.Namespaces, ", "), "any namespace whose pods tolerate the project's taint")},
		})
	}
}

func (c *call) describeAutoscaling(g *group.Group) {
	a := g.Spec.GetAutoscaling()
	if a == nil {
		return
	}
	scaleIn := "never"
	if a.GetMode() == v1.NodeGroupAutoscalingSpec_ON {
		scaleIn = fmt.Sprintf("a node under %.0f%% requested for %s", 100*g.ScaleInThreshold(), screen.Duration(g.ScaleInDelay()))
	}
	size := fmt.Sprintf("%d to %d", a.GetMinNodeCount(), a.GetMaxNodeCount())
	if minimum := scheduledMinimum(g.Spec, c.clock.Now()); minimum > 0 {
		size += fmt.Sprintf(", and at least %d now, by a schedule", minimum)
	}
	c.printFields("Autoscaling", indent, append([]field{
		{"Size", size},
		{"limits", describeLimits(a.GetLimits())},
		{"mode", a.GetMode().String()},
		{"spare_node_count", fmt.Sprint(a.GetSpareNodeCount())},
		{"priority", fmt.Sprint(a.GetPriority())},
		{"Scales in", scaleIn},
	}, scheduleFields(a.GetSchedules())...))
}

func describeLimits(limits *v1.ResourceLimits) string {
	var parts []string
	if limits != nil && limits.Vcpus != nil {
		parts = append(parts, group.Plural(limits.GetVcpus(), "vCPU"))
	}
	if limits != nil && limits.MemoryGibibytes != nil {
		parts = append(parts, fmt.Sprintf("%d GiB", limits.GetMemoryGibibytes()))
	}
	if limits != nil && limits.Gpus != nil {
		parts = append(parts, group.Plural(limits.GetGpus(), "GPU"))
	}
	return strings.Join(parts, ", ")
}

func scheduleFields(schedules []*v1.ScalingSchedule) (fields []field) {
	for _, s := range schedules {
		fields = append(fields, field{"Schedule", fmt.Sprintf("at least %d, %s", s.GetMinNodeCount(), describeTimes(s, s.GetDuration().AsDuration()))})
	}
	return fields
}

// scheduledMinimum returns the minimum that a schedule sets now, or 0 if none is above min_node_count.
func scheduledMinimum(spec *v1.NodeGroupSpec, now time.Time) (minimum int64) {
	for _, s := range spec.GetAutoscaling().GetSchedules() {
		understood := true
		times := group.ParseSchedule(s, func(string, string, ...any) { understood = false })
		if understood && !times.NextOpen(now).After(now) && s.GetMinNodeCount() > spec.GetAutoscaling().GetMinNodeCount() {
			minimum = max(minimum, s.GetMinNodeCount())
		}
	}
	return minimum
}

// recurring is a maintenance window or a schedule.
type recurring interface {
	GetDays() []string
	GetStartTime() string
	GetTimeZone() string
}

func describeTimes(r recurring, duration time.Duration) string {
	return fmt.Sprintf("%s at %s %s, for %s", cmp.Or(strings.Join(r.GetDays(), ", "), "every day"), r.GetStartTime(), cmp.Or(r.GetTimeZone(), "UTC"), screen.Duration(duration))
}

func (c *call) describeRepair(g *v1.NodeGroup) {
	var fields []field
	for _, rule := range repairRules(g) {
		after := screen.Duration(rule.Timeout)
		if rule.Timeout == clusterTimeout {
			after = "the cluster's timeout (by default 15m)"
			if rule.Status == v1.NodeAutoRepairCondition_FALSE {
				after = "the cluster's timeout (by default 5m)"
			}
		}
		fields = append(fields, field{rule.Type + "=" + camelCase(rule.Status), fmt.Sprintf("%s after %s", rule.Action, after)})
	}
	if len(fields) == 0 {
		fields = append(fields, field{"Rules", "none, so only a lost machine or a deleted Node is replaced"})
	}
	if limit := g.GetSpec().GetAutoRepair().GetDrainTimeout(); limit.AsDuration() > 0 {
		fields = append(fields, field{"drain_timeout", screen.Duration(limit.AsDuration())})
	} else if limit != nil {
		fields = append(fields, field{"drain_timeout", "no limit"})
	}
	c.printFields("Repair", indent, fields)
}

var intervalEffects = map[v1.Maintenance_Interval]string{
	v1.Maintenance_AS_NEEDED: "AS_NEEDED (takes each new image)",
	v1.Maintenance_RECURRENT: "RECURRENT (takes new images, by default at most once in 28 days)",
}

func (c *call) describeMaintenance(g *v1.NodeGroup) {
	m := g.GetSpec().GetMaintenance()
	if m == nil {
		return
	}
	fields := []field{
		{"policy", fmt.Sprintf("%s (a node is %s)", m.GetPolicy(), maintenanceEffects[m.GetPolicy()])},
		{"interval", intervalEffects[m.GetInterval()]},
	}
	if age := m.GetMaxNodeAge().AsDuration(); age > 0 {
		fields = append(fields, field{"max_node_age", screen.Duration(age)})
	}
	c.printFields("Maintenance", indent, append(fields, windowFields(m.GetWindow(), c.clock)...))
}

func windowFields(written *v1.MaintenanceWindow, clock screen.Clock) []field {
	if written == nil {
		return nil
	}
	var exclusions []string
	for _, e := range written.GetExclusions() {
		exclusions = append(exclusions, group.Join(e.GetStart(), " to ", e.GetEnd()))
	}
	fields := []field{
		{"window", describeTimes(written, group.OrDefault(written.GetDuration(), window.DefaultDuration))},
		{"exclusions", strings.Join(exclusions, ", ")},
	}
	// A newer server may know a zone that this client doesn't.
	understood := true
	w := window.Parse(written, func(string, string, ...any) { understood = false })
	if !understood {
		return fields
	}
	now := clock.Now()
	if opens := w.NextOpen(now); opens.After(now) {
		return append(fields, field{"Now", "closed until " + clock.Moment(opens)})
	}
	if closes := w.MayClose(now); w.NextOpen(closes).After(closes) {
		return append(fields, field{"Now", "open until " + clock.Moment(closes)})
	}
	return append(fields, field{"Now", "open"})
}

func (c *call) describeHooks(g *v1.NodeGroup) {
	if len(g.GetSpec().GetHooks()) == 0 {
		return
	}
	table := c.section("Hooks", "NAME", "WHEN", "TIMEOUT", "CRONJOB")
	for _, hook := range g.GetSpec().GetHooks() {
		timeout := "no limit"
		if limit := group.HookTimeout(hook); limit > 0 {
			timeout = fmt.Sprintf("%s, then %s", screen.Duration(limit), hook.GetOnTimeout())
		}
		table.Row(hook.GetName(), hook.GetWhen(), timeout, hook.GetCronJob())
	}
	table.Flush()
}
