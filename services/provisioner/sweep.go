package provisioner

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// strayState is what the provider and the cluster say, live, of a machine that the group does not know.
type strayState struct{ exists, hasNode bool }

// sweep reports the machines that have the group's tags and are none of its nodes, and deletes those that have had
// no Node for the grace period.
func (p *provisioner) sweep(s *loop.Step, listed groupMachines) {
	g := s.Group
	strays := map[string]*group.Stray{}
	for _, name := range s.NonMembers(func() []string { return slices.Collect(maps.Keys(listed.machines)) }) {
		if listed.has(name) {
			strays[name] = nil
		}
	}
	for i, stray := range g.Strays {
		strays[stray.Name] = &g.Strays[i]
	}
	sweeping := false
	for _, name := range slices.Sorted(maps.Keys(strays)) {
		known := strays[name]
		// Only one stray is deleted at a time, so that waiting for the rate limit takes only one of the group's slots.
		if known != nil && !known.HasNode && !sweeping && s.Reached(known.Since.Add(p.limits.GetSweepGrace().AsDuration())) {
			sweeping = true
			p.deleteStray(s, *known)
			continue
		}
		// Another replica's record of the stray may be newer than this one's answer, so each record makes it look again.
		version := fmt.Sprint(listed.version(), p.nodes.Get(name) != nil, known != nil, known != nil && known.HasNode)
		// To a replica that lags, the machine of a new node looks like a stray.
		noMember := loop.IfGroup(func(latest *group.Group) bool { return known != nil || latest.Node(name) == nil })
		seen := loop.Await(s, loop.Key{Action: "inspect the stray", Subject: name}, version, noMember, func(ctx context.Context) (strayState, error) {
			return p.inspect(ctx, g.ID, name)
		})
		if seen.Done {
			recordStray(s, name, known, seen.Value)
		}
	}
}

func recordStray(s *loop.Step, name string, known *group.Stray, seen strayState) {
	switch {
	case !seen.exists && known != nil:
		s.Record(name, &v1.StrayMachineCleared{})
	case seen.exists && (known == nil || known.HasNode != seen.hasNode):
		s.Record(name, &v1.StrayMachineFound{HasNode: seen.hasNode})
	}
}

func (p *provisioner) inspect(ctx context.Context, groupID, name string) (strayState, error) {
	machine, err := p.findOwn(ctx, groupID, name)
	if machine == nil {
		return strayState{}, err
	}
	node, err := p.Cluster.GetNode(ctx, name)
	return strayState{exists: true, hasNode: node != nil}, kube.IgnoreNotFound(err)
}

// deleteStray looks at the log, the provider and the cluster once more, and deletes the machine if all still allow it.
func (p *provisioner) deleteStray(s *loop.Step, stray group.Stray) {
	groupID := s.Group.ID
	stillStray := loop.IfGroup(func(latest *group.Group) bool { return slices.Contains(latest.Strays, stray) })
	last := loop.Await(s, loop.Key{Action: "sweep the stray", Subject: stray.Name}, stray.Since.String(), stillStray, func(ctx context.Context) (strayState, error) {
		if err := p.sweepLimiter.Wait(ctx); err != nil {
			return strayState{}, err
		}
		if err := loop.CheckGuard(ctx); err != nil {
			return strayState{}, err
		}
		seen, err := p.inspect(ctx, groupID, stray.Name)
		if err != nil || !seen.exists || seen.hasNode {
			return seen, err
		}
		if err := p.Provider.Delete(ctx, stray.Name); err != nil {
			return seen, err
		}
		p.inventory.markRemoved(stray.Name)
		return seen, nil
	})
	switch {
	case !last.Done:
	case last.Value.exists && !last.Value.hasNode:
		s.Record(stray.Name, &v1.StrayMachineCleared{Swept: true})
	default:
		recordStray(s, stray.Name, &stray, last.Value)
	}
}
