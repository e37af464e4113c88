package memory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

// nodesToScore bounds a search under rules about other pods. kube-scheduler too stops once it has found enough nodes.
const nodesToScore = 100

type queueKey struct {
	class     *pods.Class
	namespace string
}

// queue holds the waiting pods of one class. It remembers how every node suited them, and looks again only at the nodes
// that have changed since, so placing a pod doesn't cost a pass over the cluster.
type queue struct {
	queueKey
	// unschedulable holds the pods that have been told why they wait, and untried the others.
	unschedulable, untried orderedSet[*pod]

	seenUntil uint64
	// fitting has the nodes that fit, leaving the rules about other pods aside.
	fitting *ranking[*node, score]
	// blocked is set while each fitting node has one of the conflicts.
	blocked   bool
	conflicts pods.SeenConflicts
	// message is what new pods are told until the scheduler's clock reaches messageUntil.
	message      string
	messageUntil uint64
}

// score orders the nodes that a pod fits on. The first in the order of compare wins.
type score struct {
	preferNoSchedule       int
	nodeAffinity, topology int64
	load                   float64
	name                   string
}

func (s score) compare(other score) int {
	return cmp.Or(
		cmp.Compare(s.preferNoSchedule, other.preferNoSchedule),
		cmp.Compare(other.nodeAffinity, s.nodeAffinity),
		cmp.Compare(other.topology, s.topology),
		cmp.Compare(s.load, other.load),
		cmp.Compare(s.name, other.name),
	)
}

// bestNode returns the node for the queue's next pod, or nil.
func (c *Cluster) bestNode(q *queue) (best *node) {
	if c.catchUp(q); q.blocked {
		return nil
	}
	var bestScore score
	scored := 0
	// The heap starts with its best node, and better nodes tend to come earlier.
	for i, entry := range q.fitting.entries.Items {
		n, s := entry.key, entry.rank
		if q.conflicts.Add(q.class.Conflict(&n.fit)) {
			continue
		}
		if s.topology = q.class.TopologyScore(&n.fit); best == nil || s.compare(bestScore) < 0 {
			best, bestScore = n, s
		}
		if scored++; scored == nodesToScore || i == 0 && !q.class.HasPreferences() {
			break
		}
	}
	q.blocked = best == nil
	return best
}

func (c *Cluster) catchUp(q *queue) {
	s := &c.scheduler
	if q.conflicts.Expired(q.class) {
		q.blocked = false
	}
	for n := range s.byChange.backward() {
		if n.changedAt <= q.seenUntil {
			break
		}
		if len(c.whyNot(q.queueKey, n)) > 0 {
			q.fitting.remove(n)
			continue
		}
		q.fitting.set(n, score{
			preferNoSchedule: q.class.CountUntolerated(n.object, corev1.TaintEffectPreferNoSchedule),
			nodeAffinity:     q.class.NodeAffinityScore(n.object), load: n.fit.Free.Load(n.allocatable), name: n.name,
		})
		q.blocked = q.blocked && q.conflicts.Add(q.class.Conflict(&n.fit))
	}
	q.seenUntil = s.clock
}

// whyNot leaves the rules about other pods aside. It includes tenancy, of which kube-scheduler learns only as it binds.
func (c *Cluster) whyNot(key queueKey, n *node) []string {
	if reasons := c.scheduler.model.SchedulerReasons(key.class.Shape, &n.fit); len(reasons) > 0 {
		return reasons
	}
	if policy := c.refusingPolicy(key.namespace, n.name); policy != nil {
		return []string{"node(s) refused the pod (" + policy.Refusal() + ")"}
	}
	return nil
}

// explain says why none of these nodes takes a pod. It returns "" if one does.
func (c *Cluster) explain(key queueKey, nodes ...*node) string {
	if len(nodes) == 0 {
		return "no nodes available to schedule pods"
	}
	nodesWith := map[string]int{}
	for _, n := range nodes {
		reasons := c.whyNot(key, n)
		if len(reasons) == 0 {
			conflict := key.class.Conflict(&n.fit)
			if !conflict.Exists() {
				return ""
			}
			reasons = append(reasons, conflict.SchedulerReason())
		}
		for _, reason := range reasons {
			nodesWith[reason]++
		}
	}
	var counted []string
	for reason, count := range nodesWith {
		counted = append(counted, fmt.Sprintf("%d %s", count, reason))
	}
	slices.Sort(counted)
	return fmt.Sprintf("0/%d nodes are available: %s.", len(nodes), strings.Join(counted, ", "))
}
