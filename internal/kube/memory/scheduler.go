package memory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// idleQueuesKept bounds the memory of rankings that no pod is waiting for.
const idleQueuesKept = 128

// scheduler keeps one queue for each distinct demand in a namespace. A queue remembers how every node suited it, and
// looks again only at the nodes that have changed since, so placing a pod doesn't cost a pass over the cluster.
type scheduler struct {
	clock uint64
	// byChange holds all registered nodes, with the most recently changed one last.
	byChange orderedSet[*node]
	queues   map[string]*queue
	busy     orderedSet[*queue]
	idle     orderedSet[*queue]
}

type queue struct {
	key, namespace string
	demand         *demand
	// refused holds the pods that have been told why they wait, and untried the others.
	refused, untried orderedSet[*pod]

	seenUntil uint64
	fitting   *ranking[*node, preference]
	obstacles map[*node][]string
	// nodesWith counts the nodes that have each obstacle.
	nodesWith map[string]int
}

func (c *Cluster) nodeChanged(n *node) {
	if n.object == nil {
		return
	}
	s := &c.scheduler
	s.clock++
	n.changedAt = s.clock
	s.byChange.remove(n)
	s.byChange.add(n)
	c.work.schedule = true
	if n.pinned.len() > 0 {
		c.work.pinned.add(n)
	}
}

func (s *scheduler) forget(n *node) {
	s.byChange.remove(n)
	for _, q := range s.queues {
		q.fitting.remove(n)
		q.setObstacles(n, nil)
	}
}

func (c *Cluster) countWaiting(p *pod, delta int) {
	if p.daemonSet != nil {
		n := c.node(daemonNode(p))
		n.pinned.count(p, delta)
		c.work.pinned.add(n)
		c.releaseNode(n)
		return
	}
	q := c.scheduler.queueFor(p.demand, p.Namespace)
	if condition(p.Pod, corev1.PodScheduled).Status == corev1.ConditionFalse {
		q.refused.count(p, delta)
	} else {
		q.untried.count(p, delta)
	}
	c.work.schedule = true
}

func (s *scheduler) queueFor(d *demand, namespace string) *queue {
	key := namespace + "/" + d.key
	q := s.queues[key]
	if q == nil {
		q = &queue{
			key: key, namespace: namespace, demand: d,
			fitting: newRanking[*node](preference.compare), obstacles: map[*node][]string{}, nodesWith: map[string]int{},
		}
		s.queues[key] = q
	}
	s.idle.remove(q)
	s.busy.add(q)
	return q
}

// schedule binds every waiting pod that fits somewhere, and tells the new ones among the rest why they don't.
func (c *Cluster) schedule() {
	s := &c.scheduler
	queues := s.busy.items()
	slices.SortStableFunc(queues, func(a, b *queue) int { return cmp.Compare(b.demand.priority, a.demand.priority) })
	for _, q := range queues {
		c.serve(q, &q.refused)
		c.serve(q, &q.untried)
		if q.untried.len() > 0 {
			c.refuse(q.untried.items(), explain(s.byChange.len(), q.nodesWith))
		}
		if q.refused.len() == 0 {
			s.busy.remove(q)
			s.idle.add(q)
		}
		if s.idle.len() > idleQueuesKept {
			delete(s.queues, s.idle.take().key)
		}
	}
}

func (c *Cluster) serve(q *queue, waiting *orderedSet[*pod]) {
	for waiting.len() > 0 {
		c.catchUp(q)
		best := q.fitting.best()
		if best == nil {
			return
		}
		c.bind(waiting.first(), best.key)
	}
}

func (c *Cluster) catchUp(q *queue) {
	s := &c.scheduler
	for n := range s.byChange.backward() {
		if n.changedAt <= q.seenUntil {
			break
		}
		obstacles := c.obstacles(q.demand, q.namespace, n)
		q.setObstacles(n, obstacles)
		if len(obstacles) == 0 {
			q.fitting.set(n, q.demand.preferenceFor(n))
		} else {
			q.fitting.remove(n)
		}
	}
	q.seenUntil = s.clock
}

func (q *queue) setObstacles(n *node, obstacles []string) {
	for _, obstacle := range q.obstacles[n] {
		tally(q.nodesWith, obstacle, -1)
	}
	delete(q.obstacles, n)
	for _, obstacle := range obstacles {
		tally(q.nodesWith, obstacle, +1)
		q.obstacles[n] = obstacles
	}
}

// schedulePinned binds the daemon pods that fit on their node.
func (c *Cluster) schedulePinned(n *node) {
	if n.object == nil {
		return
	}
	waiting := n.pinned.items()
	slices.SortStableFunc(waiting, func(a, b *pod) int { return cmp.Compare(b.demand.priority, a.demand.priority) })
	for _, p := range waiting {
		nodesWith := map[string]int{}
		for _, obstacle := range c.obstacles(p.demand, p.Namespace, n) {
			nodesWith[obstacle] = 1
		}
		if len(nodesWith) == 0 {
			c.bind(p, n)
		} else {
			c.refuse([]*pod{p}, explain(1, nodesWith))
		}
	}
}

func (c *Cluster) bind(p *pod, n *node) {
	c.changePod(p, func(next *corev1.Pod) {
		next.Spec.NodeName = n.name
		setCondition(next, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	})
}

func (c *Cluster) refuse(pods []*pod, message string) {
	refusal := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: message}
	for _, p := range pods {
		if told := condition(p.Pod, corev1.PodScheduled); told.Status != refusal.Status || told.Message != message {
			c.changePod(p, func(next *corev1.Pod) { setCondition(next, refusal) })
		}
	}
}

// refreshReasons is left until somebody reads them, or every new node would rewrite every waiting pod.
func (c *Cluster) refreshReasons() {
	for _, q := range c.scheduler.busy.items() {
		c.catchUp(q)
		c.refuse(q.refused.items(), explain(c.scheduler.byChange.len(), q.nodesWith))
	}
}

func explain(nodes int, nodesWith map[string]int) string {
	if nodes == 0 {
		return "no nodes available to schedule pods"
	}
	var reasons []string
	for obstacle, count := range nodesWith {
		reasons = append(reasons, fmt.Sprintf("%d %s", count, obstacle))
	}
	slices.Sort(reasons)
	return fmt.Sprintf("0/%d nodes are available: %s.", nodes, strings.Join(reasons, ", "))
}
