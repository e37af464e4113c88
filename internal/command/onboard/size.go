package onboard

import (
	"cmp"
	"fmt"
	"math/bits"
	"regexp"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const labelNebiusPreset = "nebius.com/resource-preset"

// size is a kind of machine, under the names that a catalog gives it.
type size struct {
	platform, preset       string
	vcpus, gibibytes, gpus int32
	// architecture is empty for amd64, as in a preset.
	architecture string
}

// sizeOf names a Node's size. Drover labels its Nodes with the platform as their instance type, so taking that label for
// the platform keeps the selectors of pods working.
func sizeOf(node *corev1.Node) size {
	capacity := node.Status.Capacity
	s := size{
		vcpus:     max(1, int32(capacity.Cpu().Value())),
		gibibytes: nominalGibibytes(capacity.Memory().Value()),
		gpus:      int32(capacity.Name(group.GPUResource, "").Value()),
	}
	platform := s.genericPlatform()
	// Machines of two architectures can't stand in for each other.
	if arch := cmp.Or(node.Labels[corev1.LabelArchStable], catalog.DefaultArchitecture); arch != catalog.DefaultArchitecture {
		s.architecture = arch
		platform += "-" + arch
	}
	s.platform = cmp.Or(node.Labels[corev1.LabelInstanceTypeStable], platform)
	s.preset = cmp.Or(node.Labels[labelNebiusPreset], s.genericPreset())
	return s
}

// nominalGibibytes undoes the few percent that the kernel and the firmware keep. It rounds up to five binary digits,
// so 15.6 GiB become 16, 196.8 become 200, and 503 become 512.
func nominalGibibytes(bytes int64) int32 {
	whole := max(1, (bytes+1<<30-1)>>30)
	step := int64(1) << max(0, bits.Len64(uint64(whole))-5)
	return int32((whole + step - 1) / step * step)
}

func (s size) genericPlatform() string {
	if s.gpus > 0 {
		return "gpu"
	}
	return "cpu"
}

func (s size) genericPreset() string { return catalog.PresetName(s.gpus, s.vcpus, s.gibibytes) }

func (s size) String() string { return s.platform + "/" + s.preset }

func (s size) asPreset() *v1.Preset {
	return &v1.Preset{Name: s.preset, Vcpus: s.vcpus, MemoryGibibytes: s.gibibytes, Gpus: s.gpus, Architecture: s.architecture}
}

func (s size) arch() string { return cmp.Or(s.architecture, catalog.DefaultArchitecture) }

var sizePattern = regexp.MustCompile(`^(?:([^/]+)/)?(?:([1-9]\d{0,2})gpu-)?([1-9]\d{0,3})vcpu-([1-9]\d{0,4})gb$`)

// parseSize reads a value of --size.
func parseSize(text string) (size, error) {
	match := sizePattern.FindStringSubmatch(text)
	if match == nil {
		return size{}, fmt.Errorf("--size %q is no size; write it like 4vcpu-16gb, cpu-d3/4vcpu-16gb or gpu-h100-sxm/8gpu-128vcpu-1600gb", text)
	}
	number := func(digits string) int32 {
		n, _ := strconv.ParseInt(digits, 10, 32)
		return int32(n)
	}
	s := size{gpus: number(match[2]), vcpus: number(match[3]), gibibytes: number(match[4])}
	s.platform, s.preset = cmp.Or(match[1], s.genericPlatform()), s.genericPreset()
	return s, nil
}
