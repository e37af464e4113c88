package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/version"
)

// callTimeout bounds each call. The client's own timeout would also cut every watch short.
const callTimeout = 30 * time.Second

func (c *client) Version(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := c.core.RESTClient().Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Raw()
	if err != nil {
		return "", err
	}
	var info version.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return "", fmt.Errorf("read the control plane's version: %w", err)
	}
	// Vendors decorate the Minor field, as in "33+".
	parsed, err := utilversion.ParseGeneric(info.GitVersion)
	if err != nil {
		return "", fmt.Errorf("read the control plane's version: %w", err)
	}
	return fmt.Sprintf("%d.%d", parsed.Major(), parsed.Minor()), nil
}

func (c *client) GetNode(ctx context.Context, name string) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	node, err := c.core.Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		err = cmp.Or(c.confirmUID(ctx), err)
	}
	if err != nil {
		return nil, err
	}
	return node, nil
}

func (c *client) CreateNode(ctx context.Context, node *corev1.Node) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// Encoding sets and clears the object's kind, and the caller may share it.
	_, err := c.core.Nodes().Create(ctx, node.DeepCopy(), metav1.CreateOptions{})
	return err
}

func (c *client) ReportNodeStatus(ctx context.Context, node *corev1.Node) error {
	if node.ResourceVersion == "" {
		// The API server would take this for "any version".
		return apierrors.NewConflict(corev1.Resource("nodes"), node.Name, errors.New("the report names no resource version"))
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := c.core.Nodes().UpdateStatus(ctx, node.DeepCopy(), metav1.UpdateOptions{})
	return err
}

func (c *client) PatchNode(ctx context.Context, before, after *corev1.Node) error {
	if before.ResourceVersion == "" {
		// The API server would take this for "any version".
		return apierrors.NewConflict(corev1.Resource("nodes"), before.Name, errors.New("the patch names no resource version"))
	}
	patch, err := NodePatch(before, after)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err = c.core.Nodes().Patch(ctx, before.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}

func (c *client) DeleteNode(ctx context.Context, node *corev1.Node) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.core.Nodes().Delete(ctx, node.Name, deleteOnly(node.UID, nil))
}

func (c *client) ListPods(ctx context.Context, nodeName string) ([]*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	onNode := fields.OneTermEqualSelector("spec.nodeName", nodeName).String()
	list, err := c.core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: onNode})
	if err != nil {
		return nil, err
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}

func (c *client) GetPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pod, err := c.core.Pods(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return pod, nil
}

func (c *client) EvictPod(ctx context.Context, pod *corev1.Pod, graceSeconds *int64) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: new(deleteOnly(pod.UID, graceSeconds)),
	}
	// The typed call would wait for each Retry-After, up to ten times.
	err := c.core.RESTClient().Post().
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()

	// An overloaded API server answers 429 too, so only the cause tells.
	if cause, refused := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); refused {
		return fmt.Errorf("%w: %s", ErrRefusedByBudget, cause.Message)
	}
	return err
}

func (c *client) DeletePod(ctx context.Context, pod *corev1.Pod, graceSeconds int64) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.core.Pods(pod.Namespace).Delete(ctx, pod.Name, deleteOnly(pod.UID, &graceSeconds))
}

// deleteOnly makes a delete fail if another object has since taken the name of the one with this UID.
func deleteOnly(uid types.UID, graceSeconds *int64) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &uid}, GracePeriodSeconds: graceSeconds}
}

func (c *client) CreateEvent(ctx context.Context, event *corev1.Event) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := c.core.Events(event.Namespace).Create(ctx, event, metav1.CreateOptions{})
	return err
}
