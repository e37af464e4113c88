// Package packing is the autoscaler's search. It says which nodes to add for waiting pods, and which nodes the cluster
// can do without. Package pods says what fits.
//
// Every function is pure. It changes none of its input, and the order of a snapshot's lists has no effect.
//
// It doesn't score nodes. So a placement shows that a pod has room, and the scheduler may well bind it elsewhere.
// ScaleIn allows for that.
package packing

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"

	nodegroup "github.com/drover-project/drover/internal/group"
)

// Snapshot is a cluster at one moment.
type Snapshot struct {
	Nodes []Node
	// Pending are the pods that wait for a node. One that is bound, finished, terminating or gated is passed over.
	// One that is nominated to a node, or that a DaemonSet made for a node, only holds its room there.
	Pending        []*corev1.Pod
	DaemonSets     []*appsv1.DaemonSet
	Claims         []*corev1.PersistentVolumeClaim
	Volumes        []*corev1.PersistentVolume
	StorageClasses []*storagev1.StorageClass
	Namespaces     []*corev1.Namespace
	Groups         []Group
	// CSINodes have the Nodes' limits on attached volumes.
	CSINodes       []*storagev1.CSINode
	ResourceClaims []*resourcev1.ResourceClaim
	ResourceSlices []*resourcev1.ResourceSlice
	DeviceClasses  []*resourcev1.DeviceClass
	// Overruled, if set, reports whether the scheduler has refused a pending pod although a node seems to have room for it.
	// ScaleOut then looks only among the nodes that can't take pods yet.
	Overruled func(*corev1.Pod) bool
}

func (s *Snapshot) boundPods(yield func(*corev1.Pod) bool) {
	for i := range s.Nodes {
		for _, pod := range s.Nodes[i].Pods {
			if !yield(pod) {
				return
			}
		}
	}
}

// Node is a Node object and the pods that are bound to it. If it can take pods, room is kept for the DaemonSet pods that it lacks.
type Node struct {
	Object *corev1.Node
	Pods   []*corev1.Pod
	// Group is the name of its group, if it has one, and Offering says which of that group's entries it is of.
	Group, Offering string
	// Starting says that it is still on its way, as is a node that doesn't advertise its GPUs yet. ScaleOut gives it the
	// template's taints and allocatable, and the labels that it lacks. ScaleIn moves no pod to it.
	Starting bool
	// Leaving says that it is draining or about to. It takes no pod, and ScaleIn keeps room for its pods.
	// A Node object that is being deleted is leaving too.
	Leaving bool

	// planned says that it is only what its group's template says.
	planned bool
}

func (n *Node) leaving() bool { return n.Leaving || n.Object.DeletionTimestamp != nil }

// Group is a set of like nodes. A node group with several offerings has an entry for each. Those have the same Name, Room,
// Limits, Priority and Peers, and at most one of them has spares.
type Group struct {
	Name, Offering string
	// Cost is that of one node, in any unit that all groups share. At zero, nodes compare by their templates' resources.
	Cost float64
	// Groups with the same Peers keep their nodes balanced over their zones. It is empty for a group that has no such aim.
	Zone, Peers string
	// Limits, if set, is how much it may add beyond the nodes on their way. Each node counts with Size.
	Limits *nodegroup.Size
	Size   nodegroup.Size
	// Template has the labels, taints and allocatable of a new node. Each new node gets a hostname of its own.
	// A group without a template can't grow.
	Template *corev1.Node
	// AttachLimits says, by CSI driver, how many volumes a new node can attach.
	AttachLimits map[string]int32
	// Slices are those that a new node publishes. They name no node, and each new node has pools of its own.
	Slices []*resourcev1.ResourceSliceSpec
	// NodePods has, by pods.NodePodName, what the pods that belong to each of its nodes really request. It overrules a
	// DaemonSet's template. A name that no DaemonSet has is one more pod on every new node.
	NodePods map[string]corev1.ResourceList
	// Coming is how many nodes are on their way and not in Snapshot.Nodes. Those that are there are marked Starting.
	Coming int
	// Room is how many nodes it may add, beyond those on their way.
	Room int
	// Blocked is why it can't grow now, such as "it is out of stock". Its nodes on their way still take pods.
	Blocked string
	// Doubt is above zero if its new nodes may never work, for the reason DoubtReason. Such nodes, even those on their way,
	// get only the pods that no group with less doubt can take.
	Doubt       int
	DoubtReason string
	// Priority ranks groups that a pod prefers equally. The higher wins.
	Priority int
	// Spare is how many empty nodes it keeps. A cordoned or leaving node isn't one.
	Spare int
	// Refuses, if set, says why the pod may not run on the group's nodes, old or new, or returns "".
	Refuses func(*corev1.Pod) string
}

// room is how many nodes the group can add now.
func (g *Group) room() int {
	if g.Blocked != "" || g.Template == nil {
		return 0
	}
	return max(g.Room, 0)
}

// Placement is the room that was found for a pod.
type Placement struct {
	Pod *corev1.Pod
	// Node is the name of a Node object, or "group#n" for the nth node of an offering that has no object yet.
	Node            string
	Group, Offering string
	Stage           Stage
}

// Stage is how far a node has come.
type Stage int

const (
	// Existing is a node that can take pods now.
	Existing Stage = iota
	// OnItsWay is a node that is coming or starting.
	OnItsWay
	// Added is a node that ScaleOut asks for.
	Added
)

// Reason is why a group didn't get a pod.
type Reason struct {
	Group string
	Text  string
}
