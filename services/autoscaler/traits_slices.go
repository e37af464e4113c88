package autoscaler

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// mostSliceBytes keeps the event within a commit. A node with more is taken to be as the catalog says.
const mostSliceBytes = 128 << 10

// learnSlices takes the slices of the newest sample with the most devices, without the texts in which like samples differ.
func (s *clusterState) learnSlices(known *v1.NodeTraits, samples []sample, forgets bool) (texts []string) {
	var all [][]*resourcev1.ResourceSliceSpec
	for _, x := range slices.Backward(samples) {
		all = append(all, s.slicesOf(x.Name))
	}
	best := slices.MaxFunc(all, func(a, b []*resourcev1.ResourceSliceSpec) int { return cmp.Compare(countDevices(a), countDevices(b)) })
	if !forgets && countDevices(best) < countDevices(decodeSlices(known)) {
		return known.GetResourceSlices()
	}
	pools, size := map[[2]string]string{}, 0
	for i, original := range best {
		spec := original.DeepCopy()
		pool := [2]string{spec.Driver, spec.Pool.Name}
		pools[pool] = cmp.Or(pools[pool], "pool-"+strconv.Itoa(len(pools)))
		spec.NodeName, spec.Pool.Name, spec.Pool.Generation = nil, pools[pool], 0
		for j := range spec.Devices {
			device := &spec.Devices[j]
			device.Name, device.Taints = "device-"+strconv.Itoa(i)+"-"+strconv.Itoa(j), nil
			for _, other := range all {
				if len(other) == len(best) && len(other[i].Devices) == len(spec.Devices) {
					blankDifferences(device, &other[i].Devices[j])
				}
			}
		}
		text, _ := json.Marshal(spec) // An API type always encodes.
		if texts, size = append(texts, string(text)), size+len(text); size > mostSliceBytes {
			return nil
		}
	}
	return texts
}

// blankDifferences keeps the attributes' names, because a selector fails on one that is missing.
func blankDifferences(device, other *resourcev1.Device) {
	for name, value := range device.Attributes {
		if value.StringValue != nil && !ptr.Equal(value.StringValue, other.Attributes[name].StringValue) {
			device.Attributes[name] = resourcev1.DeviceAttribute{StringValue: new(unknownValue)}
		}
	}
}

// slicesOf returns a node's complete pools, in an order that is the same for like nodes. Its devices are sorted by name.
func (s *clusterState) slicesOf(node string) (specs []*resourcev1.ResourceSliceSpec) {
	published := s.ResourceSlices.Indexed(node)
	for _, slice := range published {
		pool, parts, superseded := slice.Spec.Pool, int64(0), false
		for _, other := range published {
			if other.Spec.Driver == slice.Spec.Driver && other.Spec.Pool.Name == pool.Name {
				if superseded = superseded || other.Spec.Pool.Generation > pool.Generation; other.Spec.Pool.Generation == pool.Generation {
					parts++
				}
			}
		}
		if !superseded && parts == pool.ResourceSliceCount {
			spec := slice.Spec
			spec.Devices = slices.SortedFunc(slices.Values(spec.Devices), func(a, b resourcev1.Device) int { return cmp.Compare(a.Name, b.Name) })
			specs = append(specs, &spec)
		}
	}
	first := func(spec *resourcev1.ResourceSliceSpec) string {
		switch {
		case len(spec.Devices) > 0:
			return spec.Devices[0].Name
		case len(spec.SharedCounters) > 0:
			return spec.SharedCounters[0].Name
		default:
			return ""
		}
	}
	slices.SortFunc(specs, func(a, b *resourcev1.ResourceSliceSpec) int {
		return cmp.Or(cmp.Compare(a.Driver, b.Driver), cmp.Compare(a.Pool.Name, b.Pool.Name), cmp.Compare(first(a), first(b)))
	})
	return specs
}

func countDevices(specs []*resourcev1.ResourceSliceSpec) (count int) {
	for _, spec := range specs {
		count += len(spec.Devices)
	}
	return count
}
