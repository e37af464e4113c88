// Package observer is the service that turns changes of Node objects into facts. It only reads the cluster.
package observer

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/loop"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// New returns the observer of a cluster.
func New(cluster kube.Cluster) loop.Service {
	return loop.Service{Name: "observer", Start: func(ctx context.Context, l *loop.Loop) (loop.Decide, error) {
		nodes, err := cluster.WatchNodes(ctx, kube.OnNodeChange(l.WakeOwner))
		return (&observer{cluster: cluster, nodes: nodes}).decide, err
	}}
}

type observer struct {
	cluster kube.Cluster
	nodes   kube.Cache[*corev1.Node]
}

func (o *observer) decide(s *loop.Step) {
	for _, n := range s.Group.Nodes {
		if n.Machine == group.MachineRunning && !n.Doomed() {
			o.observe(s, n, kube.Own(o.nodes.Get(n.Name), n.ProviderID))
		}
	}
}

func (o *observer) observe(s *loop.Step, n *group.Node, node *corev1.Node) {
	if node != nil && !n.Joined {
		s.Record(n.Name, &v1.NodeJoined{})
	}
	reason := whyNotReady(s.Group, n, node)
	switch {
	case reason == "" && !n.Ready:
		s.Record(n.Name, &v1.NodeReady{})
	case reason != "" && reason != n.NotReadyReason && (node != nil || n.Joined):
		s.Record(n.Name, &v1.NodeNotReady{Reason: reason})
	}

	switch {
	case !n.Starting():
	case reason == "":
		if minReady := s.Group.Strategy.MinReady; minReady == 0 || s.Reached(readySince(s, n, node).Add(minReady)) {
			s.Record(n.Name, &v1.NodeAvailable{})
		}
	case s.Reached(s.Group.StartupDeadline(n)):
		o.failIfStillNotReady(s, n, node)
	}
}

// readySince also believes the Node, which may have flapped while no observer ran.
func readySince(s *loop.Step, n *group.Node, node *corev1.Node) time.Time {
	if !n.Ready {
		return s.Now
	}
	if transition := kube.ReadyCondition(node).LastTransitionTime; transition.After(n.ReadySince) {
		return transition.Time
	}
	return n.ReadySince
}

// failIfStillNotReady reads the Node live, so that an observer cut off from the cluster fails nothing.
func (o *observer) failIfStillNotReady(s *loop.Step, n *group.Node, cached *corev1.Node) {
	var version string
	if cached != nil {
		version = cached.ResourceVersion
	}
	live := loop.Await(s, loop.Key{Action: "read the Node", Subject: n.Name}, version, func(ctx context.Context) (*corev1.Node, error) {
		return kube.ReadOwn(ctx, o.cluster, n.Name, n.ProviderID)
	})
	if reason := whyNotReady(s.Group, n, live.Value); live.Done && reason != "" {
		s.Record(n.Name, &v1.NodeFailed{Reason: reason + " after " + s.Group.Strategy.StartupTimeout.String()})
	}
}
