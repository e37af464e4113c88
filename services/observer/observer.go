// Package observer is the service that turns changes of Node objects into facts. It only reads the cluster.
package observer

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// New returns the observer of a cluster. Config has its defaults filled in.
func New(cluster kube.Cluster, config *configv1.Cluster) loop.Service {
	return loop.Service{Start: func(ctx context.Context, l *loop.Loop) (_ loop.Decide, err error) {
		o := &observer{cluster: cluster, config: config, loop: l}
		l.OnCommit(o.wakeDependents)
		o.nodes, err = cluster.WatchNodes(ctx, o.nodeChanged)
		return o.decide, err
	}}
}

type observer struct {
	cluster kube.Cluster
	config  *configv1.Cluster
	loop    *loop.Loop
	nodes   kube.Cache[*corev1.Node]
	brake   brake
}

// nodeChanged ignores heartbeats, except while a node reboots: then a heartbeat shows that its kubelet is back.
func (o *observer) nodeChanged(before, after *corev1.Node) {
	name := kube.NameOf(before, after)
	entry := o.loop.Owner(name)
	if entry == nil {
		return
	}
	if n := entry.Group.Node(name); !kube.Heartbeat(before, after) || n != nil && n.Rebooting() {
		o.brake.changes.Add(1)
		o.loop.WakeOwner(name)
	}
}

func (o *observer) rulesOf(g *group.Group) []group.RepairRule {
	repair := o.config.GetRepair()
	return group.RepairRules(g.Spec, repair.GetNotReadyTimeout().AsDuration(), repair.GetUnknownTimeout().AsDuration())
}

func (o *observer) decide(s *loop.Step) {
	o.brake.dependents.Set(s.Group.ID, false)
	rules := o.rulesOf(s.Group)
	for _, n := range s.Nodes() {
		if n.Machine != group.MachineRunning || n.ReadyToDelete() {
			continue
		}
		look := observation{observer: o, step: s, rules: rules, n: n, node: kube.Own(o.nodes.Get(n.Name), n.Identity())}
		if n.Rebooting() {
			look.awaitRestart()
		} else {
			look.observe()
		}
	}
}

// observation is one decision about one node.
type observation struct {
	*observer

	step  *loop.Step
	rules []group.RepairRule
	n     *group.Node
	// node is from the cache, and nil if the machine has none.
	node *corev1.Node
}

func (o observation) observe() {
	s, n := o.step, o.n
	if o.node != nil && !n.Joined {
		s.Record(n.Name, &v1.NodeJoined{})
	}
	notReady := whyNotReady(s.Group, n, o.node)
	if notReady == "" {
		o.checkScheduling()
	}
	switch {
	case notReady == "" && (!n.Ready || o.flapped()):
		s.Record(n.Name, o.readyEvent())
	case notReady != "" && notReady != n.NotReadyReason && (o.node != nil || n.Joined):
		s.Record(n.Name, &v1.NodeNotReady{Reason: notReady})
	}
	o.checkHealth(notReady == "")

	switch {
	case !n.Starting():
	case o.availabilityBlocker(o.node) == "":
		if n.Hooks.BeforeReady || n.Uncordoning {
			// Its hooks have their own timeouts.
			break
		}
		if minReady := s.Group.Strategy.MinReady; minReady == 0 || s.Reached(o.healthySince().Add(minReady)) {
			s.Record(n.Name, &v1.NodeAvailable{})
		}
	case s.Group.OnHold():
	case o.node == nil && n.Joined:
		if live, read := o.readLive(); read && live == nil {
			s.Record(n.Name, &v1.NodeFailed{Reason: nodeDeleted})
		}
	case s.Reached(s.Group.StartupDeadline(n)):
		if live, read := o.readLive(); read && o.availabilityBlocker(live) != "" {
			reason := o.availabilityBlocker(live) + " after " + s.Group.Strategy.StartupTimeout.String()
			if n.JoinFailure != "" {
				reason += "; " + group.Describe(group.NewEvent(n.Name, &v1.JoinFailureSeen{Output: n.JoinFailure}))
			}
			s.Record(n.Name, &v1.NodeFailed{Reason: reason})
		}
	}
}

// availabilityBlocker returns "" for a Node that is ready and matches no repair rule.
func (o observation) availabilityBlocker(node *corev1.Node) string {
	if reason := whyNotReady(o.step.Group, o.n, node); reason != "" {
		return reason
	}
	if found := diagnose(o.rules, o.n, node, o.step.Now, o.step.Now); found != nil {
		return "it matches the repair rule " + found.reason
	}
	return ""
}

// timesMinReady reports whether the node has yet to stay ready for min_ready.
func (o observation) timesMinReady() bool {
	return o.n.Starting() && o.step.Group.Strategy.MinReady > 0
}

// flapped reports whether the Node has stopped being Ready and come back since the log said that it was, unseen by any observer.
func (o observation) flapped() bool {
	return o.timesMinReady() && !kube.ReadyCondition(o.node).LastTransitionTime.Time.Equal(o.n.ReadyTransition)
}

func (o observation) readyEvent() *v1.NodeReady {
	transition := kube.ReadyCondition(o.node).LastTransitionTime.Time
	if o.timesMinReady() || transition.Sub(o.step.Now) > group.TolerableSkew {
		return &v1.NodeReady{Transition: timestamppb.New(transition)}
	}
	return &v1.NodeReady{}
}

func (o observation) healthySince() time.Time {
	if !o.n.Ready || !o.n.Healthy() || o.flapped() {
		return o.step.Now
	}
	return o.n.ReadySince
}

// readLive reads the Node from the API server. It comes before every verdict, so that an observer that is cut off from the
// cluster has no node replaced.
func (o observation) readLive() (node *corev1.Node, read bool) {
	// A read counts for a minute at most, because the watch that would show a change may have stalled.
	version := o.step.Now.Truncate(time.Minute).String()
	if o.node != nil {
		version += o.node.ResourceVersion
	}
	cluster, n := o.cluster, o.n
	live := loop.Await(o.step, loop.Key{Action: "read the Node", Subject: n.Name}, version, loop.ReadOnly, func(ctx context.Context) (*corev1.Node, error) {
		return kube.ReadOwn(ctx, cluster, n.Name, n.Identity())
	})
	return live.Value, live.Done
}
