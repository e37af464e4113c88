package packing

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// model is the working state of one call: a pods.Model, and what the search adds to it.
type model struct {
	*pods.Model

	snapshot *Snapshot
	groups   []*group // by name and offering
	owners   []*owner // by name
	ownerOf  map[string]*owner
	pools    int
	// overruled guards no node. As a policy, it keeps the pods of Snapshot.Overruled in classes of their own.
	overruled pods.PolicyID
	// shapes and classes are indexed by their ids.
	shapes  []*shape
	classes []*class
	// read is a buffer that each node reuses.
	read []boundPod
	// claimants are the pods with resource claims that are on a node or nominated to one.
	claimants []claimant
}

type group struct {
	*Group
	*owner
	// index is its place in the model's groups.
	index  int
	policy pods.PolicyID
	// daemons are the DaemonSets' pods, with the requests that they have on its nodes. nodePods are its other NodePods.
	daemons  []daemon
	nodePods []nodePod
	newNodes
}

func newModel(s *Snapshot, grows bool) *model {
	hasPeers := slices.ContainsFunc(s.Groups, func(g Group) bool { return g.Peers != "" })
	storage := &pods.Storage{Claims: s.Claims, Volumes: s.Volumes, Classes: s.StorageClasses, BoundPods: s.boundPods, Pending: s.Pending, CSINodes: s.CSINodes}
	devices := &pods.Devices{Claims: s.ResourceClaims, Slices: s.ResourceSlices, Classes: s.DeviceClasses, BoundPods: s.boundPods, Pending: s.Pending}
	m := &model{
		Model:    pods.NewModel(pods.Options{Namespaces: s.Namespaces, Storage: storage, Devices: devices, SoftZoneSpreads: grows && hasPeers}),
		snapshot: s,
	}
	for i := range s.Groups {
		g := &group{Group: &s.Groups[i]}
		m.groups = append(m.groups, g)
		storage.LimitedDrivers = slices.AppendSeq(storage.LimitedDrivers, maps.Keys(g.AttachLimits))
		if g.Refuses != nil {
			g.policy = m.AddPolicy(g.Refuses)
		}
	}
	if s.Overruled != nil {
		m.overruled = m.AddPolicy(func(pod *corev1.Pod) string {
			if s.Overruled(pod) {
				return "the scheduler has refused it"
			}
			return ""
		})
	}
	m.owners, m.ownerOf = ownersOf(m.groups)
	return m
}

type node struct {
	pods.Node

	name, groupName string
	group           *group
	stage           Stage
	// serial counts a group's nodes without an object from 1, and is 0 for the others.
	serial int
	// workloads is how many of its pods are neither a DaemonSet's nor mirrors.
	workloads int
	// closed says that it takes no pod, and candidate that it may be removed.
	closed, candidate bool
	slot              int32
	pool              *pool
	// staying are the pods that come and go with the node and that some rule counts. Only a new node or a candidate has them.
	staying []pods.Usage
	// movable are the pods that have to move if the candidate is removed.
	movable []podToPlace
}

func (n *node) offering() string {
	if n.group == nil {
		return ""
	}
	return n.group.Offering
}

// countAsSpare counts the node into its group's empty nodes, with 1, or out, with -1, if it is one.
func (n *node) countAsSpare(delta int) {
	if n.workloads == 0 && n.group != nil && n.serial == 0 && !n.closed && !n.Object.Spec.Unschedulable {
		n.group.empty += delta
	}
}

// boundPod is a pod that holds room on a node.
type boundPod struct {
	pod      *corev1.Pod
	requests corev1.ResourceList
	movable  bool
}

// readPods reads a node's pods into the model's buffer. A large cluster's pods don't fit in the processor's cache,
// and loops as short as these let it fetch several at once.
func (m *model) readPods(onNode []*corev1.Pod) []boundPod {
	m.read = m.read[:0]
	for _, pod := range onNode {
		if !pods.IsFinished(pod) {
			m.read = append(m.read, boundPod{pod: pod, movable: pods.IsMovable(pod)})
		}
	}
	for i := range m.read {
		m.read[i].requests = pods.Requests(m.read[i].pod)
	}
	return m.read
}

func (n *node) addStaying(u pods.Usage) {
	if u.IsCounted() {
		n.staying = append(n.staying, u.Clone())
	}
}

// put adds a pod to the node, with 1, or takes it off, with -1.
func (n *node) put(u pods.Usage, delta int) {
	n.Reserve(u, delta)
	n.Count(u, delta)
	if u.Workload {
		n.countAsSpare(-1)
		n.workloads += delta
		n.countAsSpare(1)
	}
	if n.pool != nil {
		n.pool.update(n)
	}
}

// register makes the node and its staying pods part of the cluster's topology, with 1, or takes them out, with -1.
func (m *model) register(n *node, delta int) {
	m.Register(&n.Node, delta)
	for _, u := range n.staying {
		n.Count(u, delta)
	}
}

// addNode registers a node without pods, which looks like the object.
func (m *model) addNode(from *Node, object *corev1.Node, expected pods.Expected, closed, draining bool) *node {
	n := &node{Node: m.NewExpectedNode(object, expected), name: object.Name, groupName: from.Group, group: m.groupOf(from), closed: closed}
	if n.Draining = draining; n.group != nil {
		n.Policy = n.group.policy
	}
	if n.group != nil && !from.leaving() {
		n.group.countInZone(1)
	}
	n.countAsSpare(1)
	m.register(n, 1)
	return n
}
