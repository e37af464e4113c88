package memory

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// model is the scheduler's pods.Model. It follows each change of a node or pod until a pod brings a rule that is new to
// it. Then it stops counting, and refreshModel builds another.
type model struct {
	*pods.Model
	// version and size are those that it had when it was built.
	version, size int
}

func newModel() model {
	m := pods.NewModel(pods.Options{Preferences: true})
	return model{Model: m, version: m.Version()}
}

// classOf ignores a problem, which can only be an invalid selector that UpdatePod set. It then selects no pod.
func (m *model) classOf(pod *corev1.Pod) *pods.Class {
	demand, _ := m.DemandOf(pod)
	return m.ClassOf(pod, demand)
}

func (m *model) countPod(n *node, p *pod, delta int) {
	if usage := m.UsageOf(p.Pod, pods.Requests(p.Pod)); m.Version() == m.version && !pods.IsFinished(p.Pod) {
		n.fit.Reserve(usage, delta)
		n.fit.Count(usage, delta)
	}
}

// countNode adds a registered node and its pods, with 1, or takes them out, with -1.
func (m *model) countNode(n *node, delta int) {
	if delta > 0 {
		n.fit = m.NewNode(withConditionTaints(n.object))
		n.allocatable = slices.Clone(n.fit.Free)
	}
	m.Register(&n.fit, delta)
	for p := range n.pods.backward() {
		m.countPod(n, p, delta)
	}
}

// refreshModel builds the model again if it has stopped counting, or if most of it is about things that are gone.
func (c *Cluster) refreshModel() {
	const slack = 1000
	s := &c.scheduler
	if s.model.Version() == s.model.version && s.model.Size() < 2*s.model.size+slack {
		return
	}
	s.model = newModel()
	// Reading the templates spares a rebuild each time that a Deployment makes a pod.
	for _, d := range sortedValues(c.deployments) {
		s.model.DemandOf(&d.template.example)
	}
	for _, in := range sortedValues(c.namespaces) {
		for p := range in.pods.backward() {
			if p.Spec.NodeName == "" {
				s.model.DemandOf(p.Pod)
			} else {
				s.model.UsageOf(p.Pod, nil)
			}
		}
	}
	s.model.version = s.model.Version()
	for n := range s.byChange.backward() {
		s.model.countNode(n, +1)
	}
	busy := s.busy.items()
	s.queues, s.busy, s.idle = map[queueKey]*queue{}, orderedSet[*queue]{}, orderedSet[*queue]{}
	for _, q := range busy {
		for _, p := range slices.Concat(q.unschedulable.items(), q.untried.items()) {
			c.countWaiting(p, +1)
		}
	}
	s.model.size = s.model.Size()
}

// withConditionTaints adds the taints that Kubernetes gives a Node that is cordoned or not ready.
func withConditionTaints(node *corev1.Node) *corev1.Node {
	var taints []corev1.Taint
	if node.Spec.Unschedulable {
		taints = append(taints, pods.CordonTaint)
	}
	switch kube.ReadyCondition(node).Status {
	case corev1.ConditionTrue:
	case corev1.ConditionUnknown:
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoSchedule})
	default:
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	}
	tainted := *node
	tainted.Spec.Taints = slices.Concat(taints, node.Spec.Taints)
	return &tainted
}
