package kube

import (
	"slices"
	"sync"

	resourcev1 "k8s.io/api/resource/v1"
)

// sliceShape tells which slices are likely to come from like nodes.
type sliceShape struct {
	driver  string
	devices int
}

// sharingAmongLikeSlices returns the rule for one cache, in which the slices of like nodes hold one copy of what they
// have in common.
func sharingAmongLikeSlices() CacheRule[*resourcev1.ResourceSlice] {
	var mu sync.Mutex
	byShape := map[sliceShape]*resourcev1.ResourceSliceSpec{}
	return CacheRule[*resourcev1.ResourceSlice]{Index: ResourceSliceRule.Index, Trim: func(whole *resourcev1.ResourceSlice) *resourcev1.ResourceSlice {
		slice := ResourceSliceRule.Trim(whole)
		spec := &slice.Spec
		mu.Lock()
		defer mu.Unlock()
		shape := sliceShape{spec.Driver, len(spec.Devices)}
		last := byShape[shape]
		if last == nil {
			byShape[shape] = new(*spec)
			return slice
		}
		// A slice that is trimmed a second time shares its devices with cached ones already.
		spec.Devices = slices.Clone(spec.Devices)
		for i := range spec.Devices {
			device, like := &spec.Devices[i], last.Devices[i]
			share(&device.Attributes, &like.Attributes)
			share(&device.Capacity, &like.Capacity)
			share(&device.ConsumesCounters, &like.ConsumesCounters)
		}
		share(&spec.Devices, &last.Devices)
		share(&spec.SharedCounters, &last.SharedCounters)
		return slice
	}}
}
