package plan

import (
	"slices"
	"time"
)

// Workloads is what Kubernetes says of one group's Nodes and their pods.
type Workloads struct {
	// Hosts are by the name of their node.
	Hosts map[string]Host
	// Pods are those that a drain has to move, and those of their budgets that have no node yet.
	Pods []*Pod
}

// Resources are amounts by CPU, Memory, Pods and GPUs.
type Resources [4]int64

// CPU is in thousandths, and Memory in bytes.
const (
	CPU = iota
	Memory
	Pods
	GPUs
)

// Cover reports whether there is enough for the requests.
func (r Resources) Cover(requests Resources) bool {
	for i, amount := range requests {
		if amount > 0 && amount > r[i] {
			return false
		}
	}
	return true
}

// Host is a Node.
type Host struct {
	Allocatable Resources
	// Resident is what the pods that never move request.
	Resident Resources
	// Cordoned is set for another's cordon than Drover's.
	Cordoned bool
}

// Budget is a PodDisruptionBudget.
type Budget struct {
	// Name is namespace/name.
	Name string
	// Expected, Healthy and Needed count pods.
	Expected, Healthy, Needed int
	// Allowed is how many evictions it allows now.
	Allowed int
	// Broken is set if Kubernetes can't count the pods that it should have, and Stale if it has yet to.
	Broken, Stale bool
}

func (b *Budget) neverAllows() bool { return b.Broken || !b.Stale && b.Expected <= b.Needed }

// Succession says when a pod that goes gets a successor.
type Succession int

// A StatefulSet waits for its pod's end, other controllers don't, and a pod without one has no successor.
const (
	AtOnce Succession = iota
	OnceGone
	Never
)

// Pod is a pod that has not finished, and is no part of its node.
type Pod struct {
	// Name is namespace/name. Node is empty for one that waits for a node.
	Name, Node string
	Budgets    []*Budget
	Requests   Resources
	Grace      time.Duration
	Succession Succession

	DoNotDisrupt, Critical bool
	// Roams is set if a node outside the group would take it, and Grows if the autoscaler may add one for it.
	Roams, Grows bool

	// ReadyAt is zero unless it is ready, and DeletedAt unless it is terminating.
	CreatedAt, BoundAt, ReadyAt, DeletedAt time.Time
	// Starting is set in phase Pending, in which no budget protects a pod.
	Starting bool
	// Dispensable is set for one that is not ready, and that its budget lets go for that reason.
	Dispensable bool
}

// startTime returns how long the pod took to be ready, if it is.
func (p *Pod) startTime() (time.Duration, bool) {
	return p.ReadyAt.Sub(p.BoundAt), !p.ReadyAt.IsZero() && !p.BoundAt.IsZero() && p.ReadyAt.Sub(p.BoundAt) < longestStart
}

// longestStart tells a pod's start from its recovery, since Kubernetes keeps only the last time that it turned ready.
const longestStart = time.Hour

func (w *Workloads) startTimes() (samples []time.Duration) {
	for _, p := range w.Pods {
		if took, known := p.startTime(); known && len(p.Budgets) > 0 {
			samples = append(samples, took)
		}
	}
	return samples
}

// bornDuring reports whether one of the pods may be the successor of one that a drain evicted.
func (w *Workloads) bornDuring(start, end time.Time) bool {
	// Kubernetes keeps whole seconds.
	from := start.Truncate(time.Second)
	return end.After(start) && slices.ContainsFunc(w.Pods, func(p *Pod) bool { return !p.CreatedAt.Before(from) && !p.CreatedAt.After(end) })
}
