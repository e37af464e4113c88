package provisioner

import (
	"context"
	"time"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const mayStillAppear = "a create went unanswered, and its machine may still appear"

// pendingAtStart returns the nodes that an earlier provisioner may have been creating when it went away.
func pendingAtStart(l *loop.Loop) map[string]time.Time {
	inherited, now := map[string]time.Time{}, l.Now()
	for _, entry := range l.Groups() {
		if entry.Group == nil {
			continue
		}
		for _, n := range entry.Group.Select((*group.Node).Pending) {
			inherited[n.Name] = now
		}
	}
	return inherited
}

// resolveCreate finds out whether a node that was retired before its machine was recorded has one after all.
// If it has, it is drained and deleted like any other.
func (p *provisioner) resolveCreate(s *loop.Step, n *group.Node, listed groupMachines) {
	unknownAt := group.Later(n.CreateUnknownAt, p.pendingAtStart[n.Name])
	settled, version := !s.Before(unknownAt.Add(p.limits.GetSettleTime().AsDuration())), listed.version()
	if settled {
		version = "settled"
	}
	groupID := s.Group.ID
	found := loop.Await(s, loop.Key{Action: "look for the machine", Subject: n.Name}, version, loop.ReadOnly, func(ctx context.Context) (*createResult, error) {
		machine, err := p.findOwn(ctx, groupID, n.Name)
		if machine == nil {
			return nil, err
		}
		return &createResult{node: n, machine: *machine, asOf: p.loop.Now()}, nil
	})
	seen := found.Value
	if seen != nil {
		latest, fresh := p.refresh(s, *seen)
		if !fresh {
			return
		}
		seen = &latest
	}
	switch {
	case !found.Done:
		reportStall(s, n, "the provider can't say whether it has a machine", found.Err)
	case seen != nil && seen.err == nil:
		s.Record(n.Name, &v1.MachineCreated{ProviderId: seen.machine.ProviderID})
	case settled:
		if p.removeToken(s, n) {
			s.Record(n.Name, &v1.NodeDeleted{})
		}
	default:
		recordStall(s, n, mayStillAppear)
	}
}
