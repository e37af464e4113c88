package simulation

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
)

// kubelets is the cluster as the machines see it.
type kubelets struct {
	kube.Cluster
	*executor

	edit atomic.Pointer[func(*corev1.Node)]
	// clockAhead is set before the first machine is made.
	clockAhead time.Duration
}

// byOwnClock moves the times that a kubelet has just written.
func (k *kubelets) byOwnClock(node *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	if now := metav1.Now().Rfc3339Copy(); k.clockAhead != 0 && kube.ReadyCondition(node).Status == "" {
		// The cluster would add it, with its own time.
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: now, LastTransitionTime: now,
		})
	}
	for i := range node.Status.Conditions {
		c := &node.Status.Conditions[i]
		for _, stamp := range []*time.Time{&c.LastHeartbeatTime.Time, &c.LastTransitionTime.Time} {
			// Unknown is what the control plane writes.
			if time.Since(*stamp).Abs() < time.Second && c.Status != corev1.ConditionUnknown {
				*stamp = stamp.Add(k.clockAhead)
			}
		}
	}
	return node
}

func (k *kubelets) CreateNode(ctx context.Context, node *corev1.Node) error {
	k.yield(node.Name, "registers")
	if edit := k.edit.Load(); edit != nil {
		node = node.DeepCopy()
		(*edit)(node)
	}
	return k.Cluster.CreateNode(ctx, k.byOwnClock(node))
}

func (k *kubelets) PatchNode(ctx context.Context, before, after *corev1.Node) error {
	k.yield(after.Name, "patches its Node")
	return k.Cluster.PatchNode(ctx, before, after)
}

func (k *kubelets) ReportNodeStatus(ctx context.Context, node *corev1.Node) error {
	k.yield(node.Name, "reports")
	return k.Cluster.ReportNodeStatus(ctx, k.byOwnClock(node))
}

func (n *network) CreateEvent(ctx context.Context, event *corev1.Event) error {
	if n.refusesEvents.Load() {
		return errDown
	}
	return n.Cluster.CreateEvent(ctx, event)
}

func (n *network) WatchScheduling(ctx context.Context, podChanged kube.Handler[*corev1.Pod], otherChanged func()) (kube.Scheduling, error) {
	n.schedulingWatches.Add(1)
	return n.Cluster.WatchScheduling(ctx, podChanged, otherChanged)
}

func TestTheAutoscalerWatchesPodsOnlyOnceAGroupIsAutoscaled(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 0")
		w.deploy("shop", 1)
		w.pass(time.Hour)
		require.Zero(w, w.network.schedulingWatches.Load())

		web.apply("autoscaling: {max_node_count: 1}")
		web.await("NodeAvailable")
		require.EqualValues(w, 1, w.network.schedulingWatches.Load())
	})
}
