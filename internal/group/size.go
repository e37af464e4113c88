package group

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Size is what autoscaling.limits counts.
type Size struct{ VCPUs, MemoryGiB, GPUs int64 }

// noLimit leaves room to add to it.
const noLimit = math.MaxInt64 / 4

// SizeOfPreset returns the size of one machine.
func SizeOfPreset(preset *v1.Preset) Size {
	return Size{int64(preset.GetVcpus()), int64(preset.GetMemoryGibibytes()), int64(preset.GetGpus())}
}

// LimitsOf returns a spec's autoscaling.limits. Where it sets none, the size is beyond any group's.
func LimitsOf(spec *v1.NodeGroupSpec) Size {
	limits := spec.GetAutoscaling().GetLimits()
	if limits == nil {
		limits = &v1.ResourceLimits{}
	}
	or := func(limit *int64) int64 {
		if limit == nil {
			return noLimit
		}
		return min(*limit, noLimit)
	}
	return Size{or(limits.Vcpus), or(limits.MemoryGibibytes), or(limits.Gpus)}
}

// Plus adds so many of another size, which may be a negative number.
func (s Size) Plus(other Size, count int) Size {
	n := int64(count)
	return Size{s.VCPUs + n*other.VCPUs, s.MemoryGiB + n*other.MemoryGiB, s.GPUs + n*other.GPUs}
}

// Within reports whether no part of the size is above the other's.
func (s Size) Within(limits Size) bool {
	return s.VCPUs <= limits.VCPUs && s.MemoryGiB <= limits.MemoryGiB && s.GPUs <= limits.GPUs
}

// Excess names the first field of autoscaling.limits that the size is above, or returns "".
func (s Size) Excess(limits Size) string {
	switch {
	case s.VCPUs > limits.VCPUs:
		return "vcpus"
	case s.MemoryGiB > limits.MemoryGiB:
		return "memory_gibibytes"
	case s.GPUs > limits.GPUs:
		return "gpus"
	default:
		return ""
	}
}

// Weight compares machines that have no prices. Its unit is a vCPU, and the other weights are roughly those of the clouds' price lists.
func (s Size) Weight() float64 { return float64(s.VCPUs) + float64(s.MemoryGiB)/8 + 50*float64(s.GPUs) }

func (s Size) String() string {
	parts := []string{Plural(s.VCPUs, "vCPU"), fmt.Sprintf("%d GiB", s.MemoryGiB)}
	if s.GPUs != 0 {
		parts = append(parts, Plural(s.GPUs, "GPU"))
	}
	return List(parts, "and")
}

// SizeOfOffering returns the size of one of its machines.
func (g *Group) SizeOfOffering(o Offering) Size { return SizeOfPreset(g.PresetOf(o)) }

// SizeOfNodes sums the sizes of the nodes that match, under the same rule as Count.
func (g *Group) SizeOfNodes(match func(*Node) bool) (sum Size) {
	for o, count := range g.CountByOffering(match) {
		sum = sum.Plus(g.SizeOfOffering(o), count)
	}
	return sum
}

// SmallestPreset returns that of the revision's smallest type.
func SmallestPreset(r *v1.Revision) *v1.Preset {
	return slices.MinFunc(TypesOf(r), func(a, b *v1.MachineType) int {
		return cmp.Compare(SizeOfPreset(a.GetPreset()).Weight(), SizeOfPreset(b.GetPreset()).Weight())
	}).GetPreset()
}
