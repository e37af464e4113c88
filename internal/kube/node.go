package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// The labels that Drover puts on its Nodes, beside the instance type and the zone.
const (
	LabelGroup       = "drover.dev/node-group"
	LabelGroupID     = "drover.dev/node-group-id"
	LabelRevision    = "drover.dev/revision"
	LabelPreset      = "drover.dev/preset"
	LabelPreemptible = "drover.dev/preemptible"
	// LabelRevisionDigest says what a Node's machine was made from. After a restore its revision's number can't, because
	// the numbers of the lost history are given out again.
	LabelRevisionDigest = "drover.dev/revision-digest"
)

// LabelsPendingTaint keeps pods off a new Node until Drover has added the labels that its kubelet may not set, and
// the cordon of its hooks.
var LabelsPendingTaint = corev1.Taint{Key: "drover.dev/labels-pending", Effect: corev1.TaintEffectNoSchedule}

// OutOfServiceTaint has Kubernetes detach a Node's volumes without waiting for its kubelet. It is safe only once the machine is off.
var OutOfServiceTaint = corev1.Taint{Key: corev1.TaintNodeOutOfService, Value: "nodeshutdown", Effect: corev1.TaintEffectNoExecute}

// SetupTaints are on a new Node until Kubernetes, Drover or a cloud controller has done its part.
var SetupTaints = []corev1.Taint{
	{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule},
	LabelsPendingTaint,
	{Key: "node.cloudprovider.kubernetes.io/uninitialized", Effect: corev1.TaintEffectNoSchedule},
}

const editAttempts = 5

// IgnoreNotFound is for calls whose aim is met if the object is gone.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// EditNode changes a Node's labels, annotations, taints or cordon. It starts from a cached copy, and reads the Node
// again if somebody else wrote first. A Node that is gone is no error.
func EditNode(ctx context.Context, cluster Cluster, node *corev1.Node, edit func(*corev1.Node)) error {
	for attempt := 1; node != nil; attempt++ {
		edited := node.DeepCopy()
		edit(edited)
		if equality.Semantic.DeepEqual(node.ObjectMeta, edited.ObjectMeta) && equality.Semantic.DeepEqual(node.Spec, edited.Spec) {
			return nil
		}
		err := cluster.PatchNode(ctx, node, edited)
		if !apierrors.IsConflict(err) || attempt == editAttempts {
			return IgnoreNotFound(err)
		}
		if node, err = ReadOwn(ctx, cluster, node.Name, IdentityOf(node)); err != nil {
			return err
		}
	}
	return nil
}

// NameOf returns the name of the Node in a change, of which either side may be nil.
func NameOf(before, after *corev1.Node) string { return cmp.Or(after, before).Name }

// ReadyCondition returns a Node's Ready condition, with an empty status if it has none.
func ReadyCondition(node *corev1.Node) corev1.NodeCondition {
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			return condition
		}
	}
	return corev1.NodeCondition{}
}

// KubeletReports reports whether a kubelet still speaks for the Node, which may be nil. Kubernetes turns the Ready condition
// of a silent one to Unknown.
func KubeletReports(node *corev1.Node) bool {
	if node == nil {
		return false
	}
	status := ReadyCondition(node).Status
	return status == corev1.ConditionTrue || status == corev1.ConditionFalse
}

// LastReport returns when a Node's kubelet last reported, by the kubelet's clock.
func LastReport(node *corev1.Node) time.Time {
	ready := ReadyCondition(node)
	if ready.Status == corev1.ConditionUnknown {
		// The control plane wrote this transition.
		return ready.LastHeartbeatTime.Time
	}
	return group.Later(ready.LastHeartbeatTime.Time, ready.LastTransitionTime.Time)
}

var taintEffects = map[v1.NodeTaint_Effect]corev1.TaintEffect{
	v1.NodeTaint_NO_EXECUTE:         corev1.TaintEffectNoExecute,
	v1.NodeTaint_NO_SCHEDULE:        corev1.TaintEffectNoSchedule,
	v1.NodeTaint_PREFER_NO_SCHEDULE: corev1.TaintEffectPreferNoSchedule,
}

// Taints returns a template's taints as Kubernetes has them.
func Taints(taints []*v1.NodeTaint) []corev1.Taint {
	var converted []corev1.Taint
	for _, taint := range taints {
		converted = append(converted, corev1.Taint{Key: taint.GetKey(), Value: taint.GetValue(), Effect: taintEffects[taint.GetEffect()]})
	}
	return converted
}

// HasTaint reports whether one of the taints has this one's key and effect, which is what identifies a taint.
func HasTaint(taints []corev1.Taint, taint corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
}

// RemoveTaints takes the taints with these keys and effects off a Node.
func RemoveTaints(node *corev1.Node, taints ...corev1.Taint) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return HasTaint(taints, taint) })
}

// Heartbeat reports whether a change of a Node is only its kubelet's periodic status report.
func Heartbeat(before, after *corev1.Node) bool {
	sameCondition := func(a, b corev1.NodeCondition) bool {
		return a.Type == b.Type && a.Status == b.Status && a.Reason == b.Reason && a.LastTransitionTime.Equal(&b.LastTransitionTime)
	}
	return before != nil && after != nil && before.UID == after.UID && before.Status.NodeInfo == after.Status.NodeInfo &&
		slices.EqualFunc(before.Status.Conditions, after.Status.Conditions, sameCondition) &&
		maps.Equal(before.Labels, after.Labels) && maps.Equal(before.Annotations, after.Annotations) &&
		before.DeletionTimestamp.Equal(after.DeletionTimestamp) && slices.Equal(before.Finalizers, after.Finalizers) &&
		equality.Semantic.DeepEqual(before.Spec, after.Spec) &&
		equality.Semantic.DeepEqual(before.Status.Allocatable, after.Status.Allocatable)
}

// OnNodeChange returns a handler that passes on the name of each Node that changes by more than a heartbeat.
func OnNodeChange(changed func(name string)) Handler[*corev1.Node] {
	return func(before, after *corev1.Node) {
		if !Heartbeat(before, after) {
			changed(NameOf(before, after))
		}
	}
}
