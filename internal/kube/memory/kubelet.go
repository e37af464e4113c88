package memory

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// nodeNotReady marks the pods that are unready only because their Node is.
const nodeNotReady = "NodeNotReady"

// AnnotationFailsOn holds a label selector. The pod runs on a Node that matches it and never turns ready, as on a bad image.
const AnnotationFailsOn = "sim.drover.dev/fails-on"

func readinessOn(node *corev1.Node, p *pod) corev1.ConditionStatus {
	selector, err := labels.Parse(p.Annotations[AnnotationFailsOn])
	if err == nil && !selector.Empty() && selector.Matches(labels.Set(node.Labels)) {
		return corev1.ConditionFalse
	}
	return corev1.ConditionTrue
}

// reportStatus fills in what the status of a new Node leaves out.
func reportStatus(node *corev1.Node) {
	status := &node.Status
	if kube.ReadyCondition(node).Status == "" {
		status.Conditions = append(status.Conditions, corev1.NodeCondition{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady",
			LastHeartbeatTime: now(), LastTransitionTime: now(),
		})
	}
	if status.Allocatable == nil {
		status.Allocatable = status.Capacity.DeepCopy()
	}
	if status.Allocatable == nil {
		status.Allocatable = corev1.ResourceList{}
	}
	if _, limited := status.Allocatable[corev1.ResourcePods]; !limited {
		status.Allocatable[corev1.ResourcePods] = *resource.NewQuantity(group.DefaultMaxPods, resource.DecimalSI)
	}
}

// runPod takes, or plans, the next step of a pod's life.
func (c *Cluster) runPod(p *pod) {
	if p.terminating() && pods.DeletionGraceSeconds(p.Pod) == 0 && len(p.Finalizers) == 0 {
		c.removePod(p)
		return
	}
	n := c.nodes[p.Spec.NodeName]
	if delay, limited := toleratedFor(p, n); limited {
		// A controller may put the pod straight back, so this is never done at once.
		c.after(max(delay, time.Second), p, evictForTaint)
	} else {
		c.timers.cancel(p, evictForTaint)
	}
	switch {
	case n == nil || !n.ready:
		c.timers.cancel(p, start, stop)
		if n != nil && p.healthy() {
			c.setReady(p, corev1.ConditionFalse, nodeNotReady)
		}
	case p.terminating():
		c.timers.cancel(p, start)
		c.after(min(pods.Seconds(pods.DeletionGraceSeconds(p.Pod)), c.opts.PodStopTime), p, stop)
	case p.Status.Phase == corev1.PodPending && p.Status.StartTime == nil:
		c.after(c.opts.PodStartTime, p, start)
	default:
		c.timers.cancel(p, start, stop)
		if pods.IsActive(p.Pod) && pods.Condition(p.Pod, corev1.PodReady).Reason == nodeNotReady {
			c.setReady(p, corev1.ConditionTrue, "")
		}
	}
}

func (c *Cluster) takeStep(p *pod, s step) {
	c.timers.cancel(p, s)
	switch s {
	case start:
		c.changePod(p, func(next *corev1.Pod) {
			next.Status.Phase, next.Status.StartTime = corev1.PodRunning, new(now())
			setCondition(next, corev1.PodCondition{Type: corev1.PodReady, Status: readinessOn(c.nodes[p.Spec.NodeName].object, p)})
		})
	case stop:
		c.deletePod(p, new(int64(0)))
	case evictForTaint:
		c.deletePod(p, nil)
	}
}

func (c *Cluster) setReady(p *pod, status corev1.ConditionStatus, reason string) {
	c.changePod(p, func(next *corev1.Pod) {
		setCondition(next, corev1.PodCondition{Type: corev1.PodReady, Status: status, Reason: reason})
	})
}

// toleratedFor returns how long a pod may stay under its node's NoExecute taints, and whether there is a limit.
func toleratedFor(p *pod, n *node) (time.Duration, bool) {
	if n == nil || n.object == nil || p.terminating() {
		return 0, false
	}
	var limits []time.Duration
	for _, taint := range n.object.Spec.Taints {
		if taint.Effect != corev1.TaintEffectNoExecute {
			continue
		}
		toleration := pods.FindToleration(p.Spec.Tolerations, &taint)
		if toleration == nil {
			return 0, true
		}
		if toleration.TolerationSeconds != nil {
			limits = append(limits, pods.Seconds(*toleration.TolerationSeconds))
		}
	}
	if len(limits) == 0 {
		return 0, false
	}
	return slices.Min(limits), true
}
