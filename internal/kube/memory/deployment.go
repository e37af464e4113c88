package memory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/uuid"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/drover-project/drover/internal/rules/pods"
)

// deployment plays a Deployment's controller and those of its replica sets, which exist only as owner references.
// A pod of an earlier template that goes is replaced by one of the current template.
type deployment struct {
	*appsv1.Deployment
	template     template
	pods         orderedSet[*pod]
	current, old replicas
}

// replicas holds active pods in the order in which a scale-down deletes them.
type replicas struct {
	unbound, unready, ready orderedSet[*pod]
	terminating             int
}

func (r *replicas) active() int { return r.unbound.len() + r.unready.len() + r.ready.len() }

func (r *replicas) nextToDelete() *pod {
	switch {
	case r.unbound.len() > 0:
		return r.unbound.last()
	case r.unready.len() > 0:
		return r.unready.last()
	default:
		return r.ready.last()
	}
}

func (d *deployment) count(p *pod, delta int) {
	d.pods.count(p, delta)
	r := &d.old
	if metav1.GetControllerOfNoCopy(p).UID == d.template.example.OwnerReferences[0].UID {
		r = &d.current
	}
	switch {
	case pods.IsFinished(p.Pod):
	case p.terminating():
		r.terminating += delta
	case p.Spec.NodeName == "":
		r.unbound.count(p, delta)
	case p.healthy():
		r.ready.count(p, delta)
	default:
		r.unready.count(p, delta)
	}
}

func (d *deployment) set(object *appsv1.Deployment) {
	d.Deployment = object
	replicaSet := &metav1.ObjectMeta{Name: d.Name + "-" + hashOf(&d.Spec.Template)}
	replicaSet.UID = d.replicaSetUID(replicaSet.Name)
	owner := metav1.NewControllerRef(replicaSet, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
	d.template = newTemplate(&d.Spec.Template, d.Namespace, appsv1.DefaultDeploymentUniqueLabelKey, owner)
}

// replicaSetUID is derived, so that a pod's owner reference is enough to find its Deployment.
func (d *deployment) replicaSetUID(name string) types.UID {
	return types.UID(uuid.NewSHA1(uuid.Nil, []byte(string(d.UID)+name)).String())
}

func (c *Cluster) deploymentOf(namespace string, owner *metav1.OwnerReference) *deployment {
	name := owner.Name[:max(strings.LastIndexByte(owner.Name, '-'), 0)]
	if d := c.deployments[namespace+"/"+name]; d != nil && d.replicaSetUID(owner.Name) == owner.UID {
		return d
	}
	return nil
}

func (c *Cluster) applyDeployment(next *appsv1.Deployment) string {
	d := c.deployments[keyOf(next)]
	if d == nil {
		c.deploymentTable.put(next)
		c.trackDeployment(next)
		return created
	}
	if inherit(next, d); equality.Semantic.DeepEqual(next, d.Deployment) {
		return unchanged
	}
	c.deploymentTable.put(next)
	c.recount(d.pods.items(), func() { d.set(next) })
	c.work.deployments.add(d)
	return configured
}

func (c *Cluster) trackDeployment(object *appsv1.Deployment) {
	d := &deployment{}
	d.set(object)
	c.deployments[keyOf(d)] = d
	c.work.deployments.add(d)
}

func (c *Cluster) deleteDeployment(key string) string {
	d := c.deployments[key]
	if d == nil {
		return notFound
	}
	owned := d.pods.items()
	for _, p := range c.namespace(d.Namespace).pods.items() {
		if pods.IsReleased(p.Pod) && slices.ContainsFunc(p.OwnerReferences, func(owner metav1.OwnerReference) bool { return c.deploymentOf(p.Namespace, &owner) == d }) {
			owned = append(owned, p)
		}
	}
	c.orphan(owned, func() { delete(c.deployments, key) })
	c.deploymentTable.remove(key)
	c.work.deployments.remove(d)
	return deleted
}

func (c *Cluster) syncDeployment(d *deployment) {
	want := int(*d.Spec.Replicas)
	surge, unavailable := d.allowances()
	for d.current.active() > want {
		c.deletePod(d.current.nextToDelete(), nil)
	}
	for d.old.active() > 0 {
		p := d.old.nextToDelete()
		if p.healthy() && d.old.ready.len()+d.current.ready.len() <= want-unavailable {
			break
		}
		c.deletePod(p, nil)
	}
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && d.old.terminating > 0 || !c.admits(&d.template.example) {
		return
	}
	for d.current.active() < want && d.current.active()+d.old.active() < want+surge {
		c.createPod(new(d.template.example))
	}
}

func (d *deployment) allowances() (surge, unavailable int) {
	want := int(*d.Spec.Replicas)
	if d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return 0, want
	}
	rolling := cmp.Or(d.Spec.Strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	quarter := new(intstr.FromString("25%"))
	surge, unavailable = scaled(cmp.Or(rolling.MaxSurge, quarter), want, true), scaled(cmp.Or(rolling.MaxUnavailable, quarter), want, false)
	if surge == 0 && unavailable == 0 {
		return 0, 1
	}
	return surge, unavailable
}
