package pods

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

// Node is a node of one Model, with the room that its pods leave.
type Node struct {
	Object *corev1.Node
	Free   Amounts
	// Policy is the policy that guards it, if any. Set it before the first call of Fits.
	Policy PolicyID
	// Draining makes topology spread treat it as cordoned. Change it only while the node is not registered.
	Draining bool

	// id indexes each nodeCache. Clones share it.
	id             int32
	name, hostname string
	ports          []HostPort
	// volumes counts the pods of each shared volume.
	volumes map[sharedVolume]int
	// slices are those that it is expected to publish, and devices is nil until a claim is tried on it.
	slices  []*resourcev1.ResourceSliceSpec
	devices *nodeDevices
	settled bool
}

// Clone returns a node that differs only in its name and hostname, and is not registered.
func (n *Node) Clone(hostname string) Node {
	clone := *n
	clone.hostname, clone.Free, clone.ports = hostname, slices.Clone(n.Free), slices.Clone(n.ports)
	clone.name, clone.volumes, clone.devices = hostname, maps.Clone(n.volumes), nil
	return clone
}

// Domain returns the node's value of the key, and whether it has one.
func (n *Node) Domain(key *TopologyKey) (string, bool) {
	if n.hostname != "" && key.IsHostname() {
		return n.hostname, true
	}
	value, ok := n.Object.Labels[key.name]
	return value, ok
}

// Usage is what a pod does to the node that it is on.
type Usage struct {
	// Workload is false for a pod that belongs to its node.
	Workload bool
	// Tentative says that the pod may never come. It takes room and counts for anti-affinity, but not for affinity or spread.
	Tentative bool
	// Moving says that the pod is only placed in the model, and the scheduler may bind it elsewhere. See Model.Settle.
	Moving bool

	terminating   bool
	requests      Amounts
	ports         []HostPort
	sharedVolumes []sharedVolume
	matches       []*Selector
	// repels are the counters of its own anti-affinity terms.
	repels []*counter
}

// Clone returns a copy that shares none of the model's buffers.
func (u Usage) Clone() Usage {
	u.requests, u.matches = slices.Clone(u.requests), slices.Clone(u.matches)
	return u
}

// IsCounted reports whether Node.Count has anything to do for the pod.
func (u Usage) IsCounted() bool { return len(u.matches)+len(u.repels) > 0 }

// Reserve takes a pod's resources, volumes and ports, with 1, or gives them back, with -1.
func (n *Node) Reserve(u Usage, delta int) {
	n.Free.Add(u.requests, -delta)
	for _, v := range u.sharedVolumes {
		n.attach(v, delta)
	}
	for _, p := range u.ports {
		if delta > 0 {
			n.ports = append(n.ports, p)
		} else {
			i := slices.Index(n.ports, p)
			n.ports = slices.Delete(n.ports, i, i+1)
		}
	}
}

// Count makes affinity, anti-affinity and topology spread see a pod on the node, with 1, or no longer, with -1.
func (n *Node) Count(u Usage, delta int) {
	for _, selector := range u.matches {
		for _, c := range selector.forAffinityAndSpread {
			// Affinity sees a terminating pod, and a spread doesn't.
			if !u.Tentative && (!u.terminating || c.eligible == nil) {
				c.add(n, delta, u.Moving)
			}
		}
		for _, c := range selector.forAntiAffinity {
			c.add(n, delta, u.Moving)
		}
	}
	for _, c := range u.repels {
		c.add(n, delta, u.Moving)
	}
}

// nodeCache remembers a yes or no for each node. The answer must not depend on the node's pods.
type nodeCache []uint8

func (c *nodeCache) get(n *Node, compute func() bool) bool {
	const unknown, yes, no = 0, 1, 2
	if missing := int(n.id) + 1 - len(*c); missing > 0 {
		*c = append(*c, make(nodeCache, missing)...)
	}
	if (*c)[n.id] == unknown {
		(*c)[n.id] = no
		if compute() {
			(*c)[n.id] = yes
		}
	}
	return (*c)[n.id] == yes
}
