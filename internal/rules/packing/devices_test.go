package packing_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/rules/packing"
)

const driver = "gpu.example.com"

func sliceSpec(pool string, devices int) *resourcev1.ResourceSliceSpec {
	spec := &resourcev1.ResourceSliceSpec{Driver: driver, Pool: resourcev1.ResourcePool{Name: pool, ResourceSliceCount: 1}}
	for i := range devices {
		attributes := map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"index": {IntValue: new(int64(i))}}
		spec.Devices = append(spec.Devices, resourcev1.Device{Name: fmt.Sprint("gpu-", i), Attributes: attributes})
	}
	return spec
}

func publishes(devices int) func(*packing.Group) {
	return func(g *packing.Group) { g.Slices = append(g.Slices, sliceSpec("pool", devices)) }
}

func nodeSlice(node string, devices int) *resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: *sliceSpec(node, devices)}
	slice.Spec.NodeName = &node
	return slice
}

func deviceClaim(name string, count int64, expressions ...string) *resourcev1.ResourceClaim {
	request := &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu", AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: count}
	for _, e := range expressions {
		request.Selectors = append(request.Selectors, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: e}})
	}
	c := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	c.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu", Exactly: request}}
	return c
}

// allocatedOn gives the claim the node's first device.
func allocatedOn(node string, c *resourcev1.ResourceClaim) *resourcev1.ResourceClaim {
	name := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
	c.Status.Allocation = &resourcev1.AllocationResult{
		Devices:      resourcev1.DeviceAllocationResult{Results: []resourcev1.DeviceRequestAllocationResult{{Request: "gpu", Driver: driver, Pool: node, Device: "gpu-0"}}},
		NodeSelector: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{name}}}},
	}
	return c
}

func uses(claim string) option {
	return func(p *corev1.Pod) {
		p.Spec.ResourceClaims = append(p.Spec.ResourceClaims, corev1.PodResourceClaim{Name: claim, ResourceClaimName: &claim})
	}
}

// ownDevices gives the pod a claim from a template, named for the number of its devices.
func ownDevices(count int) option {
	return func(p *corev1.Pod) {
		p.Spec.ResourceClaims = append(p.Spec.ResourceClaims, corev1.PodResourceClaim{Name: "own", ResourceClaimTemplateName: new("gpus")})
		p.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "own", ResourceClaimName: new(fmt.Sprint(count, "-for-", p.Name))}}
	}
}

// withDevices makes the class gpu, and the claims of ownDevices that the snapshot lacks.
func withDevices(s snapshot) snapshot {
	class := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}
	class.Spec.Selectors = []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: `device.driver == "` + driver + `"`}}}
	s.DeviceClasses = append(s.DeviceClasses, class)
	for _, p := range everyPod(s) {
		for _, status := range p.Status.ResourceClaimStatuses {
			name := status.ResourceClaimName
			if name != nil && !slices.ContainsFunc(s.ResourceClaims, func(c *resourcev1.ResourceClaim) bool { return c.Name == *name }) {
				c := deviceClaim(*name, int64((*name)[0]-'0'))
				c.Namespace, s.ResourceClaims = p.Namespace, append(s.ResourceClaims, c)
			}
		}
	}
	return s
}

type (
	deviceClaims = []*resourcev1.ResourceClaim
	deviceSlices = []*resourcev1.ResourceSlice
)

func TestResourceClaims(t *testing.T) {
	two := groups{group("a", "cpu=4", "", publishes(2))}
	sharing := func(count int, requests string, c *resourcev1.ResourceClaim) snapshot {
		return snapshot{Groups: two, Pending: replicas(count, "job", requests, uses("x")), ResourceClaims: deviceClaims{c}}
	}
	beside := func(n packing.Node, claims deviceClaims, pending ...*corev1.Pod) snapshot {
		return snapshot{Groups: two, Nodes: nodes{n}, ResourceSlices: deviceSlices{nodeSlice("a-1", 1)}, ResourceClaims: claims, Pending: pending}
	}
	networked := func(edit func(*resourcev1.ResourceSliceSpec)) snapshot {
		slice := &resourcev1.ResourceSlice{Spec: *sliceSpec("fabric", 2)}
		edit(&slice.Spec)
		return snapshot{Groups: groups{group("a", "cpu=4", ""), group("b", "cpu=4", "")}, ResourceSlices: deviceSlices{slice}, Pending: replicas(3, "job", "cpu=4", ownDevices(1))}
	}
	ranking := func(p *corev1.Pod) snapshot {
		return snapshot{Groups: groups{two[0], group("b", "cpu=8", "")}, Pending: pods{p}}
	}
	job, held := pod("job", "cpu=1", ownDevices(1)), deviceClaims{allocatedOn("a-1", deviceClaim("x", 1))}
	classless, needless := deviceClaim("x", 1), pod("job", "", ownDevices(1))
	classless.Spec.Devices.Requests[0].Exactly.DeviceClassName, needless.Status.ResourceClaimStatuses[0].ResourceClaimName = "fpga", nil
	endless := sharing(1, "", deviceClaim("x", 16))
	endless.Groups = groups{group("a", "", "", publishes(32))}
	endless.ResourceClaims[0].Spec.Devices.Requests = append(endless.ResourceClaims[0].Spec.Devices.Requests, deviceClaim("", 1, "false").Spec.Devices.Requests...)
	both := sharing(1, "", deviceClaim("x", 2))
	both.ResourceClaims = append(both.ResourceClaims, deviceClaim("y", 1))
	uses("y")(both.Pending[0])
	divided := snapshot{Groups: groups{group("a", "", "", publishes(1))}, Pending: replicas(3, "job", "", ownDevices(1))}
	device := &divided.Groups[0].Slices[0].Devices[0]
	device.AllowMultipleAllocations = new(true)
	device.Capacity = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{
		"memory": {Value: resource.MustParse("8Gi"), RequestPolicy: &resourcev1.CapacityRequestPolicy{Default: new(resource.MustParse("4Gi"))}},
	}
	const lacks = "a node lacks the devices that the pod's resource claims ask for"
	checkGrowth(t, withDevices, map[string]growthCase{
		"each node has its own pool":   {snapshot: snapshot{Groups: two, Pending: replicas(5, "job", "", ownDevices(1))}, add: adds{"a": 3}},
		"and each group":               {snapshot: snapshot{Groups: groups{group("a", "", "", publishes(1), room(1), ranked(1)), group("b", "", "", publishes(2))}, Pending: replicas(3, "job", "", ownDevices(1))}, add: adds{"a": 1, "b": 1}},
		"a device that two can share":  {snapshot: divided, add: adds{"a": 2}},
		"two claims of one pod":        {snapshot: both, why: lacks},
		"too many devices":             {snapshot: sharing(1, "", deviceClaim("x", 3)), why: lacks},
		"a selector that matches":      {snapshot: sharing(1, "", deviceClaim("x", 1, `device.attributes["`+driver+`"].index == 1`)), add: adds{"a": 1}},
		"one that doesn't":             {snapshot: sharing(1, "", deviceClaim("x", 1, `device.attributes["`+driver+`"].index == 2`)), why: lacks},
		"one that doesn't compile":     {snapshot: sharing(1, "", deviceClaim("x", 1, "device.(")), why: "CEL compile error"},
		"one that fails":               {snapshot: sharing(1, "", deviceClaim("x", 1, `device.attributes["`+driver+`"].size == 2`)), why: "no such key: size"},
		"a search without end":         {snapshot: endless, why: "too many combinations"},
		"a missing claim":              {snapshot: sharing(1, "", deviceClaim("y", 1)), why: "its resource claim x doesn't exist"},
		"a missing class":              {snapshot: sharing(1, "", classless), why: "its resource claim x asks for device class fpga, which doesn't exist"},
		"a claim that isn't needed":    {snapshot: ranking(needless), add: adds{"b": 1}},
		"a shared claim":               {snapshot: sharing(4, "cpu=1", deviceClaim("x", 2)), add: adds{"a": 1}},
		"ties its pods to one node":    {snapshot: sharing(5, "cpu=1", deviceClaim("x", 2)), add: adds{"a": 1}, why: "a node can't reach the devices that are allocated to resource claim x"},
		"a free device":                {snapshot: beside(node("a-1", "cpu=4", ""), nil, job)},
		"an allocated device":          {snapshot: beside(node("a-1", "cpu=4", ""), held, job), add: adds{"a": 1}},
		"an allocated claim":           {snapshot: beside(node("a-1", "cpu=4", ""), held, pod("job", "cpu=1", uses("x")))},
		"on a full node":               {snapshot: beside(node("a-1", "", ""), held, pod("job", "cpu=1", uses("x"))), why: "can't reach"},
		"a bound pod's open claim":     {snapshot: beside(node("a-1", "cpu=4", "", pod("old", "", ownDevices(1))), nil, job), add: adds{"a": 1}},
		"a nominated pod's":            {snapshot: beside(node("a-1", "cpu=4", ""), nil, job, pod("old", "", ownDevices(1), nominated("a-1"))), add: adds{"a": 1}},
		"a starting node":              {snapshot: beside(starting(node("a-1", "", "")), nil, replicas(2, "job", "", ownDevices(1))...)},
		"counts its devices once":      {snapshot: beside(starting(node("a-1", "", "")), nil, replicas(3, "job", "", ownDevices(1))...), add: adds{"a": 1}},
		"a slice for all nodes":        {snapshot: networked(func(s *resourcev1.ResourceSliceSpec) { s.AllNodes = new(true) }), add: adds{"a": 2}, why: lacks},
		"idle devices come last":       {snapshot: ranking(pod("web", "cpu=4")), add: adds{"b": 1}},
		"a pod with claims needs GPUs": {snapshot: snapshot{Groups: groups{group("a", "cpu=1 gpu=1", "", publishes(1)), group("b", "cpu=64", "", publishes(1))}, Pending: pods{job}}, add: adds{"a": 1}},
		"a slice with a node selector": {
			snapshot: networked(func(s *resourcev1.ResourceSliceSpec) {
				s.NodeSelector = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{nodeTerm("group", corev1.NodeSelectorOpIn, "b")}}
			}),
			add: adds{"b": 2}, why: lacks,
		},
	})
}

func TestScaleInWithResourceClaims(t *testing.T) {
	// Each node has as many devices as its name ends with.
	of := func(claims deviceClaims, ns ...packing.Node) snapshot {
		s := snapshot{Nodes: ns, ResourceClaims: claims}
		for _, n := range ns {
			_, count, _ := strings.Cut(n.Object.Name, "-")
			s.ResourceSlices = append(s.ResourceSlices, nodeSlice(n.Object.Name, int(count[0]-'0')))
		}
		return withDevices(s)
	}
	on := func(name string, bound ...*corev1.Pod) packing.Node { return node(name, "cpu=4", "", bound...) }
	job := func(name string, devices int) *corev1.Pod { return pod(name, "", ownDevices(devices)) }
	x := func() deviceClaims { return deviceClaims{allocatedOn("a-1", deviceClaim("x", 1))} }
	reserved := x()
	reserved[0].Status.ReservedFor = []resourcev1.ResourceClaimConsumerReference{{Resource: "podgroups", Name: "batch"}}
	fabric := of(nil, on("a-0", job("job", 1)), on("b-0"))
	fabric.ResourceSlices = deviceSlices{{Spec: *sliceSpec("fabric", 1)}}
	fabric.ResourceSlices[0].Spec.AllNodes = new(true)
	checkRemoval(t, map[string]removalCase{
		"a claim is allocated again":   {snapshot: of(x(), on("a-1", pod("job", "", uses("x"))), on("b-1")), try: "a-1", remove: "a-1"},
		"not on a device in use":       {snapshot: of(x(), on("a-1", pod("old", "", uses("x"))), on("b-1", job("job", 1))), try: "b-1 a-1", why: "fits on no other node"},
		"a networked device is freed":  {snapshot: fabric, try: "a-0", remove: "a-0"},
		"a staying pod keeps a claim":  {snapshot: of(x(), on("a-1", pod("job", "", uses("x")), pod("agent", "", uses("x"), mirror)), on("b-1")), try: "a-1", why: "fits on no other node"},
		"and so does another consumer": {snapshot: of(reserved, on("a-1", pod("job", "", uses("x"))), on("b-1")), try: "a-1", why: "fits on no other node"},
		"pods move with their claim":   {snapshot: of(x(), on("a-1", replicas(2, "job", "cpu=2", uses("x"))...), on("b-1"), on("c-1")), try: "a-1", remove: "a-1"},
		"unless one could strand the other": {
			snapshot: of(x(), on("a-1", replicas(2, "job", "cpu=2", uses("x"))...), on("b-1"), starting(on("d-1")), node("c-1", "cpu=2", "")), try: "a-1", why: mightNot,
		},
		"a failed try gives devices back": {
			snapshot: of(nil, on("a-2", job("big", 1), pod("stuck", "", selects("disk=ssd"))), on("b-1", job("job", 1)), on("c-1")), try: "a-2 b-1 c-1", remove: "b-1 c-1", why: "default/stuck",
		},
		"like claims into just enough":     {snapshot: of(nil, on("a-3", job("x", 1), job("y", 1), job("z", 1)), on("b-1"), on("c-2")), try: "a-3", remove: "a-3"},
		"a small claim could split a pair": {snapshot: of(nil, on("a-3", job("x", 1), job("y", 2)), on("b-2"), on("c-1")), try: "a-3", why: "default/y " + mightNot},
		"but not two pairs":                {snapshot: of(nil, on("a-3", job("x", 1), job("y", 2)), on("b-2"), on("c-2")), try: "a-3", remove: "a-3"},
	})
}
