package memory

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/drover-project/drover/internal/rules/pods"
)

// pod is the current version of a pod, with all that it counts towards.
type pod struct {
	*corev1.Pod
	// queue is set while it waits for a node, unless it is a DaemonSet's.
	queue      *queue
	deployment *deployment
	daemonSet  *daemonSet
	budgets    []*budget
	events     []*corev1.Event
}

func (p *pod) terminating() bool { return p.DeletionTimestamp != nil }

// isBare reports whether a pod counts towards the cluster's limits by itself, and not through a workload.
func (p *pod) isBare() bool { return p.deployment == nil && p.daemonSet == nil && !p.terminating() }

func (p *pod) healthy() bool { return pods.IsActive(p.Pod) && pods.IsReady(p.Pod) }

func setCondition(pod *corev1.Pod, next corev1.PodCondition) {
	next.LastTransitionTime = now()
	if previous := pods.Condition(pod, next.Type); previous.Status == next.Status {
		next.LastTransitionTime = previous.LastTransitionTime
	}
	replaced := func(other corev1.PodCondition) bool { return other.Type == next.Type }
	pod.Status.Conditions = append(slices.DeleteFunc(slices.Clone(pod.Status.Conditions), replaced), next)
}

// createPod takes the object over, and names it if it has only a prefix.
func (c *Cluster) createPod(object *corev1.Pod) {
	const longestPrefix, suffixLength = 58, 5
	for object.Name == "" || c.pods[keyOf(object)] != nil {
		id := c.uniqueID(object.Name)
		object.Name = object.GenerateName[:min(len(object.GenerateName), longestPrefix)] + rand.SafeEncodeString(id.String()[:suffixLength])
	}
	object.Status, object.ManagedFields = corev1.PodStatus{Phase: corev1.PodPending}, nil
	if object.Spec.NodeName != "" {
		object.ManagedFields = pods.NodeNameOwnership
	}
	c.podTable.put(object)
	c.trackPod(object)
}

func (c *Cluster) trackPod(object *corev1.Pod) {
	p := &pod{Pod: object}
	c.pods[keyOf(p)] = p
	c.namespace(p.Namespace).pods.add(p)
	c.link(p)
	c.count(p, +1)
}

// changePod writes a change that leaves the pod's labels and owner alone. Edit gets a shallow copy.
func (c *Cluster) changePod(p *pod, edit func(*corev1.Pod)) {
	next := *p.Pod
	edit(&next)
	c.count(p, -1)
	c.podTable.put(&next)
	p.Pod = &next
	c.count(p, +1)
}

// rewritePod writes any change.
func (c *Cluster) rewritePod(p *pod, next *corev1.Pod) {
	c.recount([]*pod{p}, func() {
		c.podTable.put(next)
		p.Pod = next
	})
}

func (c *Cluster) removePod(p *pod) {
	c.count(p, -1)
	c.podTable.remove(keyOf(p))
	delete(c.pods, keyOf(p))
	c.namespace(p.Namespace).pods.remove(p)
	c.work.pods.remove(p)
	c.timers.cancel(p, start, stop, evictForTaint)
}

// recount makes a change to the objects that some pods count towards, and counts the pods again.
func (c *Cluster) recount(affected []*pod, change func()) {
	for _, p := range affected {
		c.count(p, -1)
	}
	change()
	for _, p := range affected {
		c.link(p)
		c.count(p, +1)
	}
}

// link finds a pod's owner and budgets.
func (c *Cluster) link(p *pod) {
	p.deployment, p.daemonSet, p.budgets = nil, nil, c.budgetsOf(p)
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil {
		p.deployment, p.daemonSet = c.deploymentOf(p.Namespace, owner), c.daemonSetOf(p.Namespace, owner)
	}
}

// count adds a pod to every index and total (+1) or takes it out of them (-1), and wakes the controllers that
// read those. Each change of a pod lies between the two, so no controller ever has to go through all pods.
func (c *Cluster) count(p *pod, delta int) {
	c.work.pods.add(p)
	if p.Spec.NodeName != "" {
		c.countOnNode(p, delta)
	} else if pods.IsActive(p.Pod) {
		c.countWaiting(p, delta)
	}
	if d := p.deployment; d != nil {
		d.count(p, delta)
		c.work.deployments.add(d)
	}
	if d := p.daemonSet; d != nil {
		d.count(p, delta)
		c.work.placements.add(placement{d, daemonNode(p)})
		c.work.daemonSets.add(d)
	}
	if p.isBare() {
		c.barePods.add(c.totalsOf(p.Pod), delta)
	}
	for _, b := range p.budgets {
		b.count(p, delta)
		c.work.budgets.add(b)
	}
}

func (c *Cluster) countOnNode(p *pod, delta int) {
	n := c.node(p.Spec.NodeName)
	n.pods.count(p, delta)
	if n.object != nil {
		c.scheduler.model.countPod(n, p, delta)
		c.nodeChanged(n)
	}
	c.releaseNode(n)
}
