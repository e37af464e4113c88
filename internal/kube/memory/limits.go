package memory

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The limits on what Apply and Delete take.
const (
	// maxManifestBytes limits the text of one call. With its YAML aliases expanded it may be four times as long.
	maxManifestBytes = 1 << 20
	// maxPods limits the pods that all workloads together ask for, with each DaemonSet counted on every node.
	maxPods = 100_000
	// maxPodBytes limits the encoded size of those pods.
	maxPodBytes = 256 << 20
)

// checkLimits refuses manifests that would take the cluster past its limits, or further past them.
func (c *Cluster) checkLimits(objects []manifest) error {
	before, growth := c.barePods, podTotals{}
	for _, d := range c.deployments {
		before.add(c.totalsOf(d.Deployment), +1)
	}
	for _, d := range c.daemonSets {
		before.add(c.totalsOf(d.DaemonSet), +1)
	}
	for _, m := range objects {
		growth.add(c.totalsOf(m.object), +1)
		growth.add(c.totalsOf(c.replacedBy(m.object)), -1)
	}
	if pods := before.pods + growth.pods; growth.pods > 0 && pods > maxPods {
		return fmt.Errorf("the workloads would have %d pods, and the embedded cluster holds %d; lower their replicas, or delete some", pods, maxPods)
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
		if p := c.pods[key]; p != nil && p.isBare() {
			return p.Pod
		}
	}
	return nil
}

type podTotals struct{ pods, bytes int }

func (f *podTotals) add(other podTotals, times int) {
	f.pods += times * other.pods
	f.bytes += times * other.bytes
}

func (c *Cluster) totalsOf(object metav1.Object) (total podTotals) {
	switch object := object.(type) {
	case *appsv1.Deployment:
		total.add(podTotals{1, object.Spec.Template.Size()}, int(*object.Spec.Replicas))
	case *appsv1.DaemonSet:
		total.add(podTotals{1, object.Spec.Template.Size()}, max(len(c.nodeTable.objects), 1))
	case *corev1.Pod:
		total = podTotals{1, object.Size()}
	}
	return total
}
