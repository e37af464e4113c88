package provisioner

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// restart restarts a drained node's machine. After a crash it may do so twice, which costs an empty node nothing.
func (p *provisioner) restart(s *loop.Step, n *group.Node) {
	restarted := &v1.MachineRestarted{NeedsNewBootId: providers.Traits(p.Config).RestartsLate}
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
		case machine == nil:
			return &v1.MachineLost{}, p.confirmGone(ctx, n)
		case machine.Preempted:
			return machineChange(n, machine), nil
		}
		if err := p.confirmEmpty(ctx, n); err != nil {
			return nil, err
		}
		if err := p.Provider.Restart(ctx, n.Name); err != nil {
			return nil, err
		}
		// The kubelet may have reported until a moment ago. If the Node can't be read now, the cache has to do.
		live, _ := kube.ReadOwn(ctx, p.Cluster, n.Name, n.Identity())
		if node := cmp.Or(live, p.nodeOf(n)); node != nil {
			restarted.PreviousHeartbeat = timestamppb.New(kube.LastReport(node))
		}
		return restarted, nil
	})
	reportStall(s, n, "its machine can't be restarted", outcome.Err)
	if outcome.Done {
		s.Record(n.Name, outcome.Value)
	}
}
