package provisioner

import (
	"context"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/loop"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// noticeLoss asks the provider about a machine that its list lacks or calls stopped, or whose node stops being ready.
func (p *provisioner) noticeLoss(s *loop.Step, n *group.Node, listed listing) {
	if n.Machine != group.MachineRunning {
		return
	}
	var suspicion string
	switch machine, found := listed.machines[n.Name]; {
	case machine.Stopped, found && machine.ProviderID != n.ProviderID, !found && n.CreatedAt.Before(listed.askedAt):
		suspicion = "list " + listed.version()
	case n.EverAvailable && !n.Ready:
		suspicion = "ready until after " + n.ReadySince.String()
	default:
		return
	}
	found := loop.Await(s, loop.Key{Action: "check the machine", Subject: n.Name}, suspicion, func(ctx context.Context) (*provider.Machine, error) {
		return p.findMachineOf(ctx, n)
	})
	if found.Done && (found.Value == nil || found.Value.Stopped) {
		s.Record(n.Name, &v1.MachineLost{Stopped: found.Value != nil})
	}
}
