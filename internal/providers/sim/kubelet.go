package sim

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
)

// updateNodeStatus makes a machine's Node show its state. KWOK would turn the Node Ready again at once, so it is taken from KWOK
// before it stops being Ready, and given back after. KWOK goes on renewing its lease, which keeps Kubernetes from
// writing a status of its own.
func (p *Provider) updateNodeStatus(ctx context.Context, r *record, state state) error {
	cluster := p.opts.Cluster
	for {
		node, err := kube.ReadOwn(ctx, cluster, r.Node.Name, r.ProviderID)
		if node == nil {
			return err
		}
		managed := node.Annotations[kwokAnnotation] == kwokManaged
		keepDown := isDown(r, state)
		next, status := node.DeepCopy(), statusOf(r, state, node, managed)
		switch {
		case keepDown && managed:
			delete(next.Annotations, kwokAnnotation)
			err = cluster.PatchNode(ctx, node, next)
		case !equality.Semantic.DeepEqual(status, &node.Status):
			next.Status = *status
			err = cluster.ReportNodeStatus(ctx, next)
			if err == nil && managed != keepDown {
				return nil
			}
		case !keepDown && !managed:
			metav1.SetMetaDataAnnotation(&next.ObjectMeta, kwokAnnotation, kwokManaged)
			err = cluster.PatchNode(ctx, node, next)
		default:
			return nil
		}
		if !apierrors.IsConflict(err) && kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
}

// registration returns a new Node that shows the machine's faults from the first, so that nobody sees it healthy.
func (p *Provider) registration(r *record) *corev1.Node {
	node := r.Node.DeepCopy()
	state, _ := r.stateAt(time.Now(), p.opts.BootTime)
	down := isDown(r, state)
	if down {
		delete(node.Annotations, kwokAnnotation)
	}
	node.Status = *statusOf(r, state, node, !down)
	return node
}

func isDown(r *record, state state) bool {
	return state != running || cmp.Or(r.Conditions[corev1.NodeReady], corev1.ConditionTrue) != corev1.ConditionTrue
}

// statusOf returns the status that a Node should have. While KWOK manages the Node, its Ready condition is left alone.
func statusOf(r *record, state state, node *corev1.Node, managed bool) *corev1.NodeStatus {
	status := node.Status.DeepCopy()
	switch state {
	case preempted, cutOff:
		setCondition(status, corev1.NodeReady, corev1.ConditionUnknown, "NodeStatusUnknown")
	case booting:
		setCondition(status, corev1.NodeReady, corev1.ConditionFalse, "KubeletNotReady")
	case running:
		rebooted := status.NodeInfo.BootID != r.Node.Status.NodeInfo.BootID
		if rebooted {
			status.NodeInfo.BootID, status.Conditions = r.Node.Status.NodeInfo.BootID, nil
		}
		if _, set := r.Conditions[corev1.NodeReady]; !set && (rebooted || !managed) {
			setCondition(status, corev1.NodeReady, corev1.ConditionTrue, "KubeletReady")
		}
		for _, kind := range slices.Sorted(maps.Keys(r.Conditions)) {
			setCondition(status, kind, r.Conditions[kind], "Simulated")
		}
	}
	return status
}

// setCondition leaves a condition that has the status as it is, so that its timers run on.
func setCondition(node *corev1.NodeStatus, kind corev1.NodeConditionType, status corev1.ConditionStatus, reason string) {
	now := metav1.Now().Rfc3339Copy()
	condition := corev1.NodeCondition{Type: kind, Status: status, Reason: reason, LastHeartbeatTime: now, LastTransitionTime: now}
	switch i := slices.IndexFunc(node.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); {
	case i < 0:
		node.Conditions = append(node.Conditions, condition)
	case node.Conditions[i].Status != status:
		if status == corev1.ConditionUnknown {
			condition.LastHeartbeatTime = node.Conditions[i].LastHeartbeatTime
		}
		node.Conditions[i] = condition
	}
}
