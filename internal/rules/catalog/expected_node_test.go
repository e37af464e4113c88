package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestANodeIsLinuxOnAMD64UnlessItsPresetSaysOtherwise(t *testing.T) {
	require.Equal(t, map[string]string{"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}, catalog.NodeLabels(nil))
	require.Empty(t, catalog.Slices(nil))

	preset := &v1.Preset{Architecture: "arm64", Labels: map[string]string{"region": "north"}}
	clear(catalog.NodeLabels(preset))
	require.Equal(t, map[string]string{"kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64", "region": "north"}, catalog.NodeLabels(preset))
}

func TestEachEntryOfDevicesIsAWholePool(t *testing.T) {
	slices := catalog.Slices(&v1.Preset{Devices: []*v1.PresetDevices{{Driver: "gpu.test", Count: 1}, {
		Driver: "gpu.test", Count: 2, Capacity: map[string]string{"memory": "80Gi"},
		Attributes: map[string]*v1.DeviceAttribute{
			"model": {Value: &v1.DeviceAttribute_String_{String_: "big"}}, "numa": {Value: &v1.DeviceAttribute_Int{}},
			"shared": {Value: &v1.DeviceAttribute_Bool{}}, "cuda": {Value: &v1.DeviceAttribute_Version{Version: "9.0.0"}},
		},
	}}})

	require.Len(t, slices, 2)
	require.NotEqual(t, slices[0].Pool.Name, slices[1].Pool.Name)
	require.EqualValues(t, 1, slices[1].Pool.ResourceSliceCount)
	require.Nil(t, slices[1].NodeName)
	require.Len(t, slices[1].Devices, 2)
	require.Equal(t, resourcev1.Device{
		Name:     "device-1",
		Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: resource.MustParse("80Gi")}},
		Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
			"model": {StringValue: new("big")}, "numa": {IntValue: new(int64(0))}, "shared": {BoolValue: new(false)}, "cuda": {VersionValue: new("9.0.0")},
		},
	}, slices[1].Devices[1])
}
