package plan

import (
	"cmp"
	"container/heap"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/kubelet"
)

// host is a node as its pods see it.
type host struct {
	Host

	name string
	used Resources
	load float64
	pods []*pod
	// shunned is set while it has the taint that steers pods away.
	shunned bool
	// rank is its place among the open hosts, or -1.
	rank int
	// draining is set from the drain's first eviction until it ends or is called off.
	draining bool
}

func (h *host) fits(p *pod) bool {
	free := h.Allocatable
	for i, amount := range h.used {
		free[i] -= amount
	}
	return free.Cover(p.Requests)
}

func (h *host) compare(other *host) int {
	if h.shunned != other.shunned {
		if h.shunned {
			return 1
		}
		return -1
	}
	return cmp.Or(cmp.Compare(h.load, other.load), cmp.Compare(h.name, other.name))
}

// openHosts are those that take pods, as a heap in the order in which Kubernetes prefers them.
type openHosts []*host

func (o openHosts) Len() int           { return len(o) }
func (o openHosts) Less(i, j int) bool { return o[i].compare(o[j]) < 0 }

func (o openHosts) Swap(i, j int) {
	o[i], o[j] = o[j], o[i]
	o[i].rank, o[j].rank = i, j
}

func (o *openHosts) Push(x any) {
	x.(*host).rank = len(*o)
	*o = append(*o, x.(*host))
}

func (o *openHosts) Pop() any {
	last := (*o)[len(*o)-1]
	*o, last.rank = (*o)[:len(*o)-1], -1
	return last
}

// charge adds a pod's requests to a host, or with a sign of -1 takes them off.
func (c *cluster) charge(h *host, requests Resources, sign int64) {
	h.load = 0
	for i, amount := range requests {
		h.used[i] += sign * amount
		if i != GPUs {
			h.load += float64(h.used[i]) / float64(max(1, h.Allocatable[i]))
		}
	}
	if h.rank >= 0 {
		heap.Fix(&c.open, h.rank)
	}
}

// hostOf models a Node that doesn't exist yet on one of the same size, or else on its preset.
func (c *cluster) hostOf(n *group.Node) *host {
	if h := c.hosts[n.Name]; h != nil {
		return h
	}
	revision := c.g.Revision(n.Revision)
	preset := revision.GetPreset()
	size := Resources{
		CPU: int64(preset.GetVcpus()) * 1000, Memory: int64(preset.GetMemoryGibibytes()) << 30,
		Pods: cmp.Or(revision.GetResolved().GetMaxPods(), group.DefaultMaxPods), GPUs: int64(preset.GetGpus()),
	}
	left := kubelet.Allocatable(corev1.ResourceList{
		corev1.ResourceCPU: *resource.NewMilliQuantity(size[CPU], resource.DecimalSI), corev1.ResourceMemory: *resource.NewQuantity(size[Memory], resource.BinarySI),
		corev1.ResourcePods: *resource.NewQuantity(size[Pods], resource.DecimalSI),
	}, revision.GetResolved().GetKubelet().AsMap())
	size[CPU], size[Memory], size[Pods] = left.Cpu().MilliValue(), left.Memory().Value(), left.Pods().Value()
	h := &host{name: n.Name, rank: -1}
	if seen, found := c.seen[n.Name]; found {
		if h.Host, c.resident = seen, seen.Resident; !n.Adopted() {
			c.allocatable[size] = seen.Allocatable
		}
	} else {
		h.Allocatable, h.Resident = cmp.Or(c.allocatable[size], size), c.resident
	}
	c.hosts[n.Name] = h
	c.charge(h, h.Resident, 1)
	return h
}

// follow brings a host in line with its node, which is nil once it has left the group.
func (c *cluster) follow(name string, n *group.Node) {
	h := c.hosts[name]
	if n != nil && n.Joined {
		h = c.hostOf(n)
	}
	if h == nil {
		return
	}
	wasOpen := h.rank >= 0
	if wasOpen {
		heap.Remove(&c.open, h.rank)
	}
	if n == nil {
		// Those that were not waited for end with their machine.
		for _, p := range slices.Clone(h.pods) {
			c.remove(p, true)
		}
		delete(c.hosts, name)
		return
	}
	h.shunned, h.draining = n.OutdatedRecorded || n.ReplacementRequested || c.g.Deleting(), h.draining && n.Draining()
	if n.Serving() && !h.Cordoned {
		heap.Push(&c.open, h)
		if !wasOpen {
			c.opened = append(c.opened, h)
		}
	}
}

// best returns the host that Kubernetes would choose among some, or nil.
func (c *cluster) best(p *pod, among []*host) (best *host) {
	c.spent += len(among)/50 + 1
	for _, h := range among {
		if h.rank >= 0 && h.fits(p) && (best == nil || h.compare(best) < 0) {
			best = h
		}
	}
	return best
}
