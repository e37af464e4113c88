package kube

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/require"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func sliceOf(node, model string) *resourcev1.ResourceSlice {
	return &resourcev1.ResourceSlice{Spec: resourcev1.ResourceSliceSpec{Driver: "gpu.test", NodeName: &node, Devices: []resourcev1.Device{{
		Name:       "gpu-0",
		Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"model": {StringValue: &model}, "uuid": {StringValue: new("")}},
		Capacity:   map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: resource.MustParse("80Gi")}},
	}}}}
}

func TestLikeSlicesShareOnlyWhatIsEqual(t *testing.T) {
	rule := sharingAmongLikeSlices()
	a, b, c := rule.Trim(sliceOf("a", "same")), rule.Trim(sliceOf("b", "same")), rule.Trim(sliceOf("c", "other"))

	require.Equal(t, []*resourcev1.ResourceSlice{sliceOf("a", "same"), sliceOf("b", "same"), sliceOf("c", "other")}, []*resourcev1.ResourceSlice{a, b, c})
	require.Equal(t, b, rule.Trim(b), "a listed slice is trimmed twice")
	require.Same(t, &a.Spec.Devices[0], &b.Spec.Devices[0])
	require.Equal(t, reflect.ValueOf(a.Spec.Devices[0].Capacity).Pointer(), reflect.ValueOf(c.Spec.Devices[0].Capacity).Pointer())
}

func TestSlicesThatDifferOnlyInUUIDsShareTheirDevices(t *testing.T) {
	rule, a, b := sharingAmongLikeSlices(), sliceOf("a", "same"), sliceOf("b", "same")
	*a.Spec.Devices[0].Attributes["uuid"].StringValue, *b.Spec.Devices[0].Attributes["uuid"].StringValue = "GPU-1", "GPU-2"

	require.Same(t, &rule.Trim(a).Spec.Devices[0], &rule.Trim(b).Spec.Devices[0])
	require.Equal(t, "GPU-2", *b.Spec.Devices[0].Attributes["uuid"].StringValue, "the original")
}
