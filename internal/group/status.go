package group

import (
	"cmp"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Counts are the numbers in a group's status.
type Counts struct {
	Target, Nodes, Ready, Available, Outdated int
}

// Counts counts the group's nodes.
func (g *Group) Counts() Counts {
	current := g.Current().Number
	return Counts{
		Target:    g.Target(),
		Nodes:     g.Count((*Node).HasMachine),
		Ready:     g.Count((*Node).Serving),
		Available: g.Count((*Node).Available),
		Outdated:  g.Count(func(n *Node) bool { return n.HasMachine() && n.Revision != current }),
	}
}

// Fill puts the counts into a status.
func (c Counts) Fill(status *v1.NodeGroupStatus) {
	status.TargetNodeCount = int64(c.Target)
	status.NodeCount = int64(c.Nodes)
	status.ReadyNodeCount = int64(c.Ready)
	status.AvailableNodeCount = int64(c.Available)
	status.OutdatedNodeCount = int64(c.Outdated)
}

// Resource returns the group as the API shows it. The result shares memory with g, and must not be changed.
func (g *Group) Resource() *v1.NodeGroup {
	status := &v1.NodeGroupStatus{
		State:       g.state(),
		Version:     ImageVersion(g.Revision(g.RunningRevision).Image),
		Events:      g.Notices,
		Strategy:    g.Strategy.Proto(),
		Reconciling: g.Reconciling,
		Revision:    g.Current().Number,
		Paused:      g.Paused,
		Halt:        g.Halt,
		WaitingFor:  g.Waits(),
		Operation:   g.WithProgress(g.Goal),
	}
	g.Counts().Fill(status)
	return &v1.NodeGroup{
		Metadata: &v1.ResourceMetadata{
			Id:              g.ID,
			ParentId:        g.Cluster,
			Name:            g.Name,
			ResourceVersion: g.ResourceVersion,
			CreatedAt:       timestamppb.New(g.CreatedAt),
			UpdatedAt:       timestamppb.New(g.UpdatedAt),
			Labels:          g.Labels,
		},
		Spec:   g.Spec,
		Status: status,
	}
}

func (g *Group) state() v1.NodeGroupStatus_State {
	switch {
	case g.Deleting():
		return v1.NodeGroupStatus_DELETING
	case g.Running:
		return v1.NodeGroupStatus_RUNNING
	default:
		return v1.NodeGroupStatus_PROVISIONING
	}
}

// runningRevision stays until its last machine is gone, and is then that of the oldest node.
func (g *Group) runningRevision() int64 {
	var oldest *Node
	for _, n := range g.Nodes {
		switch {
		case !n.HasMachine():
		case n.Revision == g.RunningRevision:
			return n.Revision
		case oldest == nil || ByAge(n, oldest) < 0:
			oldest = n
		}
	}
	if oldest == nil {
		return g.Current().Number
	}
	return oldest.Revision
}

// NodeResource returns one of the group's nodes as the API shows it.
func (g *Group) NodeResource(n *Node) *v1.Node {
	return &v1.Node{
		Name:        n.Name,
		GroupId:     g.ID,
		GroupName:   g.Name,
		Phase:       n.phase(),
		Reason:      g.reason(n),
		Revision:    n.Revision,
		Outdated:    n.Revision != g.Current().Number,
		Version:     ImageVersion(g.Revision(n.Revision).Image),
		ProviderId:  n.ProviderID,
		RequestedAt: timestamppb.New(n.RequestedAt),
	}
}

func (n *Node) phase() v1.Node_Phase {
	switch {
	case n.Released:
		return v1.Node_RELEASING
	case n.Draining():
		return v1.Node_DRAINING
	case n.Retired():
		return v1.Node_DELETING
	case n.Lost():
		return v1.Node_LOST
	case n.Returning:
		return v1.Node_RETURNING
	case n.Pending():
		return v1.Node_REQUESTED
	case !n.EverAvailable:
		return v1.Node_STARTING
	case n.Ready:
		return v1.Node_READY
	default:
		return v1.Node_NOT_READY
	}
}

// reason says why the node is in its phase.
func (g *Group) reason(n *Node) string {
	switch n.phase() {
	case v1.Node_RELEASING:
		return cmp.Or(n.Stall, "its tags are being removed")
	case v1.Node_DRAINING, v1.Node_DELETING:
		reason := describe(&v1.NodeRetired{Reason: n.Retirement})
		if n.Drain.Blocker != nil {
			return reason + "; " + describeBlocker(n.Drain.Blocker)
		}
		if n.Stall != "" {
			return reason + "; " + n.Stall
		}
		return reason
	case v1.Node_LOST:
		return cmp.Or(n.Failure, describe(&v1.MachineLost{Stopped: n.Machine == MachineStopped}))
	case v1.Node_RETURNING:
		return "its drain was called off, and Drover's cordon is being lifted"
	case v1.Node_REQUESTED:
		if g.Backoff != nil {
			return providerTroubles[g.Backoff.Class].cause
		}
		return cmp.Or(n.Stall, "its machine is being created")
	case v1.Node_STARTING:
		return n.startupStep()
	case v1.Node_NOT_READY:
		return n.NotReadyReason
	default:
		return g.futureOf(n)
	}
}

func (n *Node) startupStep() string {
	switch {
	case !n.Joined:
		return "its machine has yet to join the cluster"
	case !n.Ready:
		return n.NotReadyReason
	default:
		return "it is ready, and has to stay so for min_ready"
	}
}

func (g *Group) futureOf(n *Node) string {
	switch {
	case g.Deleting():
		return "waits for its turn, because the group is being deleted"
	case n.Named:
		return "named for replacement, and waits for its turn"
	case n.Revision != g.Wanted() && g.Held():
		return "outdated, and the rollout is paused or halted"
	case n.Revision != g.Wanted():
		return "outdated, and waits for its turn"
	case g.NeedsRelabel(n):
		return cmp.Or(n.Stall, "its labels and taints are being changed")
	default:
		return "in service"
	}
}
