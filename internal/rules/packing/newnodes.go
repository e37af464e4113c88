package packing

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strconv"

	nodegroup "github.com/drover-project/drover/internal/group"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// newNodes are a group's nodes that can't take pods yet: those on their way, and those that might be added.
type newNodes struct {
	// blank is a new node with its DaemonSet pods. It is nil if the group has no template.
	blank       *node
	allocatable pods.Amounts
	gpus        int64
	hasDevices  bool
	cost        float64
	// pool has the starting nodes, then those without an object. Its first `opened` have been given to pods.
	pool             *pool
	starting, opened int
	// doubted has the starting nodes that are unlike a new one, if the group is in doubt.
	doubted []*pool
	// ordered is how many nodes without an object are taken to be on their way.
	ordered int
	// made keeps those nodes from one round to the next.
	made []*node
	// passed is why the first pod on an added node went to no other group.
	passed []Reason
}

// planned is how many nodes without an object are in the pool.
func (f *newNodes) planned() int { return len(f.pool.nodes) - f.starting }

// newHostname is neither a valid name nor a valid label, so no selector names it.
const newHostname = "#new"

// fromTemplate returns what a node with this name and these labels will look like.
func fromTemplate(template *corev1.Node, name string, labels map[string]string) *corev1.Node {
	merged := make(map[string]string, len(template.Labels)+1)
	maps.Copy(merged, template.Labels)
	merged[corev1.LabelHostname] = name
	maps.Copy(merged, labels)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: merged},
		Spec:       corev1.NodeSpec{Taints: template.Spec.Taints},
		Status:     corev1.NodeStatus{Allocatable: template.Status.Allocatable},
	}
}

func (g *Group) expected() pods.Expected {
	return pods.Expected{AttachLimits: g.AttachLimits, Slices: g.Slices}
}

func (m *model) prepareNewNodes(g *group) {
	g.pool = m.newPool()
	g.countInZone(g.Coming)
	if g.Template == nil {
		return
	}
	object := fromTemplate(g.Template, newHostname, nil)
	g.blank = &node{Node: m.NewExpectedNode(object, g.expected()), groupName: g.Name, group: g}
	g.blank.Policy, g.allocatable, g.gpus = g.policy, slices.Clone(g.blank.Free), pods.CountGPUs(object.Status.Allocatable)
	g.cost = cmp.Or(g.Cost, nodegroup.Size{VCPUs: g.allocatable[pods.CPU] / 1000, MemoryGiB: g.allocatable[pods.Memory] >> 30, GPUs: g.gpus}.Weight(), 1)
	g.hasDevices = slices.ContainsFunc(g.Slices, func(s *resourcev1.ResourceSliceSpec) bool { return len(s.Devices) > 0 })
	for i := range g.daemons {
		if d := &g.daemons[i]; d.runsOn(object) {
			g.blank.Reserve(d.usage, 1)
			g.blank.addStaying(d.usage)
		}
	}
	g.blank.reserveForNodePods(nil)
}

// next returns the node that the group's pool would get next.
func (g *group) next() *node {
	if g.planned() == len(g.made) {
		n := *g.blank
		n.serial, n.stage = len(g.made)+1, OnItsWay
		if n.serial > g.Coming {
			n.stage = Added
		}
		n.name = nodegroup.Join(g.Name, " ", g.Offering) + "#" + strconv.Itoa(n.serial)
		n.Node = n.Clone(n.name)
		g.made = append(g.made, &n)
	}
	return g.made[g.planned()]
}

func (m *model) addNextNode(g *group) {
	n := g.next()
	m.register(n, 1)
	g.pool.push(n)
	g.countAdded(n, 1)
}

func (m *model) dropLastNode(g *group) {
	n := g.pool.pop()
	m.register(n, -1)
	g.countAdded(n, -1)
}

func (g *group) countAdded(n *node, delta int) {
	if n.stage == Added {
		g.added = g.added.plus(g, delta)
		g.countInZone(delta)
	}
}

// conflictOnNext checks the class's rules as they would stand with the group's next node in the cluster.
func (m *model) conflictOnNext(g *group, c *class) pods.Conflict {
	if !c.MayConflict() {
		return pods.Conflict{}
	}
	n := g.next()
	m.register(n, 1)
	defer m.register(n, -1)
	return c.Conflict(&n.Node)
}

// whyUnfit says why a new node of the group would not take a pod of the class, or returns "".
func (m *model) whyUnfit(g *group, c *class) string {
	if g.blank == nil {
		return cmp.Or(g.Blocked, "it has no template")
	}
	if reason := m.WhyNotNew(c.Shape, &g.blank.Node); reason != "" {
		return reason
	}
	if conflict := m.conflictOnNext(g, c); conflict.Exists() {
		return conflict.String()
	}
	return ""
}

// loadForGrowth loads the nodes and sets up each group's new nodes. It returns the pools of all other nodes.
func (m *model) loadForGrowth() []*pool {
	daemons, nominated := m.loadDaemons(false), nominatedPods(m.snapshot.Pending)
	for _, g := range m.groups {
		m.prepareNewNodes(g)
	}
	nodes := make([]*node, len(m.snapshot.Nodes))
	for i := range m.snapshot.Nodes {
		from := &m.snapshot.Nodes[i]
		nodes[i] = m.loadAsItWillBe(from, nominated[from.Object.Name], daemons)
	}
	m.holdClaims()
	slices.SortFunc(nodes, func(a, b *node) int { return cmp.Compare(a.name, b.name) })
	coarse := m.chooseCoarseKeys(nodes)
	// Empty nodes come after busy ones, so that spares stay spare.
	var busy, empty, starting []*node
	for _, n := range nodes {
		switch {
		case n.closed:
		case n.stage == Existing && n.workloads > 0:
			busy = append(busy, n)
		case n.stage == Existing:
			empty = append(empty, n)
		case n.workloads == 0 && bytes.Equal(domainsOf(nil, n, coarse), domainsOf(nil, n.group.blank, coarse)):
			n.group.pool.push(n)
			n.group.starting++
		case n.group.Doubt > 0:
			n.group.doubted = append(n.group.doubted, m.split(coarse, []*node{n})...)
		default:
			starting = append(starting, n)
		}
	}
	return m.split(coarse, busy, empty, starting)
}

func (m *model) loadAsItWillBe(from *Node, nominated []*corev1.Pod, daemons []daemon) *node {
	object, g := from.Object, m.groupOf(from)
	starting := from.Starting && !from.leaving() && g != nil && g.Template != nil
	var expected pods.Expected
	if starting {
		expected = g.expected()
		object = fromTemplate(g.Template, object.Name, object.Labels)
		object.Spec.Unschedulable = from.Object.Spec.Unschedulable
	}
	n, onNode := m.addNode(from, object, expected, from.leaving(), false), from.Pods
	if len(nominated) > 0 {
		onNode = slices.Concat(onNode, nominated)
	}
	for _, r := range m.readPods(onNode) {
		n.put(m.UsageOf(r.pod, r.requests), 1)
	}
	m.noteClaimants(n, onNode)
	if starting {
		n.stage = OnItsWay
		n.reserveForNodePods(onNode)
	}
	if !n.closed {
		n.reserveForDaemons(daemons, onNode)
	}
	return n
}
