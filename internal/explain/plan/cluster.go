package plan

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// cluster plays the group's pods, their budgets and their controllers. Drains that share a budget take turns at it, so
// running more at once makes each slower.
type cluster struct {
	*run

	seen  map[string]Host
	hosts map[string]*host
	// allocatable is what a Node of each nominal size was seen to offer, and resident what daemons take of it.
	allocatable map[Resources]Resources
	resident    Resources

	open openHosts
	// opened has the hosts that the homeless pods have yet to try.
	opened   []*host
	homeless []*pod

	budgets map[*Budget]*budget
	// asking has the drains, and offering the budgets, that may have an eviction to make.
	asking   []*host
	offering []*budget
	blockers blockers
}

type budget struct {
	*Budget

	// slack is how many more healthy pods it has than it needs.
	slack int
	// recovering counts the pods that are starting, or have a successor on its way.
	recovering int
	// queue has the pods that drains wait for, those of the oldest drain first.
	queue     []*pod
	startTime []time.Duration
}

// pod is a pod, or a successor that is just like it.
type pod struct {
	*Pod

	host   *host
	budget *budget

	starting, ready, queued, leaving, gone bool
}

func newCluster(r *run) *cluster {
	c := &cluster{run: r, hosts: map[string]*host{}, allocatable: map[Resources]Resources{}, budgets: map[*Budget]*budget{}, blockers: blockers{}}
	w := cmp.Or(r.Workloads, &Workloads{})
	c.seen = w.Hosts
	for _, n := range r.g.Nodes {
		c.follow(n.Name, n)
	}
	pods := make([]*pod, len(w.Pods))
	for i, seen := range slices.SortedFunc(slices.Values(w.Pods), func(a, b *Pod) int { return strings.Compare(a.Name, b.Name) }) {
		pods[i] = &pod{Pod: seen, budget: c.budgetOf(seen), ready: !seen.ReadyAt.IsZero(), starting: seen.Starting}
	}
	for _, p := range pods {
		c.admit(p)
	}
	return c
}

func (c *cluster) budgetOf(p *Pod) *budget {
	if len(p.Budgets) != 1 {
		return nil
	}
	seen := p.Budgets[0]
	b := c.budgets[seen]
	if b == nil {
		b = &budget{Budget: seen, slack: min(seen.Healthy-seen.Needed, seen.Allowed)}
		c.budgets[seen] = b
	}
	if took, known := p.startTime(); known {
		b.startTime = append(b.startTime, took)
	}
	return b
}

// admit takes a present pod up where it is in its life.
func (c *cluster) admit(p *pod) {
	h := c.hosts[p.Node]
	switch {
	case p.Node == "":
		c.expect(p)
		c.place(p, c.open)
	case h == nil:
	case !p.DeletedAt.IsZero():
		c.bind(p, h)
		p.leaving = true
		c.agenda.add(p.DeletedAt.Add(c.stopTime(p)), func() { c.end(p) })
	case p.starting:
		c.bind(p, h)
		c.expect(p)
		c.start(p, p.BoundAt)
	default:
		c.bind(p, h)
	}
}

func (c *cluster) bind(p *pod, h *host) {
	p.host, h.pods = h, append(h.pods, p)
	c.charge(h, p.Requests, 1)
}

func (c *cluster) expect(p *pod) {
	if p.starting = true; p.budget != nil {
		p.budget.recovering++
	}
}

// place lets a pod that may run outside the group do so, since it then holds no drain again.
func (c *cluster) place(p *pod, among []*host) {
	if p.Roams {
		c.start(p, c.now)
		return
	}
	var h *host
	if len(c.open) > 0 && c.open[0].fits(p) {
		h = c.open[0]
	} else {
		h = c.best(p, among)
	}
	switch {
	case h != nil:
		c.bind(p, h)
		c.start(p, c.now)
	case p.Grows:
		c.start(p, c.now.Add(c.times.of(v1.StepTime_CREATE)+c.times.of(v1.StepTime_BOOT)))
	default:
		c.homeless = append(c.homeless, p)
	}
}

// start plays only the pods that a budget waits for.
func (c *cluster) start(p *pod, boundAt time.Time) {
	b := p.budget
	if b == nil {
		p.starting, p.ready = false, true
		return
	}
	took := c.times.of(v1.StepTime_POD_START)
	if len(b.startTime) > 0 {
		b.startTime = []time.Duration{median(b.startTime)}
		took = b.startTime[0]
	}
	c.agenda.add(boundAt.Add(took), func() {
		if !p.leaving {
			p.starting, p.ready = false, true
			b.slack, b.recovering, c.offering = b.slack+1, b.recovering-1, append(c.offering, b)
		}
	})
}

func (c *cluster) stopTime(p *pod) time.Duration {
	return min(max(p.Grace, time.Second), c.times.of(v1.StepTime_POD_STOP))
}

// remove evicts or deletes a pod.
func (c *cluster) remove(p *pod, forced bool) {
	took := c.stopTime(p)
	if forced {
		took = min(took, c.ForcedGrace)
	}
	c.agenda.add(c.now.Add(took), func() { c.end(p) })
	if p.leaving {
		return
	}
	p.leaving = true
	if b := p.budget; b != nil && p.ready {
		b.slack--
	} else if b != nil && p.starting {
		b.recovering--
	}
	if p.Succession == AtOnce {
		c.succeed(p)
	}
}

func (c *cluster) end(p *pod) {
	if p.gone {
		return
	}
	h := p.host
	p.gone, h.pods = true, slices.DeleteFunc(h.pods, func(other *pod) bool { return other == p })
	c.charge(h, p.Requests, -1)
	if p.Succession == OnceGone {
		c.succeed(p)
	}
	switch {
	case len(h.pods) == 0:
		c.touched[h.name] = true
	case h.draining && !slices.ContainsFunc(h.pods, func(p *pod) bool { return !p.Critical }):
		c.asking = append(c.asking, h)
	}
	if h.rank >= 0 {
		c.opened = append(c.opened, h)
	}
}

// succeed gives a pod that was running without being ready no successor, since that would fare no better.
func (c *cluster) succeed(p *pod) {
	if p.ready || p.starting {
		next := &pod{Pod: p.Pod, budget: p.budget}
		c.expect(next)
		c.place(next, c.open)
	}
}

// empties takes a started drain further, and reports whether it is done.
func (c *cluster) empties(n *group.Node) bool {
	if c.Workloads == nil {
		return !n.EverAvailable || c.forced(n) || c.reached(n, n.Drain.StartedAt.Add(c.times.of(v1.StepTime_DRAIN)))
	}
	h := c.hosts[n.Name]
	if h == nil || len(h.pods) == 0 {
		return true
	}
	h.draining, c.asking = true, append(c.asking, h)
	return false
}

// evict makes the evictions that are possible now, and reports whether there was anything to look at.
func (c *cluster) evict() bool {
	asking, offering, opened := c.asking, c.offering, c.opened
	c.asking, c.offering, c.opened = nil, nil, nil
	if homeless := c.homeless; len(opened) > 0 {
		c.homeless = nil
		for _, p := range homeless {
			c.place(p, opened)
		}
	}
	asking = slices.DeleteFunc(asking, func(h *host) bool { return !h.draining || c.g.Node(h.name) == nil })
	slices.SortFunc(asking, func(a, b *host) int {
		return cmp.Or(c.g.Node(a.name).Drain.StartedAt.Compare(c.g.Node(b.name).Drain.StartedAt), strings.Compare(a.name, b.name))
	})
	for _, b := range offering {
		c.offer(b)
	}
	for _, h := range asking {
		c.ask(h)
	}
	return len(asking)+len(offering)+len(opened) > 0
}

func (c *cluster) ask(h *host) {
	forced, onlyCritical := c.forced(c.g.Node(h.name)), !slices.ContainsFunc(h.pods, func(p *pod) bool { return !p.Critical })
	for _, p := range h.pods {
		c.spent++
		switch {
		case p.Critical && !onlyCritical:
		case forced:
			c.remove(p, true)
		case p.leaving, p.queued, p.fixedBlocker() != v1.Blocker_KIND_UNSPECIFIED:
		case p.budget == nil || p.starting || !p.ready && p.Dispensable || p.budget.slack > 0:
			c.remove(p, false)
		default:
			p.queued, p.budget.queue = true, append(p.budget.queue, p)
			c.blockers.add(v1.Blocker_BUDGET_PACES, v1.Blocker_SLOWS, p)
		}
	}
}

func (c *cluster) offer(b *budget) {
	for len(b.queue) > 0 && b.slack > 0 {
		p := b.queue[0]
		p.queued, b.queue = false, b.queue[1:]
		if !p.leaving && p.host.draining {
			c.remove(p, false)
		}
	}
}
