package cost

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Resources are millicores, bytes of memory and GPUs. It is an array, because a report has two for each group.
type Resources [3]int64

const gpus = 2

var cpuAndMemory = pods.ResourceNames{pods.CPU: corev1.ResourceCPU, pods.Memory: corev1.ResourceMemory}

// ResourcesOf reads a pod's requests, or what a Node has allocatable.
func ResourcesOf(list corev1.ResourceList) (r Resources) {
	cpuAndMemory.Read(r[:], list)
	r[gpus] = pods.CountGPUs(list)
	return r
}

// ResourcesIn is ResourcesOf for the amounts of a model. They may be shorter than the names.
func ResourcesIn(amounts pods.Amounts, names pods.ResourceNames) (r Resources) {
	for i, amount := range amounts {
		if i == pods.CPU || i == pods.Memory {
			r[i] = amount
		} else if pods.IsGPU(names[i]) {
			r[gpus] += amount
		}
	}
	return r
}

// Add adds other, with 1, or subtracts it, with -1.
func (r *Resources) Add(other Resources, delta int) { pods.Amounts(r[:]).Add(other[:], delta) }

// Usage is what the pods on some Nodes request, and what those Nodes have allocatable.
type Usage struct {
	Requested   Resources `json:"requested"`
	Allocatable Resources `json:"allocatable"`
}

// Report has the usage of a cluster's groups by their ids. It lacks those that have no Node.
type Report map[string]Usage

// Share returns nil if nothing is allocatable. Its headline follows the rule by which the autoscaler judges a node: GPUs are
// what such machines are paid for, and otherwise the resource that runs out first counts.
func (u Usage) Share() *v1.RequestedShare {
	of := func(i int) *v1.ResourceShare {
		if u.Allocatable[i] <= 0 {
			return nil
		}
		percent := math.Round(1e4*float64(u.Requested[i])/float64(u.Allocatable[i])) / 100
		return &v1.ResourceShare{Requested: u.Requested[i], Allocatable: u.Allocatable[i], Percent: percent}
	}
	share := &v1.RequestedShare{CpuMillicores: of(pods.CPU), MemoryBytes: of(pods.Memory), Gpus: of(gpus)}
	switch {
	case share.GetGpus() != nil:
		share.Percent = share.GetGpus().GetPercent()
	case share.GetCpuMillicores() != nil || share.GetMemoryBytes() != nil:
		share.Percent = max(share.GetCpuMillicores().GetPercent(), share.GetMemoryBytes().GetPercent())
	default:
		return nil
	}
	return share
}
