package provisioner

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// restart restarts a drained node's machine. After a crash it may do so twice, which costs an empty node nothing.
func (p *provisioner) restart(s *loop.Step, n *group.Node) {
	restarted := &v1.MachineRestarted{}
	if node := p.nodeOf(n); node != nil {
		restarted.PreviousBootId = node.Status.NodeInfo.BootID
	}
	key := loop.Key{Action: "restart the machine", Subject: n.Name}
	stillDue := loop.IfNode(n, func(latest *group.Node) bool { return latest.Rebooting() && latest.Restart.At.IsZero() })
	outcome := loop.Await(s, key, n.Drain.StartedAt.String(), stillDue, func(ctx context.Context) (proto.Message, error) {
		machine, err := p.findMachineOf(ctx, n)
		switch {
		case err != nil:
			return nil, err
		case machine == nil || machine.Preempted:
			return machineChange(n, machine), nil
		}
		if err := p.confirmEmpty(ctx, n); err != nil {
			return nil, err
		}
		return restarted, p.Provider.Restart(ctx, n.Name)
	})
	reportStall(s, n, "its machine can't be restarted", outcome.Err)
	if outcome.Done {
		s.Record(n.Name, outcome.Value)
	}
}
