package pods

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"
)

type poolID struct{ driver, name string }

// devicePool is a pool's slices and the allocations that hold its devices.
type devicePool struct {
	poolID
	slices    []*resourcev1.ResourceSlice
	networked bool
	// divisible says that some of its devices share counters, or serve several claims.
	divisible bool
	held      map[*allocation]bool
	// changes counts the changes of held, and settledChanges those that a Settled node sees.
	changes, settledChanges int
}

func (x *deviceIndex) pool(driver, name string) *devicePool {
	id := poolID{driver, name}
	if x.pools[id] == nil {
		x.pools[id] = &devicePool{poolID: id, held: map[*allocation]bool{}}
	}
	return x.pools[id]
}

func (p *devicePool) add(slice *resourcev1.ResourceSlice) {
	p.slices = append(p.slices, slice)
	p.divisible = p.divisible || slices.ContainsFunc(slice.Spec.Devices, func(d resourcev1.Device) bool {
		return len(d.ConsumesCounters) > 0 || ptr.Deref(d.AllowMultipleAllocations, false)
	})
}

func (x *deviceIndex) addSlices(all []*resourcev1.ResourceSlice) {
	byName := func(a, b *resourcev1.ResourceSlice) int { return cmp.Compare(a.Name, b.Name) }
	var pools []*devicePool
	for _, slice := range slices.SortedFunc(slices.Values(all), byName) {
		p := x.pool(slice.Spec.Driver, slice.Spec.Pool.Name)
		if p.add(slice); len(p.slices) == 1 {
			pools = append(pools, p)
		}
	}
	for _, p := range pools {
		node := ptr.Deref(p.slices[0].Spec.NodeName, "")
		elsewhere := func(s *resourcev1.ResourceSlice) bool { return ptr.Deref(s.Spec.NodeName, "") != node }
		if p.networked = node == "" || slices.ContainsFunc(p.slices, elsewhere); p.networked {
			x.networked = append(x.networked, p)
		} else {
			x.local[node] = append(x.local[node], p)
		}
	}
}

func (p *devicePool) reaches(node *corev1.Node) bool {
	matches := func(name *string, all *bool, selector *corev1.NodeSelector) bool {
		ok, _ := structured.NodeMatches(structured.Features{}, node, ptr.Deref(name, ""), ptr.Deref(all, false), selector)
		return ok // An invalid selector matches nothing.
	}
	return slices.ContainsFunc(p.slices, func(s *resourcev1.ResourceSlice) bool {
		return matches(s.Spec.NodeName, s.Spec.AllNodes, s.Spec.NodeSelector) || ptr.Deref(s.Spec.PerDeviceNodeSelection, false) &&
			slices.ContainsFunc(s.Spec.Devices, func(d resourcev1.Device) bool { return matches(d.NodeName, d.AllNodes, d.NodeSelector) })
	})
}

// nodeDevices is the devices that a node can reach.
type nodeDevices struct {
	// object has the node's own name, which a clone's Object lacks.
	object  *corev1.Node
	pools   []*devicePool
	answers map[string]answer
}

func (x *deviceIndex) devicesOf(n *Node) *nodeDevices {
	if n.devices != nil {
		return n.devices
	}
	d := &nodeDevices{object: n.Object, answers: map[string]answer{}}
	if n.name != n.Object.Name {
		d.object = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: maps.Clone(n.Object.Labels)}}
		metav1.SetMetaDataLabel(&d.object.ObjectMeta, corev1.LabelHostname, n.hostname)
	}
	// Expected slices stand in for those that a driver has published so far, unless it has devices in use already.
	published, inUse := x.local[n.name], map[string]bool{}
	for _, p := range published {
		inUse[p.driver] = inUse[p.driver] || len(p.held) > 0
	}
	expected := slices.DeleteFunc(slices.Clone(n.slices), func(s *resourcev1.ResourceSliceSpec) bool { return inUse[s.Driver] })
	d.pools = x.expectedPools(n.name, expected)
	for _, p := range published {
		if !slices.ContainsFunc(expected, func(s *resourcev1.ResourceSliceSpec) bool { return s.Driver == p.driver }) {
			d.pools = append(d.pools, p)
		}
	}
	for _, p := range x.networked {
		if p.reaches(d.object) {
			d.pools = append(d.pools, p)
		}
	}
	n.devices = d
	return d
}

// expectedPools makes pools of the node's own from slices that name no node.
func (x *deviceIndex) expectedPools(node string, specs []*resourcev1.ResourceSliceSpec) (pools []*devicePool) {
	firstDevice := func(s *resourcev1.ResourceSliceSpec) string {
		if len(s.Devices) == 0 {
			return ""
		}
		return s.Devices[0].Name
	}
	slices.SortFunc(specs, func(a, b *resourcev1.ResourceSliceSpec) int { return cmp.Compare(firstDevice(a), firstDevice(b)) })
	for _, spec := range specs {
		// No real pool has a space in its name.
		p := x.pool(spec.Driver, node+" "+spec.Pool.Name)
		if !slices.Contains(pools, p) {
			// The groups' blank nodes share a name, and nothing is ever allocated on them.
			p = &devicePool{poolID: p.poolID, held: p.held}
			x.pools[p.poolID], pools = p, append(pools, p)
		}
		slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: firstDevice(spec)}, Spec: *spec}
		slice.Spec.NodeName, slice.Spec.AllNodes, slice.Spec.NodeSelector, slice.Spec.PerDeviceNodeSelection = &node, nil, nil, nil
		p.add(slice)
	}
	for _, p := range pools {
		for _, slice := range p.slices {
			slice.Spec.Pool = resourcev1.ResourcePool{Name: p.name, ResourceSliceCount: int64(len(p.slices))}
		}
	}
	return pools
}
