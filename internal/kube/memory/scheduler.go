package memory

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// idleQueuesKept bounds the memory of rankings that no pod is waiting for.
const idleQueuesKept = 128

// scheduler binds pods. Those of DaemonSets wait at their node, and all others in a queue.
type scheduler struct {
	model model
	clock uint64
	// byChange holds all registered nodes, with the most recently changed one last.
	byChange   orderedSet[*node]
	queues     map[queueKey]*queue
	busy, idle orderedSet[*queue]
	// daemonConflicts holds the nodes whose DaemonSet pods may wait because of other pods, which may be on any node.
	daemonConflicts orderedSet[*node]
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
	if n.waitingDaemons.len() > 0 {
		c.work.daemonNodes.add(n)
	}
}

func (c *Cluster) nodeRemoved(n *node) {
	s := &c.scheduler
	s.byChange.remove(n)
	for _, q := range s.queues {
		q.fitting.remove(n)
	}
	// The node may have been the emptiest domain of a spread.
	c.work.schedule = true
}

func (c *Cluster) countWaiting(p *pod, delta int) {
	if p.daemonSet != nil {
		c.scheduler.model.DemandOf(p.Pod)
		n := c.node(daemonNode(p))
		n.waitingDaemons.count(p, delta)
		c.work.daemonNodes.add(n)
		c.releaseNode(n)
		return
	}
	if delta > 0 {
		p.queue = c.scheduler.queueFor(queueKey{c.scheduler.model.classOf(p.Pod), p.Namespace})
	}
	if pods.Condition(p.Pod, corev1.PodScheduled).Status == corev1.ConditionFalse {
		p.queue.unschedulable.count(p, delta)
	} else {
		p.queue.untried.count(p, delta)
	}
	if delta < 0 {
		p.queue = nil
	}
	c.work.schedule = true
}

func (s *scheduler) queueFor(key queueKey) *queue {
	q := s.queues[key]
	if q == nil {
		q = &queue{queueKey: key, fitting: newRanking[*node](score.compare)}
		s.queues[key] = q
	}
	s.idle.remove(q)
	s.busy.add(q)
	return q
}

// schedule binds every waiting pod that fits somewhere, and tells the new ones among the rest why they don't.
func (c *Cluster) schedule() {
	s := &c.scheduler
	c.refreshModel()
	for _, n := range s.daemonConflicts.items() {
		c.scheduleDaemons(n)
	}
	queues := s.busy.items()
	slices.SortStableFunc(queues, func(a, b *queue) int { return cmp.Compare(b.class.Priority, a.class.Priority) })
	for _, q := range queues {
		for _, waiting := range []*orderedSet[*pod]{&q.unschedulable, &q.untried} {
			for waiting.len() > 0 {
				n := c.bestNode(q)
				if n == nil {
					break
				}
				c.bind(waiting.first(), n)
			}
		}
		// An explanation costs a pass over all nodes, so a large cluster uses one for several changes.
		if q.untried.len()+q.unschedulable.len() > 0 && s.clock >= q.messageUntil {
			q.message, q.messageUntil = c.explain(q.queueKey, s.byChange.items()...), s.clock+uint64(s.byChange.len()/16)
			if q.unschedulable.len() > 0 {
				// One new answer shows the autoscaler that such pods have been tried on the new nodes.
				c.markUnschedulable([]*pod{q.unschedulable.last()}, q.message)
			}
		}
		c.markUnschedulable(q.untried.items(), q.message)
		if q.unschedulable.len() == 0 {
			s.busy.remove(q)
			s.idle.add(q)
		}
		if s.idle.len() > idleQueuesKept {
			delete(s.queues, s.idle.take().queueKey)
		}
	}
}

// scheduleDaemons binds the DaemonSet pods that fit on their node.
func (c *Cluster) scheduleDaemons(n *node) {
	s := &c.scheduler
	if s.daemonConflicts.remove(n); n.object == nil {
		return
	}
	c.refreshModel()
	waiting := n.waitingDaemons.items()
	slices.SortStableFunc(waiting, func(a, b *pod) int {
		return cmp.Compare(s.model.classOf(b.Pod).Priority, s.model.classOf(a.Pod).Priority)
	})
	for _, p := range waiting {
		key := queueKey{s.model.classOf(p.Pod), p.Namespace}
		if message := c.explain(key, n); message == "" {
			c.bind(p, n)
		} else if c.markUnschedulable([]*pod{p}, message); key.class.MayConflict() {
			s.daemonConflicts.add(n)
		}
	}
}

func (c *Cluster) bind(p *pod, n *node) {
	c.changePod(p, func(next *corev1.Pod) {
		next.Spec.NodeName = n.name
		setCondition(next, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	})
}

func (c *Cluster) markUnschedulable(waiting []*pod, message string) {
	refusal := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: message, LastProbeTime: now()}
	for _, p := range waiting {
		if told := pods.Condition(p.Pod, corev1.PodScheduled); told.Status != refusal.Status || told.Message != message {
			c.changePod(p, func(next *corev1.Pod) { setCondition(next, refusal) })
		}
	}
}

// refreshReasons runs only when somebody reads the pods. Otherwise every new node would rewrite every waiting pod.
func (c *Cluster) refreshReasons() {
	for _, q := range c.scheduler.busy.items() {
		c.markUnschedulable(q.unschedulable.items(), c.explain(q.queueKey, c.scheduler.byChange.items()...))
	}
}
