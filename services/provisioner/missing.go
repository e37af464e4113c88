package provisioner

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// A provider that looks in the wrong project or region answers "not found" for machines that run. So that answer alone
// never ends a node.

var errStillReports = errors.New("the provider doesn't find it, although its kubelet still reports; " + group.AdviceForMissing)

var errNotListedYet = errors.New("the provider doesn't list it yet, and it is too new to be taken for gone")

// errRunsAfterAll keeps a machine that was taken for lost, and so not drained, from being deleted under its pods.
var errRunsAfterAll = errors.New("it runs after all")

// confirmGone fails while the kubelet of a machine that the provider doesn't find still reports. It asks the API server,
// since the cache may lag.
func (p *provisioner) confirmGone(ctx context.Context, n *group.Node) error {
	node, err := kube.ReadOwn(ctx, p.Cluster, n.Name, n.Identity())
	if err == nil && kube.KubeletReports(node) {
		return errStillReports
	}
	return err
}

// judgeAbsence returns MachineLost for a machine that the provider has just failed to find, or MachineMissing if that is in doubt.
func (p *provisioner) judgeAbsence(ctx context.Context, g *group.Group, n *group.Node) (proto.Message, error) {
	err := p.confirmGone(ctx, n)
	missing := &v1.MachineMissing{KubeletReports: errors.Is(err, errStillReports)}
	if err != nil && !missing.GetKubeletReports() {
		return nil, err
	}
	// A list that doesn't show this loss can't show whether there are others.
	listed := p.inventory.of(g.ID)
	if !listed.lacks(n) {
		if err := p.listAfter(ctx, listed.number); err != nil {
			return nil, err
		}
	}
	if missing.Brake = p.whyLossBraked(p.inventory.of(g.ID), g, n); missing.GetBrake() == "" && !missing.GetKubeletReports() {
		return &v1.MachineLost{}, nil
	}
	return missing, nil
}

// staysMissing reports whether asking the provider about a missing machine would only confirm what the log says.
func (p *provisioner) staysMissing(s *loop.Step, n *group.Node, listed groupMachines) bool {
	if n.Missing == nil || !listed.lacks(n) {
		return false
	}
	return !isOtherDoubt(n.Missing, &v1.MachineMissing{KubeletReports: kube.KubeletReports(p.nodeOf(n)), Brake: p.whyLossBraked(listed, s.Group, n)})
}

// lossShare is how many machines a list lacks, of those that the log says are running.
type lossShare struct{ missing, all int }

// countLosses leaves out preemptible machines, which a provider may well take back all at once, and the machines that have
// never served, which no workload depends on.
func (p *provisioner) countLosses(list *machineList) {
	list.losses = map[string]lossShare{}
	for _, entry := range p.loop.Groups() {
		if entry.Group == nil {
			continue
		}
		listed, share := groupMachines{list, list.byGroup[entry.ID]}, lossShare{}
		for _, n := range entry.Group.Nodes {
			if !countsForBrake(n) {
				continue
			}
			if share.all++; listed.lacks(n) && !n.LossAccepted {
				share.missing++
			}
		}
		list.losses[entry.ID] = share
		list.allLosses = lossShare{list.allLosses.missing + share.missing, list.allLosses.all + share.all}
	}
}

func countsForBrake(n *group.Node) bool {
	return n.Machine == group.MachineRunning && n.EverAvailable && n.Restartable() && !n.ReadyToDelete() && !n.Released &&
		!n.Offering.Preemptible
}

// whyLossBraked says how many machines are missing if they are too many to be believed, and otherwise returns "".
func (p *provisioner) whyLossBraked(listed groupMachines, g *group.Group, n *group.Node) string {
	limits, cluster := p.Config.GetRepair(), listed.allLosses
	tooMany := func(share lossShare) bool {
		return group.TooMany(share.missing, share.all, limits.GetBrakeNodes(), limits.GetBrakePercent())
	}
	says := func(share lossShare, where string) string {
		return fmt.Sprintf("%d of the %d machines of %s are missing at the provider", share.missing, share.all, where)
	}
	switch {
	case !countsForBrake(n) || g.OverridesLossBrake(n):
		return ""
	case tooMany(listed.losses[g.ID]):
		return says(listed.losses[g.ID], "the group")
	case tooMany(cluster), cluster.all >= 2 && cluster.missing == cluster.all:
		return says(cluster, "the cluster")
	default:
		return ""
	}
}
