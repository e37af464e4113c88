package provisioner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// existedInLostLog reports whether a new group has Nodes that are older than itself. It was then made once before, after
// the backup or in a log that is gone, and has the same id.
func (p *provisioner) existedInLostLog(s *loop.Step) bool {
	g := s.Group
	created := g.CreatedAt.Add(kube.ClockAhead(p.Cluster, s.Now))
	return !g.HasHistory && !g.Deleting() && slices.ContainsFunc(p.nodes.Indexed(g.NodePrefix), func(node *corev1.Node) bool {
		// A Node that is being adopted has its labels a moment before the log has it.
		beingAdopted := g.Adoption.Matching && kube.MarkedUnconfirmed(node, g)
		return node.Labels[kube.LabelGroupID] == g.ID && g.Node(node.Name) == nil && node.CreationTimestamp.Time.Before(created) && !beingAdopted
	})
}

// survey brings the nodes of a group on hold in line with the machines that exist. It changes no machine and no Node.
func (p *provisioner) survey(s *loop.Step, listed groupMachines) {
	g, complete := s.Group, !listed.partial
	revisions := loop.Await(s, loop.Key{Action: "work out the digests", Subject: g.ID}, fmt.Sprint(g.ResourceVersion), loop.ReadOnly,
		func(ctx context.Context) (map[string][]origin, error) { return p.originsByDigest(ctx, g) })
	for _, name := range p.namesOf(g, listed) {
		n, found := g.Node(name), p.lookFor(s, name, listed)
		switch {
		case !found.Done || !revisions.Done:
			complete = false
			if n != nil {
				reportStall(s, n, "the provider can't say whether it has a machine", found.Err)
			}
		case n != nil:
			complete = p.surveyMember(s, n, found.Value) && complete
		default:
			complete = p.surveyNonMember(s, name, found.Value, revisions.Value) && complete
		}
	}
	if complete && (!g.Hold.Surveyed || g.Hold.Answered) {
		s.Record("", &v1.MachinesSurveyed{})
	}
}

// namesOf returns every name that the log, the provider or the cluster has for the group.
func (p *provisioner) namesOf(g *group.Group, listed groupMachines) []string {
	names := slices.Collect(maps.Keys(listed.machines))
	for _, n := range g.Nodes {
		names = append(names, n.Name)
	}
	for _, stray := range g.Strays {
		names = append(names, stray.Name)
	}
	for _, node := range p.nodes.Indexed(g.NodePrefix) {
		if node.Labels[kube.LabelGroupID] == g.ID {
			names = append(names, node.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// lookFor asks the provider about a machine. It asks again when the list or the Node changes, and once more before the hold
// ends.
func (p *provisioner) lookFor(s *loop.Step, name string, listed groupMachines) loop.Outcome[*provider.Machine] {
	g, n, node := s.Group, s.Group.Node(name), p.nodes.Get(name)
	version := fmt.Sprint(listed.has(name), node != nil, g.Hold.Answered)
	harmless := loop.Unguarded("it changes no machine, and only corrects the provider's record of one")
	return loop.Await(s, loop.Key{Action: "survey the machine", Subject: name}, version, harmless, func(ctx context.Context) (*provider.Machine, error) {
		switch {
		case n != nil && n.Adopted() && n.Origin != group.Identified:
			return nil, nil
		case n != nil && !n.Pending() && kube.Own(node, n.Identity()) != nil && node.Spec.ProviderID != n.ProviderID:
			// Its Node doesn't have the provider's own ID for it.
			return p.findVerified(ctx, g.ID, name, n.ProviderID, n.Revision)
		case node != nil && n != nil && n.Pending():
			// Its record is from the middle of its creation.
			return p.findVerified(ctx, g.ID, name, node.Spec.ProviderID, n.Revision)
		case node != nil:
			return p.findMachineOfNode(ctx, g.ID, node)
		case n != nil:
			return p.findVerified(ctx, g.ID, name, n.ProviderID, n.Revision)
		default:
			return p.find(ctx, name)
		}
	})
}

// surveyMember reports whether the log is right about one of its nodes.
func (p *provisioner) surveyMember(s *loop.Step, n *group.Node, machine *provider.Machine) bool {
	switch node := p.nodeOf(n); {
	case n.Adopted() && n.Origin != group.Identified:
		if node != nil && kube.MarkedAdopted(node, s.Group) {
			return true
		}
		s.Record(n.Name, &v1.NodeForgotten{Abandoned: node != nil})
	case machine == nil || !n.Pending() && machine.ProviderID != n.ProviderID:
		if kube.KubeletReports(node) {
			reportStall(s, n, "its machine can't be surveyed", errStillReports)
		} else {
			s.Record(n.Name, &v1.NodeForgotten{})
		}
	case !p.tagged(*machine, s.Group.ID):
		s.Record(n.Name, &v1.NodeForgotten{Abandoned: true})
	case n.Pending():
		s.Record(n.Name, &v1.MachineCreated{ProviderId: machine.ProviderID})
	default:
		// Until the observer has seen its Node, it would pass for one that never served.
		return n.Joined || node == nil
	}
	return false
}

// surveyNonMember adopts a machine that the log lacks, or reports it. It returns whether there is no more to do.
func (p *provisioner) surveyNonMember(s *loop.Step, name string, machine *provider.Machine, revisions map[string][]origin) bool {
	var (
		known *group.Stray
		node  *corev1.Node
	)
	if i := slices.IndexFunc(s.Group.Strays, func(stray group.Stray) bool { return stray.Name == name }); i >= 0 {
		known = &s.Group.Strays[i]
	}
	if named := p.nodes.Get(name); named != nil && kube.MarkedAdopted(named, s.Group) {
		if fitting := revisions[named.Labels[kube.LabelRevisionDigest]]; len(fitting) > 0 {
			labelled, _ := strconv.ParseInt(named.Labels[kube.LabelRevision], 10, 64)
			s.Record(name, kube.Adopted(named, chooseOrigin(fitting, labelled).revision))
			return false
		}
	}
	seen := strayState{exists: machine != nil && p.tagged(*machine, s.Group.ID)}
	if seen.exists {
		node = kube.Own(p.nodes.Get(name), machine.ProviderID)
		seen.hasNode = p.nodes.Get(name) != nil
	}
	if node != nil {
		if fitting := revisions[node.Labels[kube.LabelRevisionDigest]]; len(fitting) > 0 {
			from := chooseOrigin(fitting, machine.Tags.Revision)
			s.Record(name, &v1.MachineAdopted{
				ProviderId: machine.ProviderID, JoinedAt: timestamppb.New(node.CreationTimestamp.Time),
				Revision: from.revision.GetNumber(), Offering: group.LoggedOffering(from.revision, from.offering),
			})
			return false
		}
	}
	recordStray(s, name, known, seen)
	if known == nil || !seen.exists || known.HasNode != seen.hasNode {
		return known == nil && !seen.exists
	}
	// One that is still booting can be adopted once it has a Node.
	return known.HasNode || s.Reached(known.Since.Add(p.limits.GetSweepGrace().AsDuration()))
}

// chooseOrigin keeps a machine's own number where that fits, so that a restart which the log knows of still replaces it.
func chooseOrigin(fitting []origin, tagged int64) origin {
	if i := slices.IndexFunc(fitting, func(o origin) bool { return o.revision.GetNumber() == tagged }); i >= 0 {
		return fitting[i]
	}
	return fitting[len(fitting)-1]
}
