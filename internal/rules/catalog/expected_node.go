package catalog

import (
	"cmp"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// DefaultArchitecture is that of a preset that names none.
const DefaultArchitecture = "amd64"

// Architectures are the values of kubernetes.io/arch that a preset may have.
var Architectures = []string{DefaultArchitecture, "arm64", "arm", "ppc64le", "riscv64", "s390x"}

// Architecture returns the value of kubernetes.io/arch on a preset's Nodes.
func Architecture(preset *v1.Preset) string {
	return cmp.Or(preset.GetArchitecture(), DefaultArchitecture)
}

// NodeLabels returns, in a new map, the labels that a preset's Nodes are expected to get from others than Drover.
func NodeLabels(preset *v1.Preset) map[string]string {
	labels := map[string]string{corev1.LabelOSStable: string(corev1.Linux), corev1.LabelArchStable: Architecture(preset)}
	maps.Copy(labels, preset.GetLabels())
	return labels
}

// Slices returns the ResourceSlices that a preset's Nodes are expected to publish. Each is a whole pool, and names no node.
func Slices(preset *v1.Preset) (slices []*resourcev1.ResourceSliceSpec) {
	for i, devices := range preset.GetDevices() {
		slice := &resourcev1.ResourceSliceSpec{
			Driver: devices.GetDriver(),
			Pool:   resourcev1.ResourcePool{Name: fmt.Sprintf("pool-%d", i), Generation: 1, ResourceSliceCount: 1},
		}
		attributes, capacity := attributesOf(devices), capacityOf(devices)
		for j := range devices.GetCount() {
			slice.Devices = append(slice.Devices, resourcev1.Device{Name: fmt.Sprintf("device-%d", j), Attributes: attributes, Capacity: capacity})
		}
		slices = append(slices, slice)
	}
	return slices
}

func attributesOf(devices *v1.PresetDevices) map[resourcev1.QualifiedName]resourcev1.DeviceAttribute {
	attributes := map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{}
	for name, attribute := range devices.GetAttributes() {
		var converted resourcev1.DeviceAttribute
		switch value := attribute.GetValue().(type) {
		case *v1.DeviceAttribute_String_:
			converted.StringValue = new(value.String_)
		case *v1.DeviceAttribute_Int:
			converted.IntValue = new(value.Int)
		case *v1.DeviceAttribute_Bool:
			converted.BoolValue = new(value.Bool)
		case *v1.DeviceAttribute_Version:
			converted.VersionValue = new(value.Version)
		}
		attributes[resourcev1.QualifiedName(name)] = converted
	}
	return attributes
}

func capacityOf(devices *v1.PresetDevices) map[resourcev1.QualifiedName]resourcev1.DeviceCapacity {
	capacity := map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{}
	for name, text := range devices.GetCapacity() {
		// A config with a quantity that doesn't parse is refused.
		if quantity, err := resource.ParseQuantity(text); err == nil {
			capacity[resourcev1.QualifiedName(name)] = resourcev1.DeviceCapacity{Value: quantity}
		}
	}
	return capacity
}
