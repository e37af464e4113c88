package memory

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/drover-project/drover/internal/rules/pods"
)

type daemonSet struct {
	*appsv1.DaemonSet
	template template
	filter   *pods.NodeFilter
	pods     orderedSet[*pod]
	onNode   map[string]*pod
	healthy  int
	// outdated holds the healthy pods of earlier templates.
	outdated orderedSet[*pod]
}

// placement is the question whether a DaemonSet has the right pod on a node.
type placement struct {
	daemonSet *daemonSet
	nodeName  string
}

func (d *daemonSet) count(p *pod, delta int) {
	d.pods.count(p, delta)
	if delta > 0 {
		d.onNode[daemonNode(p)] = p
	} else {
		delete(d.onNode, daemonNode(p))
	}
	if p.healthy() {
		d.healthy += delta
		if d.replaces(p) {
			d.outdated.count(p, delta)
		}
	}
}

func (d *daemonSet) replaces(p *pod) bool {
	return d.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType && p.Labels[appsv1.ControllerRevisionHashLabelKey] != d.template.hash
}

func (d *daemonSet) set(object *appsv1.DaemonSet) {
	d.DaemonSet = object
	from := d.Spec.Template
	from.Spec.Tolerations = pods.DaemonSetPod(object).Spec.Tolerations
	owner := metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))
	d.template = newTemplate(&from, d.Namespace, appsv1.ControllerRevisionHashLabelKey, owner)
	d.filter = pods.NewNodeFilter(&d.template.example)
}

// withTargetNode replaces the node affinity by one that names a DaemonSet pod's node.
func withTargetNode(affinity *corev1.Affinity, nodeName string) *corev1.Affinity {
	name := corev1.NodeSelectorRequirement{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{nodeName}}
	required := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{name}}}}
	next := *cmp.Or(affinity, &corev1.Affinity{})
	next.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}
	return &next
}

// daemonNode returns the node that a DaemonSet pod is bound to or waits for.
func daemonNode(p *pod) string { return cmp.Or(p.Spec.NodeName, pods.TargetNode(p.Pod)) }

func (c *Cluster) daemonSetOf(namespace string, owner *metav1.OwnerReference) *daemonSet {
	if d := c.daemonSets[namespace+"/"+owner.Name]; d != nil && d.UID == owner.UID {
		return d
	}
	return nil
}

func (c *Cluster) applyDaemonSet(next *appsv1.DaemonSet) string {
	d := c.daemonSets[keyOf(next)]
	if d == nil {
		c.daemonSetTable.put(next)
		c.trackDaemonSet(next)
		return created
	}
	if inherit(next, d); equality.Semantic.DeepEqual(next, d.DaemonSet) {
		return unchanged
	}
	c.daemonSetTable.put(next)
	c.recount(d.pods.items(), func() { d.set(next) })
	c.placeEverywhere(d)
	return configured
}

func (c *Cluster) trackDaemonSet(object *appsv1.DaemonSet) {
	d := &daemonSet{onNode: map[string]*pod{}}
	d.set(object)
	c.daemonSets[keyOf(d)] = d
	c.placeEverywhere(d)
}

func (c *Cluster) placeEverywhere(d *daemonSet) {
	for _, n := range sortedValues(c.nodes) {
		c.work.placements.add(placement{d, n.name})
	}
}

func (c *Cluster) deleteDaemonSet(key string) string {
	d := c.daemonSets[key]
	if d == nil {
		return notFound
	}
	c.daemonSetTable.remove(key)
	c.orphan(d.pods.items(), func() { delete(c.daemonSets, key) })
	return deleted
}

func (c *Cluster) placeDaemon(at placement) {
	d, n := at.daemonSet, c.nodes[at.nodeName]
	if c.daemonSets[keyOf(d)] != d {
		return
	}
	mayStay := n != nil && n.object != nil && d.filter.Selects(n.object) && d.filter.CountUntolerated(n.object, corev1.TaintEffectNoExecute) == 0 &&
		cmp.Or(d.Spec.Template.Spec.NodeName, n.name) == n.name
	switch p := d.onNode[at.nodeName]; {
	case p == nil:
		if mayStay && d.filter.Allows(n.fit.Object) && c.admits(&d.template.example) {
			object := d.template.example
			object.Spec.Affinity = withTargetNode(object.Spec.Affinity, n.name)
			c.createPod(&object)
		}
	case p.terminating():
	case !mayStay || pods.IsFinished(p.Pod) || d.replaces(p) && !p.healthy():
		c.deletePod(p, nil)
	}
}

// rollDaemonSet replaces as many healthy pods of earlier templates as may be unavailable.
func (c *Cluster) rollDaemonSet(d *daemonSet) {
	rolling := cmp.Or(d.Spec.UpdateStrategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{})
	allowed := scaled(cmp.Or(rolling.MaxUnavailable, new(intstr.FromInt32(1))), d.pods.len(), true)
	for range min(allowed-(d.pods.len()-d.healthy), d.outdated.len()) {
		c.deletePod(d.outdated.first(), nil)
	}
}
