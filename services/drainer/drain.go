package drainer

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/lifecycle"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// drain is one decision about one node's drain.
type drain struct {
	*drainer

	step      *loop.Step
	n         *group.Node
	allowance *allowance
}

// advance takes the drain as far as it can go: cordon, evict, wait for the pods, wait for their volumes.
func (d *drain) advance() {
	named := d.nodes.Get(d.n.Name)
	node := kube.Own(named, d.n.Identity())
	if node == nil && named != nil {
		d.step.Record(d.n.Name, &v1.NodeDrained{Note: "the Node of this name belongs to another machine, and was left alone"})
		return
	}
	if node != nil {
		if cordoned, err := d.cordon(d.step, d.n, node); !cordoned {
			d.report(kubernetesError("its Node can't be cordoned", err))
			return
		}
	}
	cached := d.pods.Indexed(d.n.Name)
	if node != nil && d.optional() && !d.recheck(node, cached) {
		return
	}
	rules := podRules{
		node: node, drain: d.n.Drain, forced: d.forced(), stuckAfter: d.limits.GetStuckPodTimeout().AsDuration(), clusterAhead: kube.ClockAhead(d.cluster, d.step.Now),
	}
	pods := rules.sort(cached, d.step.Now)
	d.step.WakeAt(pods.nextRelease)
	if pods.remaining() > 0 {
		blocker := d.remove(pods.nextToGo())
		if !d.timeOut(pods.remaining(), blocker) {
			d.report(blocker)
		}
		return
	}
	if note, detached := d.awaitVolumes(rules, pods.staying); detached {
		d.finish(rules, note)
	}
}

// forced reports whether budgets no longer count. Only the log can say so.
func (d *drain) forced() bool { return lifecycle.DeletesPods(d.step.Group, d.n) }

// timeOut records the end of the drain's timeout, and reports whether it has.
func (d *drain) timeOut(remainingPods int, blocker *v1.DrainBlocked) bool {
	deadline, deletesPods := lifecycle.NextDrainTimeout(d.step.Group, d.n)
	if !d.step.Reached(deadline) {
		return false
	}
	if d.isNews(blocker) {
		d.step.Record(d.n.Name, blocker)
	}
	d.step.Record(d.n.Name, &v1.DrainTimedOut{DeletesPods: deletesPods, RemainingPods: int32(remainingPods)})
	return true
}

// finish reads the cluster live, because the caches may lack a pod that was bound just before the cordon.
func (d *drain) finish(rules podRules, note string) {
	n, optional := d.n, rules.node != nil && d.optional()
	confirmed := loop.Do(d.step, loop.Key{Action: "confirm the drain", Subject: n.Name}, n.Drain.StartedAt.String(), loop.ReadOnly, func(ctx context.Context) error {
		if rules.node == nil {
			if node, err := kube.ReadOwn(ctx, d.cluster, n.Name, n.Identity()); node != nil || err != nil {
				return cmp.Or(err, errors.New("the Node has just registered"))
			}
		}
		live, err := d.cluster.ListPods(ctx, n.Name)
		if err != nil || rules.sort(live, d.loop.Now()).remaining() > 0 || optional && pods.WhyPinned(rules.node, live) != "" {
			return cmp.Or(err, errors.New("a pod has just arrived"))
		}
		return nil
	})
	if !confirmed.Done {
		d.report(kubernetesError("its pods can't be confirmed gone", confirmed.Err))
		return
	}
	if rules.node != nil && rules.unreachable() {
		note = "the node is unreachable, so its pods end with its machine"
	}
	d.step.Record(n.Name, &v1.NodeDrained{Note: note})
}

func (d *drain) report(blocker *v1.DrainBlocked) {
	if d.isNews(blocker) && d.step.Reached(d.n.Drain.NextReportAt()) {
		d.step.Record(d.n.Name, blocker)
	}
}

// isNews reports whether the blocker differs from the one in the log. Two errors of Kubernetes count as the same, because
// their texts vary from try to try.
func (d *drain) isNews(blocker *v1.DrainBlocked) bool {
	switch known := d.n.Drain.Blocker; {
	case blocker == nil:
		return false
	case blocker.GetKind() != known.GetKind() || blocker.GetPod() != known.GetPod():
		return true
	default:
		return blocker.GetKind() != v1.DrainBlocked_KUBERNETES_ERROR && !proto.Equal(blocker, known)
	}
}

func kubernetesError(trouble string, err error) *v1.DrainBlocked {
	if err == nil {
		return nil
	}
	return &v1.DrainBlocked{Kind: v1.DrainBlocked_KUBERNETES_ERROR, Detail: trouble + ": " + group.ShortError(err)}
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }
