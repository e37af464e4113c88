package packing_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/drover-project/drover/internal/rules/packing"
)

// naive is kube-scheduler's filters once more, written for reading: it shares no code with the package, keeps no index,
// and looks at every pod for every question. It knows what the generator makes, and no more.
type naive struct {
	snapshot
	nodes []*naiveNode
	// expected are the DaemonSet pods that don't exist. While doubting, no affinity or spread counts them.
	expected pods
	doubting bool
}

func (c *naive) counts(p *corev1.Pod) bool { return !c.doubting || !slices.Contains(c.expected, p) }

type naiveNode struct {
	*corev1.Node
	group  string
	pods   pods
	closed bool
	// attachLimit is 0 for none.
	attachLimit, devices int
}

func newNaive(s snapshot) *naive {
	c := &naive{snapshot: s}
	for _, n := range s.Nodes {
		live := slices.DeleteFunc(slices.Clone(n.Pods), func(p *corev1.Pod) bool { return p.Status.Phase == corev1.PodSucceeded })
		for _, p := range s.Pending {
			if p.Status.NominatedNodeName == n.Object.Name {
				live = append(live, p)
			}
		}
		c.nodes = append(c.nodes, &naiveNode{Node: n.Object.DeepCopy(), group: n.Group, pods: live, closed: n.Leaving})
	}
	for _, n := range s.CSINodes {
		c.node(n.Name).attachLimit = int(*n.Spec.Drivers[0].Allocatable.Count)
	}
	for _, slice := range s.ResourceSlices {
		c.node(*slice.Spec.NodeName).devices += len(slice.Spec.Devices)
	}
	return c
}

func (c *naive) node(name string) *naiveNode {
	return c.nodes[slices.IndexFunc(c.nodes, func(n *naiveNode) bool { return n.Name == name })]
}

func (c *naive) add(g packing.Group, serial int) *naiveNode {
	n := &naiveNode{Node: g.Template.DeepCopy(), group: g.Name}
	n.Name = fmt.Sprintf("%s#%d", g.Name, serial)
	n.Labels[host] = n.Name
	c.nodes = append(c.nodes, n)
	c.equip(n, g)
	c.startDaemons(n)
	return n
}

// equip gives a new or starting node what its group has learnt.
func (c *naive) equip(n *naiveNode, g packing.Group) {
	n.attachLimit = int(g.AttachLimits["csi"])
	for _, slice := range g.Slices {
		n.devices += len(slice.Devices)
	}
	for name, requests := range g.NodePods {
		if !slices.ContainsFunc(c.DaemonSets, func(set *appsv1.DaemonSet) bool { return name == "DaemonSet default/"+set.Name }) {
			// Nothing selects it, since its labels are unknown.
			p := pod("static", "", ofDaemonSet("unknown"), in("unknown"))
			p.Spec.Containers[0].Resources.Requests, n.pods = requests, append(n.pods, p)
		}
	}
}

func (c *naive) startAllDaemons() {
	for _, n := range c.nodes {
		if !n.closed {
			c.startDaemons(n)
		}
	}
}

func (c *naive) startDaemons(n *naiveNode) {
	for _, set := range c.DaemonSets {
		p := &corev1.Pod{ObjectMeta: *set.Spec.Template.ObjectMeta.DeepCopy(), Spec: *set.Spec.Template.Spec.DeepCopy()}
		p.Namespace = set.Namespace
		ofDaemonSet(set.Name)(p)
		// The DaemonSet controller lets its pods onto cordoned nodes.
		p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: corev1.TaintNodeUnschedulable})
		if r := &p.Spec.Containers[0].Resources; len(r.Requests) == 0 {
			r.Requests = r.Limits
		}
		for _, g := range c.Groups {
			if requests, ok := g.NodePods["DaemonSet default/"+set.Name]; ok && g.Name == n.group {
				p.Spec.Containers[0].Resources.Requests = requests
			}
		}
		running := func(q *corev1.Pod) bool {
			return q.Namespace == set.Namespace && len(q.OwnerReferences) > 0 && q.OwnerReferences[0].Name == set.Name
		}
		if selected(p, n) && tolerated(p, n.Spec.Taints) && !slices.ContainsFunc(n.pods, running) {
			n.pods, c.expected = append(n.pods, p), append(c.expected, p)
		}
	}
}

func (n *naiveNode) empty() bool {
	return !n.closed && !n.Spec.Unschedulable && !slices.ContainsFunc(n.pods, func(p *corev1.Pod) bool { return len(p.OwnerReferences) == 0 })
}

func selected(p *corev1.Pod, n *naiveNode) bool {
	ok, err := nodeaffinity.GetRequiredNodeAffinity(p).Match(n.Node)
	return ok && err == nil
}

func tolerated(p *corev1.Pod, taints []corev1.Taint) bool {
	for _, taint := range taints {
		if !slices.ContainsFunc(p.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "" || t.Key == taint.Key }) {
			return false
		}
	}
	return true
}

// objection names the filter that keeps the pod off the node, or is "".
func (c *naive) objection(p *corev1.Pod, n *naiveNode) string {
	refuses := func(g packing.Group) bool { return g.Name == n.group && g.Refuses != nil && g.Refuses(p) != "" }
	switch {
	case n.closed, n.Spec.Unschedulable && !tolerated(p, []corev1.Taint{{Key: corev1.TaintNodeUnschedulable}}):
		return "cordon"
	case slices.ContainsFunc(c.Groups, refuses):
		return "tenancy"
	case !selected(p, n) || !tolerated(p, n.Spec.Taints):
		return "labels or taints"
	case !hasRoom(p, n):
		return "room"
	case !c.volumesReach(p, n):
		return "volumes"
	case !canAttach(p, n):
		return "attach limit"
	case !hasDevices(p, n):
		return "devices"
	case !c.affinityHolds(p, n):
		return "affinity"
	case !c.antiAffinityHolds(p, n):
		return "anti-affinity"
	case !c.spreadHolds(p, n):
		return "spread"
	}
	return ""
}

func hasRoom(p *corev1.Pod, n *naiveNode) bool {
	for name, total := range resourcehelper.PodRequests(p, resourcehelper.PodResourcesOptions{}) {
		if total.IsZero() {
			continue
		}
		for _, q := range n.pods {
			total.Add(resourcehelper.PodRequests(q, resourcehelper.PodResourcesOptions{})[name])
		}
		if total.Cmp(n.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	for _, q := range n.pods {
		for _, port := range q.Spec.Containers[0].Ports {
			if slices.Contains(p.Spec.Containers[0].Ports, port) {
				return false
			}
		}
	}
	return int64(len(n.pods)) < n.Status.Allocatable.Pods().Value()
}

// volumesReach relies on each claim being named for its zone, unless it is a disk.
func (c *naive) volumesReach(p *corev1.Pod, n *naiveNode) bool {
	return !slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return !strings.HasPrefix(v.Name, "disk-") && v.Name != n.Labels[zone] })
}

// canAttach relies on the disks and the claim c being those of the driver csi.
func canAttach(p *corev1.Pod, n *naiveNode) bool {
	count := func(all pods) int {
		attached := map[string]bool{}
		for _, q := range all {
			for _, v := range q.Spec.Volumes {
				if v.Name == "c" || strings.HasPrefix(v.Name, "disk-") {
					attached[q.Namespace+"/"+v.Name] = true
				}
			}
		}
		return len(attached)
	}
	after := count(append(pods{p}, n.pods...))
	return n.attachLimit == 0 || after <= n.attachLimit || after == count(n.pods)
}

// hasDevices relies on all devices being alike, and on each claim's name starting with how many it asks for.
func hasDevices(p *corev1.Pod, n *naiveNode) bool {
	total := 0
	for _, q := range append(pods{p}, n.pods...) {
		for _, status := range q.Status.ResourceClaimStatuses {
			total += int((*status.ResourceClaimName)[0] - '0')
		}
	}
	return len(p.Spec.ResourceClaims) == 0 || total <= n.devices
}

func picks(s *metav1.LabelSelector, set map[string]string) bool {
	parsed, err := metav1.LabelSelectorAsSelector(s)
	return err == nil && parsed.Matches(labels.Set(set))
}

func agree(keys []string, owner, other *corev1.Pod) bool {
	return !slices.ContainsFunc(keys, func(key string) bool { return owner.Labels[key] != "" && owner.Labels[key] != other.Labels[key] })
}

func (c *naive) names(owner *corev1.Pod, t podTerm, other *corev1.Pod) bool {
	within := slices.Contains(t.Namespaces, other.Namespace) || t.Namespaces == nil && t.NamespaceSelector == nil && owner.Namespace == other.Namespace
	for _, ns := range c.Namespaces {
		within = within || ns.Name == other.Namespace && picks(t.NamespaceSelector, ns.Labels)
	}
	return within && picks(t.LabelSelector, other.Labels) && agree(t.MatchLabelKeys, owner, other)
}

func together(key string, a, b *naiveNode) bool {
	return a.Labels[key] != "" && a.Labels[key] == b.Labels[key]
}

func (c *naive) affinityHolds(p *corev1.Pod, n *naiveNode) bool {
	if p.Spec.Affinity == nil {
		return true
	}
	terms := p.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	friend := func(q *corev1.Pod) bool {
		return c.counts(q) && !slices.ContainsFunc(terms, func(t podTerm) bool { return !c.names(p, t, q) })
	}
	all, anywhere := true, false
	for _, t := range terms {
		if n.Labels[t.TopologyKey] == "" {
			return false
		}
		here := false
		for _, other := range c.nodes {
			if other.Labels[t.TopologyKey] != "" && slices.ContainsFunc(other.pods, friend) {
				anywhere, here = true, here || together(t.TopologyKey, n, other)
			}
		}
		all = all && here
	}
	return all || !anywhere && friend(p)
}

func (c *naive) antiAffinityHolds(p *corev1.Pod, n *naiveNode) bool {
	for _, other := range c.nodes {
		shuns := func(a, b *corev1.Pod) bool {
			return a.Spec.Affinity != nil && slices.ContainsFunc(a.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
				func(t podTerm) bool { return together(t.TopologyKey, n, other) && c.names(a, t, b) })
		}
		if slices.ContainsFunc(other.pods, func(q *corev1.Pod) bool { return shuns(p, q) || shuns(q, p) }) {
			return false
		}
	}
	return true
}

func (c *naive) spreadHolds(p *corev1.Pod, n *naiveNode) bool {
	all := p.Spec.TopologySpreadConstraints
	keyed := func(n *naiveNode) bool {
		return !slices.ContainsFunc(all, func(s constraint) bool { return n.Labels[s.TopologyKey] == "" })
	}
	for _, s := range all {
		counts := map[string]int{}
		for _, other := range c.nodes {
			if !keyed(other) || s.NodeAffinityPolicy == nil && !selected(p, other) || s.NodeTaintsPolicy != nil && !tolerated(p, other.Spec.Taints) {
				continue
			}
			counts[other.Labels[s.TopologyKey]] += 0
			for _, q := range other.pods {
				if c.counts(q) && q.Namespace == p.Namespace && q.DeletionTimestamp == nil && picks(s.LabelSelector, q.Labels) && agree(s.MatchLabelKeys, p, q) {
					counts[other.Labels[s.TopologyKey]]++
				}
			}
		}
		least, here := math.MaxInt32, counts[n.Labels[s.TopologyKey]]
		for count := range maps.Values(counts) {
			least = min(least, count)
		}
		if s.MinDomains != nil && len(counts) < int(*s.MinDomains) {
			least = 0
		}
		if picks(s.LabelSelector, p.Labels) {
			here++
		}
		if !keyed(n) || here-least > int(s.MaxSkew) {
			return false
		}
	}
	return true
}
