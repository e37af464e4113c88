package packing

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// fleet is a group's nodes that can't take pods yet: those on their way, and those that might be added.
type fleet struct {
	// blank is a new node with its DaemonSet pods. It is nil if the group has no template.
	blank       *node
	allocatable amounts
	gpus        int64
	// pool has the starting nodes, then those without an object. Its first `opened` have been given to pods.
	pool             *pool
	starting, opened int
	// ordered is how many nodes without an object are taken to be on their way.
	ordered int
	// made keeps those nodes from one round to the next.
	made []*node
	// passed is why the first pod on an added node went to no other group.
	passed []Reason
}

// planned is how many nodes without an object are in the pool.
func (f *fleet) planned() int { return len(f.pool.nodes) - f.starting }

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

func (m *model) newFleet(g *group, daemons []daemon) {
	g.pool = m.newPool()
	if g.Template == nil {
		return
	}
	object := fromTemplate(g.Template, newHostname, nil)
	g.allocatable, g.gpus = m.resources.read(nil, object.Status.Allocatable), gpusIn(object.Status.Allocatable)
	g.blank = &node{site: m.newSite(object, g), groupName: g.Name, free: slices.Clone(g.allocatable)}
	for i := range daemons {
		if daemons[i].runsOn(object) {
			g.blank.reserve(daemons[i].footprint, 1)
			g.blank.fix(daemons[i].footprint)
		}
	}
}

// next returns the node that the group's pool would get next.
func (g *group) next() *node {
	if g.planned() == len(g.made) {
		n := *g.blank
		n.serial, n.stage = len(g.made)+1, OnItsWay
		if n.serial > g.Coming {
			n.stage = Added
		}
		n.name = g.Name + "#" + strconv.Itoa(n.serial)
		n.hostname, n.free, n.ports = n.name, slices.Clone(n.free), slices.Clone(n.ports)
		g.made = append(g.made, &n)
	}
	return g.made[g.planned()]
}

func (m *model) extend(g *group) {
	n := g.next()
	m.enter(n, 1)
	g.pool.push(n)
}

// obstacleOnNext checks the class's rules as they would stand with the group's next node in the cluster.
func (m *model) obstacleOnNext(g *group, c *class) obstacle {
	if len(c.near)+len(c.avoids)+len(c.spreads) == 0 {
		return obstacle{}
	}
	n := g.next()
	m.enter(n, 1)
	defer m.enter(n, -1)
	return c.obstacle(n)
}

// whyNot says why the group can't add a node for a pod of the class, or returns "". What is wrong with the node comes
// before what holds the group back, since only that tells whether more room would help.
func (m *model) whyNot(g *group, c *class) string {
	if g.blank == nil {
		return cmp.Or(g.Blocked, "it has no template")
	}
	if reason := cmp.Or(c.reach.whyNot(g.blank.site), m.resources.shortage(c.requests, g.blank.free, g.allocatable)); reason != "" {
		return reason
	}
	if p := c.takenPort(g.blank); p != nil {
		return fmt.Sprintf("a DaemonSet takes host port %d/%s", p.number, p.protocol)
	}
	if o := m.obstacleOnNext(g, c); o.exists() {
		return o.String()
	}
	if used := max(0, g.opened-g.starting); used-g.Coming >= g.room() {
		return cmp.Or(g.Blocked, "it is at its maximum size")
	}
	return ""
}

// loadForGrowth loads the nodes and sets up the fleets. It returns the pools of the nodes that are in no fleet.
func (m *model) loadForGrowth() []*pool {
	daemons, promised := m.daemons(), promises(m.snapshot.Pending)
	for _, g := range m.groups {
		m.newFleet(g, daemons)
	}
	nodes := make([]*node, len(m.snapshot.Nodes))
	for i := range m.snapshot.Nodes {
		from := &m.snapshot.Nodes[i]
		nodes[i] = m.loadAsItWillBe(from, promised[from.Object.Name], daemons)
	}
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
		case n.workloads == 0 && bytes.Equal(signature{}.domains(n, coarse), signature{}.domains(n.group.blank, coarse)):
			n.group.pool.push(n)
			n.group.starting++
		default:
			starting = append(starting, n)
		}
	}
	return m.split(coarse, busy, empty, starting)
}

func (m *model) loadAsItWillBe(from *Node, promised []*corev1.Pod, daemons []daemon) *node {
	object, g := from.Object, m.groupOf[from.Group]
	starting := from.Starting && !from.leaving() && g != nil && g.Template != nil
	if starting {
		object = fromTemplate(g.Template, object.Name, object.Labels)
		object.Spec.Unschedulable = from.Object.Spec.Unschedulable
	}
	n, pods := m.newNode(from, object, from.leaving(), false), from.Pods
	if len(promised) > 0 {
		pods = slices.Concat(pods, promised)
	}
	for _, r := range m.residents(pods) {
		n.put(m.footprintOf(r.pod, r.requests), 1)
	}
	if starting {
		n.stage = OnItsWay
	}
	if !n.closed {
		n.expect(daemons, object, pods)
	}
	return n
}
