package memory

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The limits on what Apply and Delete take.
const (
	// MaxManifestBytes limits the text of one call. With its YAML aliases expanded it may be four times as long.
	MaxManifestBytes = 1 << 20
	// MaxPods limits the pods that all workloads together ask for, with each DaemonSet counted on every node.
	MaxPods = 100_000
	// maxPodBytes limits the encoded size of those pods.
	maxPodBytes = 256 << 20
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
	return c.each(objects, c.checkLimits, func(object metav1.Object) string {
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
		c.createPod(next, demandOf(&next.Spec))
		return created
	}
	spec := next.Spec
	if spec.NodeName == "" {
		spec.NodeName = p.Spec.NodeName
	}
	if p.terminating() || !equality.Semantic.DeepEqual(spec, p.Spec) {
		c.removePod(p)
		c.createPod(next, demandOf(&next.Spec))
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

// checkLimits refuses manifests that would take the cluster past its limits, or further past them.
func (c *Cluster) checkLimits(objects []manifest) error {
	var before, growth footprint
	for _, d := range c.deployments {
		before.add(c.footprintOf(d.Deployment), +1)
	}
	for _, d := range c.daemonSets {
		before.add(c.footprintOf(d.DaemonSet), +1)
	}
	for _, p := range c.pods {
		if p.deployment == nil && p.daemonSet == nil && !p.terminating() {
			before.add(c.footprintOf(p.Pod), +1)
		}
	}
	for _, m := range objects {
		growth.add(c.footprintOf(m.object), +1)
		growth.add(c.footprintOf(c.replacedBy(m.object)), -1)
	}
	if pods := before.pods + growth.pods; growth.pods > 0 && pods > MaxPods {
		return fmt.Errorf("the workloads would have %d pods, and the embedded cluster holds %d; lower their replicas, or delete some", pods, MaxPods)
	}
	if bytes := before.bytes + growth.bytes; growth.bytes > 0 && bytes > maxPodBytes {
		return fmt.Errorf("the workloads' pods would take %d MiB, and the embedded cluster holds %d MiB; use fewer replicas or shorter templates",
			bytes>>20, maxPodBytes>>20)
	}
	return nil
}

// replacedBy returns the stored workload of the same kind and name, or nil.
func (c *Cluster) replacedBy(object metav1.Object) metav1.Object {
	switch key := keyOf(object); object.(type) {
	case *appsv1.Deployment:
		if d := c.deployments[key]; d != nil {
			return d.Deployment
		}
	case *appsv1.DaemonSet:
		if d := c.daemonSets[key]; d != nil {
			return d.DaemonSet
		}
	case *corev1.Pod:
		if p := c.pods[key]; p != nil {
			return p.Pod
		}
	}
	return nil
}

type footprint struct{ pods, bytes int }

func (f *footprint) add(other footprint, times int) {
	f.pods += times * other.pods
	f.bytes += times * other.bytes
}

func (c *Cluster) footprintOf(object metav1.Object) (total footprint) {
	switch object := object.(type) {
	case *appsv1.Deployment:
		total.add(footprint{1, object.Spec.Template.Size()}, int(*object.Spec.Replicas))
	case *appsv1.DaemonSet:
		total.add(footprint{1, object.Spec.Template.Size()}, max(len(c.nodeTable.objects), 1))
	case *corev1.Pod:
		total = footprint{1, object.Size()}
	}
	return total
}
