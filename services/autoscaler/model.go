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

// model returns a group's offerings and its Nodes as the packing sees them.
func (s *clusterState) model(logged *group.Group) (entries []packing.Group, nodes []packing.Node) {
	g := afterScheduler(logged, s.Now)
	shared, scheduler := packing.Group{Name: g.Name, Peers: s.peers()[g.ID].name()}, rollout.NewExplainer(g, s.Now)
	open := unrequested(g)
	next := scheduler.NextOfferings(open + 1)
	if settings := g.Spec.GetAutoscaling(); g.Autoscaled() {
		shared.Room, shared.Priority = g.MaxNodeCount()-max(g.Target(), logged.Target()), int(settings.GetPriority())
		if shared.Limits = roomUnderLimits(g, next[:open]); g.Mixed() {
			// Until they are retired, a higher target would only bring these back in place of what was ordered.
			shared.Room -= logged.Count(func(n *group.Node) bool { return n.Unneeded && n.Available() })
		}
	}
	s.templates[g.ID] = map[group.Offering]*corev1.Node{}
	entryOf := map[string]int{}
	for _, v := range nextVariants(g) {
		entry, trouble := s.modelVariant(g, v, shared), s.whyNoMachines(g, v.offering)
		if entry.Blocked = s.whyBlocked(g, v.offering, trouble); trouble == "" {
			entry.Coming = count(next[:open], v.offering)
		}
		if v.offering == next[open] && g.Autoscaled() {
			entry.Spare = int(g.Spec.GetAutoscaling().GetSpareNodeCount())
		}
		entries, entryOf[entry.Offering] = append(entries, entry), len(entries)
	}
	for _, n := range g.Nodes {
		name := entryName(g, variantOf(g, n).offering)
		if _, known := entryOf[name]; !known {
			entry := s.modelVariant(g, variantOf(g, n), shared)
			entry.Blocked = "the group no longer makes such nodes"
			entries, entryOf[name] = append(entries, entry), len(entries)
		}
		switch object := objectOf(g, n, s.objects[n.Name]); {
		case object != nil:
			nodes = append(nodes, s.modelNode(g, n, object))
			nodes[len(nodes)-1].Offering = entries[entryOf[name]].Offering
		case leaving(n) || isOfFailingRevision(g, n) || n.EverAvailable && !n.Ready:
		case !n.Pending() || g.TenancyError == "" && mayStillGetMachine(g, n):
			entries[entryOf[name]].Coming++
		}
	}
	return entries, nodes
}

func (s *clusterState) modelVariant(g *group.Group, v variant, entry packing.Group) packing.Group {
	o := v.offering
	entry.Offering, entry.Zone, entry.Size, entry.Cost, entry.Refuses = entryName(g, o), o.Zone, g.SizeOfOffering(o), s.costOf(g, o), s.refusals(g, o)
	if !g.Deleting() {
		e := s.expectNext(g, v)
		entry.Template, entry.AttachLimits, entry.Slices, entry.NodePods = s.templateForWaiting(g, v, e), e.attachLimits, e.slices, e.nodePods
		entry.Doubt, entry.DoubtReason = s.doubt(g, o)
		s.templates[g.ID][o] = entry.Template
	}
	return entry
}

// roomUnderLimits returns what autoscaling.limits leave beside the group's nodes and those yet to be requested, or nil without limits.
func roomUnderLimits(g *group.Group, unrequested []group.Offering) *group.Size {
	if g.Spec.GetAutoscaling().GetLimits() == nil {
		return nil
	}
	// A surge counts for nothing, so of a node and its successor only the newer one does.
	size := g.SizeOfNodes(g.HoldsPlace)
	if !g.Mixed() {
		size = group.Size{}.Plus(g.SizeOfOffering(group.FirstOffering(g.RevisionForNewNodes().Revision)), g.Target())
		unrequested = nil
	}
	for _, o := range unrequested {
		size = size.Plus(g.SizeOfOffering(o), 1)
	}
	return new(group.LimitsOf(g.Spec).Plus(size, -1))
}

func count[T comparable](items []T, wanted T) (n int) {
	for _, item := range items {
		if item == wanted {
			n++
		}
	}
	return n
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
		return !n.Unneeded && (n.Active() && g.SuccessorOf(n) == nil || blocked)
	})
	return max(0, g.Wanted()-taken)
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
	if !g.Makes(g.RevisionForNewNodes().Revision, n) || n.Adopted() {
		return
	}
	s.likeTemplate.Insert(n.Name)
	node.Pods, object.Labels = slices.DeleteFunc(slices.Clone(node.Pods), pods.BelongsToNode), maps.Clone(s.templates[g.ID][variantOf(g, n).offering].Labels)
	for key, value := range s.objects[n.Name].Labels {
		if key == corev1.LabelHostname || object.Labels[key] == unknownValue {
			object.Labels[key] = value
		}
	}
}

// isOfFailingRevision reports whether the group is halted because nodes like this one don't start. It goes on trying some, but
// no pod should wait for them.
func isOfFailingRevision(g *group.Group, n *group.Node) bool {
	return g.RevisionFailed() && n.Revision == g.Current().Number
}

// whyNoMachines says why a request for a node would bring none soon, or returns "".
func (s *clusterState) whyNoMachines(g *group.Group, o group.Offering) string {
	switch {
	case g.BackoffOf(o).OutOfStock():
		return "it is out of stock"
	case g.RevisionFailed() && g.RevisionForNewNodes() == g.Current():
		return "it is halted, and has no revision that works"
	case s.Before(g.RequestBackoffUntil()) && (!g.Mixed() || s.isFailing(g, o)):
		return "its nodes fail to start"
	case g.TenancyError != "":
		return "its tenancy can't be enforced"
	default:
		return ""
	}
}

func (s *clusterState) whyBlocked(g *group.Group, o group.Offering, trouble string) string {
	switch shortage := g.PassesOver(o, &s.Deadlines); {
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
	case shortage != nil && (shortage.Kind == group.NoStock || shortage.Kind == group.Invalid):
		return shortage.Cause()
	default:
		return trouble
	}
}

// refusals returns a function that says why the group refuses a pod. It is nil unless the group is sole-tenant, or has backed off.
func (s *clusterState) refusals(g *group.Group, o group.Offering) func(*corev1.Pod) string {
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
			return s.whyBackedOff(g, o, w)
		}
		return ""
	}
}
