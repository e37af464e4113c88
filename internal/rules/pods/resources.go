package pods

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Amounts has a number for each of some ResourceNames: thousandths for CPU, and whole units for the rest.
type Amounts []int64

// The places of the BaseResources in Amounts.
const (
	CPU = iota
	Memory
	PodCount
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

// FitsEmptyNode reports whether a node without pods would have enough for the requests.
func FitsEmptyNode(node *corev1.Node, requests corev1.ResourceList) bool {
	for name, q := range requests {
		if amountOf(name, q) > amountOf(name, node.Status.Allocatable[name]) {
			return false
		}
	}
	return true
}

// Add adds other, with 1, or subtracts it, with -1. It may be the shorter of the two.
func (a Amounts) Add(other Amounts, delta int) {
	for i, amount := range other {
		a[i] += int64(delta) * amount
	}
}

// Load sums the used shares of CPU, memory and pods, where a is what is free. Schedulers prefer the node with the least.
func (a Amounts) Load(allocatable Amounts) (load float64) {
	for i := range PodCount + 1 {
		load += float64(allocatable[i]-a[i]) / float64(max(allocatable[i], 1))
	}
	return load
}

// Covers reports whether there is enough for the requests. An overcommitted resource stops only pods that request it.
func (a Amounts) Covers(requests Amounts) bool {
	for i, want := range requests {
		if want > 0 && want > a[i] {
			return false
		}
	}
	return true
}

// Requests is what the scheduler reserves for a pod. The result may be the pod's own map.
func Requests(pod *corev1.Pod) corev1.ResourceList {
	reports := func(s corev1.ContainerStatus) bool { return s.Resources != nil || s.AllocatedResources != nil }
	resizable := slices.ContainsFunc(pod.Status.ContainerStatuses, reports) || slices.ContainsFunc(pod.Status.InitContainerStatuses, reports)
	spec := &pod.Spec
	if !resizable && len(spec.Containers) == 1 && len(spec.InitContainers) == 0 && spec.Resources == nil && len(spec.Overhead) == 0 {
		return spec.Containers[0].Resources.Requests
	}
	return resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: resizable})
}

// WithDefaultRequests fills in the requests that the API server derives from limits, which it does for pods and not for
// templates.
func WithDefaultRequests(spec corev1.PodSpec) corev1.PodSpec {
	setDefaults := func(r *corev1.ResourceRequirements, except corev1.ResourceList) {
		requests := maps.Clone(r.Limits)
		maps.DeleteFunc(requests, func(name corev1.ResourceName, _ resource.Quantity) bool {
			_, excepted := except[name]
			return excepted && (name == corev1.ResourceCPU || name == corev1.ResourceMemory)
		})
		if len(requests) > 0 {
			maps.Copy(requests, r.Requests)
			r.Requests = requests
		}
	}
	spec.InitContainers, spec.Containers = slices.Clone(spec.InitContainers), slices.Clone(spec.Containers)
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			setDefaults(&containers[i].Resources, nil)
		}
	}
	if spec.Resources != nil {
		// The pod's limit of CPU or memory stands in only where no container requests that resource.
		spec.Resources = new(*spec.Resources)
		setDefaults(spec.Resources, resourcehelper.AggregateContainerRequests(&corev1.Pod{Spec: spec}, resourcehelper.PodResourcesOptions{}))
	}
	return spec
}

// IsGPU knows the names under which the makers' device plugins advertise GPUs and slices of them.
func IsGPU(name corev1.ResourceName) bool {
	s := string(name)
	return strings.HasSuffix(s, "/gpu") || strings.HasSuffix(s, "/gpu.shared") ||
		strings.HasPrefix(s, "nvidia.com/mig-") || s == "gpu.intel.com/i915" || s == "gpu.intel.com/xe"
}

// CountGPUs sums the GPUs of all makers.
func CountGPUs(list corev1.ResourceList) (total int64) {
	for name, q := range list {
		if IsGPU(name) {
			total += amountOf(name, q)
		}
	}
	return total
}

// ResourceNames gives each resource its place in Amounts.
type ResourceNames []corev1.ResourceName

// BaseResources returns the resources that every model starts with. Others follow as pods request them.
func BaseResources() ResourceNames {
	return ResourceNames{CPU: corev1.ResourceCPU, Memory: corev1.ResourceMemory, PodCount: corev1.ResourcePods}
}

// learn appends a pod's requests to into[:0], and numbers those that are new.
func (r *ResourceNames) learn(into Amounts, requests corev1.ResourceList) Amounts {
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
	into[PodCount] = 1
	return into
}

// Read appends the list's quantities to into[:0].
func (r ResourceNames) Read(into Amounts, list corev1.ResourceList) Amounts {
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
