package autoscaler

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/rules/pods"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// model returns a group and its Nodes as the packing sees them.
func (s *clusterState) model(logged *group.Group) (packing.Group, []packing.Node) {
	g, settings := afterScheduler(logged, s.Now), logged.Spec.GetAutoscaling()
	trouble := s.whyNoMachines(g)
	modelled := packing.Group{Name: g.Name, Blocked: s.whyBlocked(g, trouble), Refuses: s.refusals(g)}
	if !g.Deleting() {
		e := s.expectNext(g)
		modelled.Template, modelled.AttachLimits, modelled.Slices, modelled.NodePods = s.templateForWaiting(g, e), e.attachLimits, e.slices, e.nodePods
		modelled.Doubt, modelled.DoubtReason = s.doubt(g)
		s.templates[g.Name] = modelled.Template
	}
	if g.Autoscaled() {
		modelled.Room = int(settings.GetMaxNodeCount()) - max(g.Target(), logged.Target())
		modelled.Priority, modelled.Spare = int(settings.GetPriority()), int(settings.GetSpareNodeCount())
	}
	if trouble == "" {
		modelled.Coming = unrequested(g)
	}
	var nodes []packing.Node
	for _, n := range g.Nodes {
		switch object := objectOf(g, n, s.objects[n.Name]); {
		case object != nil:
			nodes = append(nodes, s.modelNode(g, n, object))
		case leaving(n) || revisionIsFailing(g, n.Revision) || n.EverAvailable && !n.Ready:
		case !n.Pending() || g.TenancyError == "" && mayStillGetMachine(g, n):
			modelled.Coming++
		}
	}
	return modelled, nodes
}

// afterScheduler returns the group as it will be once the scheduler has decided. In a rollout, the target alone doesn't tell
// whether a higher one brings a node, or only makes a surge node stay.
func afterScheduler(g *group.Group, now time.Time) *group.Group {
	events, _ := rollout.Decide(g, now)
	if len(events) == 0 {
		return g
	}
	draft := g.Draft(now)
	for _, event := range events {
		if err := draft.Apply(event); err != nil {
			return g
		}
	}
	return &draft.Group
}

// unrequested counts the places that the scheduler fills once a retired node has gone. It leaves out those behind a
// blocked drain, which may be waiting for room for the very pods that would be sent there.
func unrequested(g *group.Group) int {
	if g.OnHold() || g.Adoption.Unconfirmed {
		return 0
	}
	taken := g.Count(func(n *group.Node) bool {
		blocked := n.Draining() && n.Drain.EvictionBlocked()
		return !n.Unneeded && (n.Active() || blocked)
	})
	return max(0, g.Target()-taken)
}

// leaving reports whether the node will take no pod. One that restarts is on its way back only once it is drained.
func leaving(n *group.Node) bool {
	if n.Rebooting() && n.Active() && !n.Spare {
		return false
	}
	return !n.Active() || n.Unneeded || n.Spare || n.Restarting() || n.Lost()
}

func (s *clusterState) modelNode(g *group.Group, n *group.Node, object *corev1.Node) packing.Node {
	node := packing.Node{Object: object, Pods: s.podsOn[n.Name], Group: g.Name, Leaving: leaving(n)}
	switch {
	case node.Leaving:
	case kube.CordonedByDrover(object):
		opened := *object
		opened.Spec.Unschedulable = false
		node.Object, node.Starting = &opened, true
	default:
		node.Starting = s.onTrial.Has(n.Name) || s.starting(g, n, object)
	}
	if node.Starting && !g.Deleting() && (s.onTrial.Has(n.Name) || s.inSetup(g, n)) {
		s.makeLikeTemplate(g, n, &node)
	}
	if seen := s.setups[n.Name]; seen != nil && seen.cordoned && !node.Starting && node.Object.Spec.Unschedulable {
		// With the taint alone it counts as a spare. Another would be cordoned too, and so on without end.
		node.Object = withTaint(object, cordonTaint)
		node.Object.Spec.Unschedulable = false
	}
	if kube.ReadyCondition(object).Status != corev1.ConditionTrue && !node.Starting {
		// Kubernetes' own taint may be yet to come.
		node.Object = withTaint(object, notReadyTaint)
	}
	return node
}

// withTaint returns a shallow copy, since the Node is the cache's.
func withTaint(node *corev1.Node, taint corev1.Taint) *corev1.Node {
	tainted := *node
	tainted.Spec.Taints = append(slices.Clip(node.Spec.Taints), taint)
	return &tainted
}

// makeLikeTemplate takes a node that is being set up to become what the template says. Whatever it shows meanwhile, a pod that
// was to go there then gets no second node.
func (s *clusterState) makeLikeTemplate(g *group.Group, n *group.Node, node *packing.Node) {
	object := *node.Object
	object.Spec.Unschedulable, node.Object = false, &object
	if n.Revision != g.RevisionForNewNodes().Number {
		return
	}
	s.likeTemplate.Insert(n.Name)
	node.Pods, object.Labels = slices.DeleteFunc(slices.Clone(node.Pods), pods.BelongsToNode), maps.Clone(s.templates[g.Name].Labels)
	for key, value := range s.objects[n.Name].Labels {
		if key == corev1.LabelHostname || object.Labels[key] == unknownValue {
			object.Labels[key] = value
		}
	}
}

// revisionIsFailing reports whether the group is halted because nodes of this revision don't start. It goes on trying some, but
// no pod should wait for them.
func revisionIsFailing(g *group.Group, revision int64) bool {
	return g.RevisionFailed() && revision == g.Current().Number
}

// whyNoMachines says why a request for a node would bring none soon, or returns "".
func (s *clusterState) whyNoMachines(g *group.Group) string {
	switch {
	case outOfStock(g):
		return "it is out of stock"
	case revisionIsFailing(g, g.RevisionForNewNodes().Number):
		return "it is halted, and has no revision that works"
	case s.Before(g.RequestBackoffUntil()):
		return "its nodes fail to start"
	case g.TenancyError != "":
		return "its tenancy can't be enforced"
	default:
		return ""
	}
}

func (s *clusterState) whyBlocked(g *group.Group, trouble string) string {
	switch {
	case g.Deleting():
		return "it is being deleted"
	case g.OnHold():
		return "it is on hold after a restore"
	case g.Adopting():
		return "it is adopting nodes"
	case !g.Autoscaled():
		return "it has a fixed size"
	case g.Spec.GetAutoscaling().GetMode() == v1.NodeGroupAutoscalingSpec_OFF:
		return "its autoscaling is off"
	case s.Before(g.OutOfStockUntil()):
		return "it is out of stock"
	default:
		return trouble
	}
}

// refusals returns a function that says why the group refuses a pod. It is nil unless the group is sole-tenant, or has backed off.
func (s *clusterState) refusals(g *group.Group) func(*corev1.Pod) string {
	tenancy, backoffs := g.Tenancy(), s.backoffs[g.ID]
	if len(tenancy.Namespaces)+len(backoffs) == 0 {
		return nil
	}
	refusal := fmt.Sprintf("it belongs to project %s, which doesn't share it with the pod's namespace", tenancy.Project)
	return func(pod *corev1.Pod) string {
		if len(tenancy.Namespaces) > 0 && !slices.Contains(tenancy.Namespaces, pod.Namespace) && !slices.Contains(s.config.GetSystemNamespaces(), pod.Namespace) {
			return refusal
		}
		if w := s.waitingOf[pod]; w != nil {
			return backoffs[w.signature]
		}
		return ""
	}
}
