package kubelet

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

var (
	reservations = []string{"kubeReserved", "systemReserved"}
	cpuList      = regexp.MustCompile(`^(\d{1,4}(-\d{1,4})?(,\d{1,4}(-\d{1,4})?)*)?$`)
	reservable   = []string{"cpu", "memory", "ephemeral-storage", "pid"}
	// evictionSignals maps each signal to the resource whose allocatable amount its hard threshold lowers, if any.
	evictionSignals = map[string]corev1.ResourceName{
		"memory.available": corev1.ResourceMemory, "nodefs.available": corev1.ResourceEphemeralStorage,
		"nodefs.inodesFree": "", "imagefs.available": "", "imagefs.inodesFree": "",
		"containerfs.available": "", "containerfs.inodesFree": "", "pid.available": "", "allocatableMemory.available": "",
	}
)

// unknownAmount is assumed where only a real node knows the amount. Too high a guess costs one node, which then reports
// it.
const unknownAmount = 1 << 40

// Capacity returns a preset's CPUs and memory.
func Capacity(preset *v1.Preset) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewQuantity(int64(preset.GetVcpus()), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(preset.GetMemoryGibibytes())<<30, resource.BinarySI),
	}
}

// NominalAllocatable returns a revision's capacity minus the template's reservations. A real node offers a little less.
func NominalAllocatable(revision *v1.Revision) corev1.ResourceList {
	preset, template := revision.GetPreset(), revision.GetResolved()
	count := func(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }
	size := corev1.ResourceList{}
	for _, name := range template.GetReadyResources() {
		size[corev1.ResourceName(name)] = count(unknownAmount)
		if strings.HasSuffix(name, "/gpu") {
			size[corev1.ResourceName(name)] = count(int64(preset.GetGpus()))
		}
	}
	if preset.GetGpus() > 0 {
		size[group.GPUResource] = count(int64(preset.GetGpus()))
	}
	maps.Copy(size, Capacity(preset))
	size[corev1.ResourcePods] = count(cmp.Or(template.GetMaxPods(), group.DefaultMaxPods))
	size[corev1.ResourceEphemeralStorage] = count(cmp.Or(template.GetBootDisk().GetSizeBytes(), unknownAmount))
	return Allocatable(size, template.GetKubelet().AsMap())
}

// Allocatable returns what a kubelet with these normalized fields leaves of a machine for pods.
func Allocatable(capacity corev1.ResourceList, fields map[string]any) corev1.ResourceList {
	left := capacity.DeepCopy()
	take := func(name corev1.ResourceName, amount resource.Quantity) {
		if rest, has := left[name]; has {
			if rest.Sub(amount); rest.Sign() < 0 {
				rest.Set(0)
			}
			left[name] = rest
		}
	}
	// reservedSystemCPUs overrides the CPU of kubeReserved and systemReserved.
	cpus, _ := parseCPUs(textOf(fields["reservedSystemCPUs"]))
	take(corev1.ResourceCPU, *resource.NewQuantity(int64(cpus.Size()), resource.DecimalSI))
	for _, field := range reservations {
		for name, value := range objectOf(fields[field]) {
			if amount, ok := parseAmount(textOf(value), resource.Quantity{}); ok && (name != "cpu" || cpus.IsEmpty()) {
				take(corev1.ResourceName(name), amount)
			}
		}
	}
	for signal, value := range objectOf(fields["evictionHard"]) {
		// To the kubelet, 100% turns a threshold off.
		if amount, ok := parseAmount(textOf(value), capacity[evictionSignals[signal]]); ok && value != "100%" {
			take(evictionSignals[signal], amount)
		}
	}
	if perCore, _ := fields["podsPerCore"].(float64); perCore > 0 {
		left[corev1.ResourcePods] = *resource.NewQuantity(min(left.Pods().Value(), int64(perCore)*capacity.Cpu().Value()), resource.DecimalSI)
	}
	return left
}

// parseAmount reads a quantity, or a percent of the whole.
func parseAmount(text string, whole resource.Quantity) (resource.Quantity, bool) {
	if digits, isPercent := strings.CutSuffix(text, "%"); isPercent {
		percent, err := strconv.ParseFloat(digits, 64)
		return *resource.NewQuantity(int64(whole.AsApproximateFloat64()*percent/100), resource.BinarySI), err == nil && percent >= 0 && percent <= 100
	}
	// A long exponent would take minutes to compute with.
	if len(text) > 24 || strings.ContainsAny(text, "eE") {
		return resource.Quantity{}, false
	}
	amount, err := resource.ParseQuantity(text)
	return amount, err == nil && amount.Sign() >= 0
}

// parseCPUs bounds the list first, because the parser visits every CPU of a range.
func parseCPUs(text string) (cpuset.CPUSet, bool) {
	if len(text) > 1000 || !cpuList.MatchString(text) {
		return cpuset.New(), false
	}
	cpus, err := cpuset.Parse(text)
	return cpus, err == nil
}

// checkAmounts refuses the reservations and thresholds on which a kubelet would fail to start.
func checkAmounts(fields map[string]any, report ReportFunc) {
	check := func(field string, names []string, percents bool, example string) {
		amounts := objectOf(fields[field])
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			path, text := "."+field+"."+name, textOf(amounts[name])
			if !slices.Contains(names, name) {
				report(path, "the kubelet does not know it; use one of %s", strings.Join(names, ", "))
			} else if _, ok := parseAmount(text, resource.Quantity{}); !ok || !percents && strings.HasSuffix(text, "%") {
				report(path, "%.40q is no amount; use one such as %s", text, example)
			}
		}
	}
	for _, field := range reservations {
		check(field, reservable, false, "500m or 1Gi")
	}
	for _, field := range []string{"evictionHard", "evictionSoft"} {
		check(field, slices.Sorted(maps.Keys(evictionSignals)), true, "500Mi or 10%")
	}
	if size := textOf(fields["containerLogMaxSize"]); size != "" {
		if _, ok := parseAmount(size, resource.Quantity{}); !ok || strings.HasSuffix(size, "%") {
			report(".containerLogMaxSize", "%.40q is no amount; use one such as 10Mi", size)
		}
	}
	cpus := textOf(fields["reservedSystemCPUs"])
	if _, ok := parseCPUs(cpus); !ok {
		report(".reservedSystemCPUs", "%.40q is no list of CPUs; use one such as 0-1,4", cpus)
	}
}

func objectOf(value any) map[string]any {
	object, _ := value.(map[string]any)
	return object
}

func textOf(value any) string {
	text, _ := value.(string)
	return text
}
