package rollout

import (
	"fmt"
	"slices"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// waitsForWorkloads reports whether the node's replacement has to wait for the workloads that earlier ones have moved.
func (p *planner) waitsForWorkloads(n *group.Node) bool {
	return n.EverAvailable && !n.Lost() && !p.urgent(n)
}

// urgent reports whether the node is replaced whatever the workloads do, since a user or a deadline says so.
func (p *planner) urgent(n *group.Node) bool {
	return p.replacementRequested(n) || p.replacedForMaintenance(n) && p.maintenanceIsForced(n) || p.KeepsBroken(n)
}

// workloadsLeaveRoom reports whether another replacement may start. Each one keeps its place until its workloads have recovered.
func (p *planner) workloadsLeaveRoom(b *budget) bool {
	if !p.Watch.Waiting() {
		return true
	}
	draining := p.Count(func(n *group.Node) bool { return n.Replaced() && n.Draining() })
	return !p.Watch.Relapsed() && len(p.Watch.Drained())+draining < b.maxSurge+b.maxUnavailable
}

// surgeHeldByWorkloads returns how much of max_surge is kept by replacements whose machines no longer count.
func (p *planner) surgeHeldByWorkloads(b *budget) (held int) {
	switch {
	case !p.Watch.Waiting() || p.Any(func(n *group.Node) bool { return n.Active() && p.urgent(n) }):
		return 0
	case p.Watch.Relapsed():
		return b.maxSurge
	}
	for _, move := range p.Watch.Drained() {
		if n := p.Node(move.Node); n == nil || !b.countsAsSurge(n) {
			held++
		}
	}
	return min(held, b.maxSurge)
}

// haltOnWorkloads halts once moved workloads have been unhealthy for workload_timeout. Outside a rollout there is nothing to go back from.
func (p *planner) haltOnWorkloads() {
	failed := slices.DeleteFunc(slices.Clone(p.Watch.Unhealthy), func(u *v1.UnhealthyWorkload) bool { return !u.GetTimedOut() })
	if p.Halt != nil || len(failed) == 0 {
		return
	}
	message := fmt.Sprintf("%s did not recover within %s: %s",
		group.Plural(len(failed), "moved workload"), group.RoughDuration(p.Strategy.WorkloadTimeout), group.DescribeUnhealthy(failed))
	p.halt(&v1.Halt{Reason: v1.Halt_WORKLOADS_UNHEALTHY, Message: message}, p.RollingOut)
}
