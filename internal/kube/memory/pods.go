package memory

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// Pods returns all pods, by namespace and name. They must not be changed.
func (c *Cluster) Pods() []*corev1.Pod {
	// A stopped cluster keeps the reasons that it had.
	_ = c.do(func() error { c.refreshReasons(); return nil })
	c.mu.Lock()
	all := slices.AppendSeq(make([]*corev1.Pod, 0, len(c.pods)), maps.Values(c.podTable.objects))
	c.mu.Unlock()
	slices.SortFunc(all, pods.CompareNames)
	return all
}

// PodStatus sums a pod up as Pending, Starting, Running, Terminating, Succeeded or Failed.
// The reason says why a pending pod has no node.
func PodStatus(pod *corev1.Pod) (status, reason string) {
	switch {
	case pod.DeletionTimestamp != nil:
		return "Terminating", ""
	case pod.Status.Phase != corev1.PodPending:
		return string(pod.Status.Phase), ""
	case pod.Spec.NodeName == "":
		return "Pending", pods.Condition(pod, corev1.PodScheduled).Message
	default:
		return "Starting", ""
	}
}

// ListPods implements kube.Cluster.
func (c *Cluster) ListPods(ctx context.Context, nodeName string) ([]*corev1.Pod, error) {
	var onNode []*corev1.Pod
	err := c.call(ctx, func() error {
		if n := c.nodes[nodeName]; n != nil {
			for p := range n.pods.backward() {
				onNode = append(onNode, p.Pod)
			}
		}
		return nil
	})
	if err == nil && nodeName == "" {
		return slices.DeleteFunc(c.Pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }), nil
	}
	slices.SortFunc(onNode, pods.CompareNames)
	return onNode, err
}

// GetPod implements kube.Cluster.
func (c *Cluster) GetPod(ctx context.Context, namespace, name string) (found *corev1.Pod, err error) {
	err = c.call(ctx, func() error {
		p, err := c.findPod(namespace, name)
		if err == nil {
			found = p.Pod
		}
		return err
	})
	return found, err
}

// DeletePod implements kube.Cluster.
func (c *Cluster) DeletePod(ctx context.Context, pod *corev1.Pod, graceSeconds int64) error {
	return c.call(ctx, func() error {
		p, err := c.findSamePod(pod)
		if err == nil {
			c.deletePod(p, &graceSeconds)
		}
		return err
	})
}

// PatchPod implements kube.Cluster.
func (c *Cluster) PatchPod(ctx context.Context, before, after *corev1.Pod) error {
	patch, err := kube.PodPatch(before, after)
	if err != nil {
		return err
	}
	return c.call(ctx, func() error {
		p, err := c.findPod(before.Namespace, before.Name)
		if err != nil {
			return err
		}
		if p.ResourceVersion != before.ResourceVersion {
			return apierrors.NewConflict(corev1.Resource("pods"), p.Name, errChanged)
		}
		next := &corev1.Pod{}
		if err := applyPatch(&corev1.Pod{ObjectMeta: p.ObjectMeta}, patch, next); err != nil {
			return err
		}
		next.Spec, next.Status = p.Spec, p.Status
		c.rewritePod(p, next)
		return nil
	})
}

// UpdatePod changes any part of a pod but its identity. The kubelet leaves the status of a started pod as edit
// sets it, and a finalizer holds a deleted pod. Edit must not call the Cluster.
func (c *Cluster) UpdatePod(namespace, name string, edit func(*corev1.Pod)) error {
	return c.do(func() error {
		p, err := c.findPod(namespace, name)
		if err != nil {
			return err
		}
		next := p.DeepCopy()
		edit(next)
		inherit(next, p)
		if !equality.Semantic.DeepEqual(next, p.Pod) {
			c.rewritePod(p, next.DeepCopy())
		}
		return nil
	})
}

func (c *Cluster) findPod(namespace, name string) (*pod, error) {
	if p := c.pods[namespace+"/"+name]; p != nil {
		return p, nil
	}
	return nil, apierrors.NewNotFound(corev1.Resource("pods"), name)
}

func (c *Cluster) findSamePod(asked *corev1.Pod) (*pod, error) {
	p, err := c.findPod(asked.Namespace, asked.Name)
	if err != nil {
		return nil, err
	}
	return p, checkUID("pods", p, asked)
}

// deletePod starts a pod's termination, or shortens it. A nil grace means the pod's own.
func (c *Cluster) deletePod(p *pod, graceSeconds *int64) {
	grace := *cmp.Or(graceSeconds, new(pods.GraceSeconds(p.Pod)))
	switch {
	case p.Spec.NodeName == "" || pods.IsFinished(p.Pod):
		grace = 0
	case grace < 0:
		grace = 1
	}
	if grace == 0 && len(p.Finalizers) == 0 {
		c.removePod(p)
		return
	}
	began := now().Time
	if p.terminating() {
		if grace >= pods.DeletionGraceSeconds(p.Pod) {
			return
		}
		began = pods.DeletedAt(p.Pod)
	}
	c.changePod(p, func(next *corev1.Pod) {
		next.DeletionTimestamp, next.DeletionGracePeriodSeconds = new(metav1.NewTime(began.Add(pods.Seconds(grace)))), &grace
	})
}
