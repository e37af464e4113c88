package packing

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
)

// shape is what a pod needs of a node, leaving other pods' labels aside.
type shape struct {
	id       int
	reach    *reach
	requests amounts
	gpus     int64
	ports    []port
	// unplaced is how many pods of this shape are still waiting.
	unplaced int
	// misfits has, for each pool, how many nodes at its start are known not to fit.
	misfits []int32
}

func (s *shape) fits(n *node) bool {
	return !n.closed && n.free.covers(s.requests) && s.reach.includes(n.site) && s.takenPort(n) == nil
}

func (s *shape) takenPort(n *node) *port {
	for i := range s.ports {
		if slices.ContainsFunc(n.ports, s.ports[i].clashes) {
			return &s.ports[i]
		}
	}
	return nil
}

// size weighs a core like 4 GiB, as general-purpose machines do.
func (s *shape) size() int64 { return s.requests[cpu] + s.requests[memory]/(4<<30/1000) }

// demand is all that a pod's spec asks for.
type demand struct {
	*shape
	rules
	id       int
	priority int32
	// plain is the class of its pods that match no filter.
	plain *class
}

// class is pods that the scheduler can't tell apart: they have one demand, and match the same filters.
type class struct {
	*demand
	matches []*filter
	// avoids is apart, followed by the enemies of the filters that it matches.
	avoids []*tally
	// pods are those to be placed, of which the first `placed` have been.
	pods   []*ticket
	placed int
	search search
	// ranking is the groups, best first, once a pod has needed one.
	ranking []offer
}

func (c *class) waiting() int { return len(c.pods) - c.placed }

func (c *class) footprint() footprint {
	return footprint{requests: c.requests, ports: c.ports, matches: c.matches, repels: c.repels, workload: true}
}

// compareClasses puts higher priority first, then large pods.
func compareClasses(a, b *class) int {
	if order := cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(b.gpus, a.gpus), cmp.Compare(b.size(), a.size())); order != 0 {
		return order
	}
	return compareTickets(a.pods[0], b.pods[0])
}

// seeker is a pod that needs a node, or may come to.
type seeker struct {
	ticket
	// problem is why no node would help. Such a pod has no demand and no class.
	problem string
	demand  *demand
	class   *class
}

// seek reads a pod's demand. All demands must be read before the nodes are loaded, since they decide what is counted.
func (m *model) seek(pod *corev1.Pod) seeker {
	if len(pod.Spec.ResourceClaims) > 0 {
		return seeker{ticket: ticketOf(pod), problem: "it has resource claims, and the autoscaler doesn't model dynamic resource allocation"}
	}
	r, problem := m.reachOf(pod)
	if problem != "" {
		return seeker{ticket: ticketOf(pod), problem: problem}
	}
	sh, priority := m.shapeOf(pod, r), schedulinghelper.PodPriority(pod)
	m.scratch = m.scratch[:0].count(sh.id).number(int64(priority)).
		podTerms(pod, affinityTerms(pod)).podTerms(pod, antiAffinityTerms(pod)).spreads(pod)
	d := intern(m.demands, m.scratch, func() *demand {
		return &demand{shape: sh, rules: m.rulesOf(pod, r), id: len(m.demands), priority: priority}
	})
	if d.invalid {
		return seeker{ticket: ticketOf(pod), problem: "a label selector in its affinity or spread is not valid"}
	}
	return seeker{ticket: ticketOf(pod), demand: d}
}

func (m *model) reachOf(pod *corev1.Pod) (r *reach, problem string) {
	s := m.scratch[:0].nodeChoice(pod).tolerations(pod.Spec.Tolerations)
	m.refusals = m.refusals[:0]
	for _, g := range m.refusers {
		m.refusals = append(m.refusals, g.Refuses(pod))
	}
	s = s.texts(m.refusals)
	var volumes []*volumeRule
	for i := range pod.Spec.Volumes {
		name := claimName(pod, &pod.Spec.Volumes[i])
		if name == "" {
			continue
		}
		if m.storage == nil {
			m.storage = newStorage(m.snapshot)
		}
		rule, problem := m.storage.ruleFor(pod, &pod.Spec.Volumes[i])
		if problem != "" {
			return nil, fmt.Sprintf("its claim %s %s", name, problem)
		}
		volumes, s = append(volumes, rule), s.count(rule.id)
	}
	m.scratch = s
	return intern(m.reaches, s, func() *reach {
		r := newReach(pod)
		r.id, r.volumes, r.refusals = len(m.reaches), volumes, slices.Clone(m.refusals)
		return r
	}), ""
}

func (m *model) shapeOf(pod *corev1.Pod, r *reach) *shape {
	requests, ports := effectiveRequests(pod), hostPorts(pod)
	m.requests = m.resources.learn(m.requests, requests)
	s := m.scratch[:0].count(r.id).count(len(ports))
	for _, p := range ports {
		s = s.text(p.address).text(string(p.protocol)).number(int64(p.number))
	}
	for _, n := range m.requests {
		s = s.number(n)
	}
	m.scratch = s
	return intern(m.shapes, s, func() *shape {
		return &shape{id: len(m.shapes), reach: r, requests: slices.Clone(m.requests), gpus: gpusIn(requests), ports: ports}
	})
}

// classify gives the seekers their classes. The nodes must have been loaded, since their pods' anti-affinity adds filters.
func (m *model) classify(seekers []seeker) {
	for i := range seekers {
		d := seekers[i].demand
		if d == nil {
			continue
		}
		m.matched = m.filters.matching(m.matched, seekers[i].pod)
		if len(m.matched) == 0 {
			if d.plain == nil {
				d.plain = &class{demand: d, avoids: d.apart}
			}
			seekers[i].class = d.plain
			continue
		}
		m.scratch = m.scratch[:0].count(d.id)
		for _, f := range m.matched {
			m.scratch = m.scratch.count(f.id)
		}
		seekers[i].class = intern(m.classes, m.scratch, func() *class {
			var enemies []*tally
			for _, f := range m.matched {
				enemies = append(enemies, f.enemies...)
			}
			slices.SortFunc(enemies, func(a, b *tally) int { return cmp.Compare(a.key.name, b.key.name) })
			return &class{demand: d, matches: slices.Clone(m.matched), avoids: slices.Concat(d.apart, enemies)}
		})
	}
}

// enqueue hands the seekers to their classes, which must hold no pods, and returns those in the order of packing.
func enqueue(seekers []seeker) []*class {
	var queue []*class
	for i := range seekers {
		s := &seekers[i]
		if s.class == nil {
			continue
		}
		if len(s.class.pods) == 0 {
			queue = append(queue, s.class)
		}
		s.class.pods = append(s.class.pods, &s.ticket)
	}
	for _, c := range queue {
		slices.SortFunc(c.pods, compareTickets)
	}
	slices.SortFunc(queue, compareClasses)
	return queue
}
