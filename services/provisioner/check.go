package provisioner

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// checkMachine asks the provider about a machine that its list and the log disagree on, or whose node stops being ready.
func (p *provisioner) checkMachine(s *loop.Step, n *group.Node, listed groupMachines) {
	var suspicion string
	switch machine, found := listed.machines[n.Name]; {
	case p.staysMissing(s, n, listed):
		return
	case listed.lacks(n), n.Missing != nil, found && machineChange(n, &machine) != nil:
		suspicion = "list " + listed.version()
	case n.EverAvailable && !n.Ready:
		suspicion = "ready until after " + n.ReadySince.String()
	default:
		return
	}
	// The provider is asked again after a restart and after a new notice, since an earlier answer is out of date then.
	g := s.Group
	version := fmt.Sprint(suspicion, n.Rebooting(), n.Restart.At, n.HandledNotice, n.MaintenanceNotice.GetId(), n.MaintenanceNotice.GetDeadline().AsTime(),
		n.PreemptAt, n.Active(), n.Missing, g.OverridesLossBrake(n), kube.KubeletReports(p.nodeOf(n)))
	news := loop.Await(s, loop.Key{Action: "check the machine", Subject: n.Name}, version, loop.ReadOnly, func(ctx context.Context) (proto.Message, error) {
		machine, err := p.findMachineOf(ctx, n)
		switch {
		case err != nil:
			return nil, err
		case machine == nil:
			return p.judgeAbsence(ctx, g, n)
		case n.Missing != nil:
			return &v1.MachineFound{}, nil
		default:
			return machineChange(n, machine), nil
		}
	})
	if missing, ok := news.Value.(*v1.MachineMissing); ok && n.Missing != nil && !isOtherDoubt(missing, n.Missing) {
		return
	}
	if news.Value != nil {
		s.Record(n.Name, news.Value)
	}
}

// isOtherDoubt ignores the brake's count, which changes from list to list.
func isOtherDoubt(a, b *v1.MachineMissing) bool {
	return a.GetKubeletReports() != b.GetKubeletReports() || (a.GetBrake() == "") != (b.GetBrake() == "")
}

// machineChange returns the event that brings the log up to date with the machine, or nil.
func machineChange(n *group.Node, machine *provider.Machine) proto.Message {
	if machine.Preempted || machine.Stopped && !n.Rebooting() {
		return &v1.MachineLost{Stopped: true, Preempted: machine.Preempted}
	}
	if !machine.PreemptAt.IsZero() && !n.PreemptionAnnounced() {
		return &v1.PreemptionAnnounced{At: timestamppb.New(machine.PreemptAt)}
	}
	notice := &v1.MaintenanceScheduled{Id: machine.Maintenance.ID}
	if deadline := machine.Maintenance.Deadline; !deadline.IsZero() {
		notice.Deadline = timestamppb.New(deadline)
	}
	switch {
	case notice.GetId() == "" && n.MaintenanceNotice != nil:
		return &v1.MaintenanceCancelled{}
	case notice.GetId() != "" && notice.GetId() != n.HandledNotice && n.Active() && !proto.Equal(notice, n.MaintenanceNotice):
		return notice
	default:
		return nil
	}
}

// offerImage tells the scheduler of a newer image in the catalog, for a group that takes them by itself.
func (p *provisioner) offerImage(s *loop.Step) {
	g := s.Group
	if !g.TakesNewImages() {
		return
	}
	offer := p.Catalogs.Of(p.Config)
	newest, _ := catalog.Newest(offer.Catalog, g.Current().Revision)
	known := max(g.Current().GetImage().GetInfraVersion(), g.Images.Offered.GetInfraVersion())
	if newest.GetInfraVersion() <= known || catalog.SameImage(newest, g.Images.Adopted) {
		return
	}
	if alternatives, miss := catalog.ImagesBeside(offer.Catalog, offer.Absent, newest, g.Current().Revision); miss == nil {
		s.Record("", &v1.ImageOffered{Image: newest, Alternatives: alternatives})
	}
}
