package kube

import (
	"maps"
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
		// A slice that is trimmed a second time shares its devices with cached ones already.
		spec.Devices = slices.Clone(spec.Devices)
		for i := range spec.Devices {
			blankUUID(&spec.Devices[i])
		}
		mu.Lock()
		defer mu.Unlock()
		shape := sliceShape{spec.Driver, len(spec.Devices)}
		last := byShape[shape]
		if last == nil {
			byShape[shape] = new(*spec)
			return slice
		}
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

// blankUUID empties the one attribute in which like GPUs differ. Otherwise those of 5,000 nodes would take 150 MB. No
// other device stands in for one that a claim names, so the autoscaler loses nothing.
func blankUUID(device *resourcev1.Device) {
	if uuid := device.Attributes["uuid"].StringValue; uuid != nil && *uuid != "" {
		device.Attributes = maps.Clone(device.Attributes)
		device.Attributes["uuid"] = resourcev1.DeviceAttribute{StringValue: new("")}
	}
}
