package packing

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// amounts has a number for each of a model's resources: thousandths for CPU, and whole units for the rest.
type amounts []int64

// The resources that every model has. Others follow as pods ask for them.
const (
	cpu = iota
	memory
	podSlots
)

// greatestAmount is more than any node has, and small enough that a node's sum can't overflow.
const greatestAmount = 1 << 52

func amountOf(name corev1.ResourceName, q resource.Quantity) int64 {
	scale, limit := resource.Scale(0), int64(greatestAmount)
	if name == corev1.ResourceCPU {
		scale, limit = resource.Milli, limit/1000
	}
	if q.CmpInt64(limit) > 0 {
		return greatestAmount
	}
	return max(q.ScaledValue(scale), 0)
}

func formatAmount(name corev1.ResourceName, n int64) string {
	switch {
	case name == corev1.ResourceCPU:
		return resource.NewMilliQuantity(n, resource.DecimalSI).String()
	case name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
		// The shorter spelling is the one that somebody typed.
		binary, decimal := resource.NewQuantity(n, resource.BinarySI).String(), resource.NewQuantity(n, resource.DecimalSI).String()
		if len(decimal) < len(binary) {
			return decimal
		}
		return binary
	}
	return fmt.Sprint(n)
}

// covers reports whether there is enough for the requests. A resource that is overdrawn stops only those who ask for it.
func (a amounts) covers(requests amounts) bool {
	for i, want := range requests {
		if want > 0 && want > a[i] {
			return false
		}
	}
	return true
}

// effectiveRequests is what the scheduler reserves for a pod. The result may be the pod's own map.
func effectiveRequests(pod *corev1.Pod) corev1.ResourceList {
	reports := func(s corev1.ContainerStatus) bool { return s.Resources != nil || s.AllocatedResources != nil }
	resizable := slices.ContainsFunc(pod.Status.ContainerStatuses, reports) || slices.ContainsFunc(pod.Status.InitContainerStatuses, reports)
	spec := &pod.Spec
	if !resizable && len(spec.Containers) == 1 && len(spec.InitContainers) == 0 && spec.Resources == nil && len(spec.Overhead) == 0 {
		return spec.Containers[0].Resources.Requests
	}
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: resizable})
}

// isGPU knows the names under which the makers' device plugins advertise GPUs and slices of them.
func isGPU(name corev1.ResourceName) bool {
	s := string(name)
	return strings.HasSuffix(s, "/gpu") || strings.HasSuffix(s, "/gpu.shared") ||
		strings.HasPrefix(s, "nvidia.com/mig-") || s == "gpu.intel.com/i915" || s == "gpu.intel.com/xe"
}

func gpusIn(list corev1.ResourceList) (total int64) {
	for name, q := range list {
		if isGPU(name) {
			total += amountOf(name, q)
		}
	}
	return total
}

// resources numbers the resources that the pods to be placed ask for. No other can keep them off a node.
type resources []corev1.ResourceName

// learn appends a pod's requests to into[:0], and numbers those that are new.
func (r *resources) learn(into amounts, requests corev1.ResourceList) amounts {
	into = append(into[:0], 0, 0, 0)
	for name, q := range requests {
		n := amountOf(name, q)
		if n == 0 {
			continue
		}
		i := slices.Index(*r, name)
		if i < 0 {
			i, *r = len(*r), append(*r, name)
		}
		for len(into) <= i {
			into = append(into, 0)
		}
		into[i] = n
	}
	into[podSlots] = 1
	return into
}

// read appends the list's amounts to into[:0].
func (r resources) read(into amounts, list corev1.ResourceList) amounts {
	into = into[:0]
	for _, name := range r {
		var n int64
		if q, ok := list[name]; ok {
			n = amountOf(name, q)
		}
		into = append(into, n)
	}
	return into
}

// shortage says which request an empty node of the group can't meet, or returns "".
func (r resources) shortage(requests, free, allocatable amounts) string {
	short := -1
	for i, want := range requests {
		if want > 0 && want > free[i] && (short < 0 || r[i] < r[short]) {
			short = i
		}
	}
	if short < 0 {
		return ""
	}
	name, after := r[short], ""
	if free[short] < allocatable[short] {
		after = " after DaemonSets"
	}
	if short == podSlots {
		return "a node has no room for a pod" + after
	}
	offer := "no"
	if free[short] > 0 {
		offer = formatAmount(name, free[short])
	}
	return fmt.Sprintf("a node offers %s %s%s, and the pod asks for %s", offer, name, after, formatAmount(name, requests[short]))
}
