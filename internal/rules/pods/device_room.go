package pods

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
)

// DeviceRoom is for how many pods of a shape a node has devices.
type DeviceRoom struct {
	Pods int
	// Networked says that pods on other nodes can take some of them.
	Networked bool
	// Divisible says that one allocation may spoil any number of them, as a whole GPU does its partitions.
	Divisible bool
}

// DeviceRoom counts up to the limit, which is also the answer for a pod that needs nothing allocated.
func (s *Shape) DeviceRoom(n *Node, limit int) DeviceRoom {
	if s.devices == nil {
		return DeviceRoom{Pods: limit}
	}
	x, specs := s.devices.index, s.devices.unallocated(n.settled)
	if len(specs) == 0 {
		return DeviceRoom{Pods: limit}
	}
	a, d := x.allocate(n, specs), x.devicesOf(n)
	if a.results != nil && a.room.Pods == a.roomLimit && a.room.Pods < limit {
		a.room, a.roomLimit = DeviceRoom{}, max(limit, 2*a.roomLimit)
		state := d.state(n.settled)
		for results := a.results; results != nil && a.room.Pods < a.roomLimit; a.room.Pods++ {
			for _, result := range results {
				for _, device := range result.Devices.Results {
					markAllocated(state, &device)
					p := d.pools[slices.IndexFunc(d.pools, func(p *devicePool) bool { return p.poolID == poolID{device.Driver, device.Pool} })]
					a.room.Networked, a.room.Divisible = a.room.Networked || p.networked, a.room.Divisible || p.divisible
				}
			}
			results, _ = x.runAllocator(d, state, specs)
		}
		key, _ := d.question(specs, n.settled)
		d.answers[key] = a
	}
	a.room.Pods = min(a.room.Pods, limit)
	return a.room
}

// DevicesBeside is the most devices that a moving pod of the shape takes away from one of the other. Alike says that
// both ask for just the same, so that each takes one pod's worth of a node's DeviceRoom.
func (s *Shape) DevicesBeside(other *Shape) (most int, alike bool) {
	if s.devices == nil || other.devices == nil {
		return 0, true
	}
	mine, theirs := s.devices.unallocated(true), other.devices.unallocated(true)
	if len(theirs) == 0 || len(theirs) == 1 && s.SharesClaimWith(other) {
		return 0, true // Once this pod has landed, the other has its devices.
	}
	most = mostDevices(mine)
	return most, most == 0 || slices.Equal(mine, theirs)
}

// OwnDevices is the most devices that a pod of the shape takes for itself.
func (s *Shape) OwnDevices() int {
	if s.devices == nil {
		return 0
	}
	return mostDevices(s.devices.own)
}

func mostDevices(claims []*claimSpec) (most int) {
	for _, claim := range claims {
		for _, request := range claim.spec.Devices.Requests {
			count := int64(1)
			for _, option := range optionsOf(request) {
				if count = max(count, option.Count); option.AllocationMode == resourcev1.DeviceAllocationModeAll {
					count = resourcev1.AllocationResultsMaxSize
				}
			}
			most += int(min(count, resourcev1.AllocationResultsMaxSize))
		}
	}
	return most
}

// SharesClaimWith reports whether whichever pod of the two shapes lands first decides where the other can go.
func (s *Shape) SharesClaimWith(other *Shape) bool {
	return s.devices != nil && other.devices != nil && slices.ContainsFunc(s.devices.named, func(claim *deviceClaim) bool {
		return !claim.isAllocated(true) && slices.Contains(other.devices.named, claim)
	})
}
