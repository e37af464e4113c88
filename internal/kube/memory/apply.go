package memory

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	created    = "created"
	configured = "configured"
	unchanged  = "unchanged"
	deleted    = "deleted"
	notFound   = "not found"
)

// Result says what became of one object: created, configured, unchanged, deleted or not found.
type Result struct {
	Kind, Namespace, Name, Outcome string
}

// Apply creates or replaces the Deployments, DaemonSets, Pods and PodDisruptionBudgets in Kubernetes YAML or JSON.
// If any is wrong it changes nothing. A Pod whose spec has changed is deleted and made again at once.
func (c *Cluster) Apply(manifests string) ([]Result, error) {
	objects, err := readManifests(manifests, validateManifest)
	if err != nil {
		return nil, err
	}
	return c.each(objects, c.checkManifests, func(object metav1.Object) string {
		switch object := object.(type) {
		case *appsv1.Deployment:
			return c.applyDeployment(object)
		case *appsv1.DaemonSet:
			return c.applyDaemonSet(object)
		case *corev1.Pod:
			return c.applyPod(object)
		default:
			return c.applyBudget(object.(*policyv1.PodDisruptionBudget))
		}
	})
}

// Delete deletes the objects that the manifests name, and their pods. If any is wrong it changes nothing.
func (c *Cluster) Delete(manifests string) ([]Result, error) {
	objects, err := readManifests(manifests, validateMetadata)
	if err != nil {
		return nil, err
	}
	return c.each(objects, func([]manifest) error { return nil }, func(object metav1.Object) string {
		switch object.(type) {
		case *appsv1.Deployment:
			return c.deleteDeployment(keyOf(object))
		case *appsv1.DaemonSet:
			return c.deleteDaemonSet(keyOf(object))
		case *corev1.Pod:
			return c.deleteBarePod(keyOf(object))
		default:
			return c.deleteBudget(object.GetNamespace(), object.GetName())
		}
	})
}

// each acts on all objects in one step, and has the result on disk before it returns.
func (c *Cluster) each(objects []manifest, check func([]manifest) error, act func(metav1.Object) string) ([]Result, error) {
	var results []Result
	err := c.do(func() error {
		if err := check(objects); err != nil {
			return err
		}
		for _, m := range objects {
			results = append(results, Result{m.kind, m.object.GetNamespace(), m.object.GetName(), act(m.object)})
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	c.saveOrWarn()
	return results, nil
}

func (c *Cluster) applyPod(next *corev1.Pod) string {
	p := c.pods[keyOf(next)]
	if p == nil {
		c.createPod(next)
		return created
	}
	spec := next.Spec
	if spec.NodeName == "" {
		spec.NodeName = p.Spec.NodeName
	}
	if p.terminating() || !equality.Semantic.DeepEqual(spec, p.Spec) {
		c.removePod(p)
		c.createPod(next)
		return configured
	}
	relabelled := *p.Pod
	relabelled.Labels, relabelled.Annotations, relabelled.OwnerReferences = next.Labels, next.Annotations, next.OwnerReferences
	if equality.Semantic.DeepEqual(relabelled.ObjectMeta, p.ObjectMeta) {
		return unchanged
	}
	c.rewritePod(p, &relabelled)
	return configured
}

func (c *Cluster) deleteBarePod(key string) string {
	p := c.pods[key]
	if p == nil {
		return notFound
	}
	c.deletePod(p, nil)
	return deleted
}
