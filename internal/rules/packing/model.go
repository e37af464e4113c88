package packing

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// model is the working state of one call. It is built in three steps: seek each pod that may be placed, load the
// nodes, and classify the seekers. The ids that it hands out follow the input's order, so no decision may rest on them.
type model struct {
	snapshot  *Snapshot
	groups    []*group // by name
	groupOf   map[string]*group
	refusers  []*group
	resources resources
	storage   *storage
	filters   filters
	// countsPods says whether any seeker has a rule about other pods' labels.
	countsPods bool
	layouts    []*layout
	sites      int
	pools      int

	// Like things are made once.
	keys         map[string]*topologyKey
	reaches      map[string]*reach
	shapes       map[string]*shape
	demands      map[string]*demand
	classes      map[string]*class
	repels       map[string][]*tally
	knownLayouts map[string]*layout

	// Buffers that each pod reuses.
	scratch  signature
	requests amounts
	refusals []string
	matched  []*filter
	read     []resident
}

type group struct {
	*Group
	// refuser is its place among the groups that have a Refuses.
	refuser int
	// empty is how many of its Node objects count as spares.
	empty int
	fleet
}

func newModel(s *Snapshot) *model {
	m := &model{
		snapshot:     s,
		groupOf:      make(map[string]*group, len(s.Groups)),
		resources:    resources{cpu: corev1.ResourceCPU, memory: corev1.ResourceMemory, podSlots: corev1.ResourcePods},
		filters:      filters{snapshot: s, known: map[string]*filter{}, anchored: map[anchor][]*filter{}},
		keys:         map[string]*topologyKey{},
		reaches:      map[string]*reach{},
		shapes:       map[string]*shape{},
		demands:      map[string]*demand{},
		classes:      map[string]*class{},
		repels:       map[string][]*tally{},
		knownLayouts: map[string]*layout{},
	}
	for i := range s.Groups {
		g := &group{Group: &s.Groups[i], refuser: len(m.refusers)}
		m.groups, m.groupOf[g.Name] = append(m.groups, g), g
		if g.Refuses != nil {
			m.refusers = append(m.refusers, g)
		}
	}
	slices.SortFunc(m.groups, func(a, b *group) int { return cmp.Compare(a.Name, b.Name) })
	return m
}

type node struct {
	*site
	name, hostname string
	groupName      string
	stage          Stage
	// serial counts a group's nodes without an object from 1, and is 0 for the others.
	serial int
	free   amounts
	ports  []port
	// workloads is how many of its pods are neither a DaemonSet's nor mirrors.
	workloads int
	// closed says that it takes no pod, and drained that it is taken to be cordoned as well.
	closed, drained bool
	// fixtures are the pods that stay with it and that a tally counts. Only a node that may come or go has them.
	fixtures []footprint
	// candidate says that it may be removed, and then tenants are the pods that would have to move.
	candidate bool
	tenants   []seeker
	pool      *pool
	slot      int32
}

func (n *node) domain(key *topologyKey) (string, bool) {
	if n.hostname != "" && key.isHostname() {
		return n.hostname, true
	}
	value, ok := n.object.Labels[key.name]
	return value, ok
}

// countAsSpare counts the node into its group's empty nodes, with 1, or out, with -1, if it is one.
func (n *node) countAsSpare(delta int) {
	if n.workloads == 0 && n.group != nil && n.serial == 0 && !n.closed && !n.object.Spec.Unschedulable {
		n.group.empty += delta
	}
}

// footprint is what a pod does to the node that it is on.
type footprint struct {
	requests              amounts
	ports                 []port
	matches               []*filter
	repels                []*tally
	workload, terminating bool
	// doubtful says that the pod may never come. It takes room and keeps others away, but no affinity or spread counts it.
	doubtful bool
}

// resident is a pod that holds room on a node.
type resident struct {
	pod      *corev1.Pod
	requests corev1.ResourceList
	movable  bool
}

// residents reads a node's pods into the model's buffer. A large cluster's pods don't fit in the processor's cache,
// and loops as short as these let it fetch several at once.
func (m *model) residents(pods []*corev1.Pod) []resident {
	m.read = m.read[:0]
	for _, pod := range pods {
		if !finished(pod) {
			m.read = append(m.read, resident{pod: pod, movable: Movable(pod)})
		}
	}
	for i := range m.read {
		m.read[i].requests = effectiveRequests(m.read[i].pod)
	}
	return m.read
}

// footprintOf returns what is in the model's buffers, until it is cloned.
func (m *model) footprintOf(pod *corev1.Pod, requests corev1.ResourceList) footprint {
	m.requests = m.resources.read(m.requests, requests)
	m.requests[podSlots] = 1
	f := footprint{
		requests: m.requests, ports: hostPorts(pod), repels: m.repelsOf(pod),
		workload: !partOfNode(pod), terminating: pod.DeletionTimestamp != nil,
	}
	if m.countsPods {
		m.matched = m.filters.matching(m.matched, pod)
		f.matches = m.matched
	}
	return f
}

// fix remembers a pod among the node's fixtures, if any tally counts it.
func (n *node) fix(f footprint) {
	if len(f.matches)+len(f.repels) > 0 {
		n.fixtures = append(n.fixtures, footprint{matches: slices.Clone(f.matches), repels: f.repels, terminating: f.terminating, doubtful: f.doubtful})
	}
}

// put adds a pod to the node, with 1, or takes it off, with -1.
func (n *node) put(f footprint, delta int) {
	n.reserve(f, delta)
	n.count(f, delta)
}

func (n *node) reserve(f footprint, delta int) {
	for i, amount := range f.requests {
		n.free[i] -= int64(delta) * amount
	}
	for _, p := range f.ports {
		if delta > 0 {
			n.ports = append(n.ports, p)
		} else {
			i := slices.Index(n.ports, p)
			n.ports = slices.Delete(n.ports, i, i+1)
		}
	}
	if f.workload {
		n.countAsSpare(-1)
		n.workloads += delta
		n.countAsSpare(1)
	}
	if n.pool != nil {
		n.pool.update(n)
	}
}

func (n *node) count(f footprint, delta int) {
	for _, matched := range f.matches {
		for _, t := range matched.members {
			// Affinity sees a terminating pod, and a spread doesn't.
			if !f.doubtful && (!f.terminating || t.layout == nil) {
				t.add(n, delta)
			}
		}
		for _, t := range matched.shunned {
			t.add(n, delta)
		}
	}
	for _, t := range f.repels {
		t.add(n, delta)
	}
}

// enter makes the node and its fixtures part of the cluster's topology, with 1, or takes them out, with -1.
func (m *model) enter(n *node, delta int) {
	for _, l := range m.layouts {
		l.add(n, delta)
	}
	for _, f := range n.fixtures {
		n.count(f, delta)
	}
}

func (m *model) newSite(object *corev1.Node, g *group) *site {
	m.sites++
	return &site{id: m.sites - 1, object: object, group: g}
}

// newNode enters a node without pods, which looks like the object.
func (m *model) newNode(from *Node, object *corev1.Node, closed, drained bool) *node {
	n := &node{
		site: m.newSite(object, m.groupOf[from.Group]), name: object.Name, hostname: object.Labels[corev1.LabelHostname],
		groupName: from.Group, closed: closed, drained: drained,
		free: m.resources.read(make(amounts, len(m.resources)), object.Status.Allocatable),
	}
	n.countAsSpare(1)
	m.enter(n, 1)
	return n
}

// promises lists, by node, the pending pods that hold room there.
func promises(pending []*corev1.Pod) map[string][]*corev1.Pod {
	promised := map[string][]*corev1.Pod{}
	for _, pod := range pending {
		if node := promisedNode(pod); node != "" && queued(pod) {
			promised[node] = append(promised[node], pod)
		}
	}
	return promised
}
