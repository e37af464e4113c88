package drainer

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Setting and lifting share a key, so that one never overtakes the other.
func cordonKey(n *group.Node) loop.Key {
	return loop.Key{Action: "set or lift the cordon", Subject: n.Name}
}

// cordon reports whether the Node is cordoned, and cordons it if not.
func (d *drain) cordon() (bool, error) {
	s, n, node := d.step, d.n, d.node
	last, running := loop.Recall[time.Time](s, cordonKey(n))
	if running {
		return false, nil
	}
	d.setCordon = last.Done && last.Value.Equal(n.Drain.StartedAt)
	if node.Spec.Unschedulable && metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
		return true, nil
	}
	drained := n.ReliesOnCordon()
	sameDrain := loop.IfNode(n, func(latest *group.Node) bool { return latest.MustBeEmpty() && latest.ReliesOnCordon() == drained })
	set := loop.Await(s, cordonKey(n), fmt.Sprint("set ", node.ResourceVersion, n.Drain.StartedAt, n.Drain.Done), sameDrain, func(ctx context.Context) (time.Time, error) {
		return n.Drain.StartedAt, kube.EditNode(ctx, d.cluster, node, func(node *corev1.Node) {
			// A drained node counts as empty for as long as it has its cordon. If it has lost that, it must be drained again
			// before it gets a new one.
			if !drained || node.Spec.Unschedulable {
				kube.Cordon(node)
				kube.ExcludeFromLoadBalancers(node)
			}
		})
	})
	return false, set.Err
}

// keepCordoned keeps a drained node empty. One that somebody has uncordoned, or whose Node has registered since, may
// have pods again.
func (d *drain) keepCordoned() {
	switch s, n, node := d.step, d.n, d.node; {
	case node == nil:
	case n.ReliesOnCordon() && !node.Spec.Unschedulable:
		// The cache may be stale, and lack a cordon that another replica has set.
		key := loop.Key{Action: "look for the cordon", Subject: n.Name}
		live := loop.Await(s, key, fmt.Sprint(s.Group.Version, " ", node.ResourceVersion), loop.ReadOnly, func(ctx context.Context) (*corev1.Node, error) {
			return kube.ReadOwn(ctx, d.cluster, n.Name, n.Identity())
		})
		if live.Value != nil && !live.Value.Spec.Unschedulable {
			s.Record(n.Name, &v1.DrainStarted{})
		}
	case !n.Retired():
		_, _ = d.cordon()
	}
}

// uncordon lifts Drover's cordon from a node that is to take pods, however late that cordon arrived. It also withdraws
// the request of a hook that nobody waits for any more.
func (d *drain) uncordon() {
	s, n := d.step, d.n
	var version string
	switch cached := d.node; {
	case n.Uncordoning:
		version = "return"
	case cached != nil && (metav1.HasAnnotation(cached.ObjectMeta, kube.AnnotationCordon) || metav1.HasAnnotation(cached.ObjectMeta, annotationHookRun)):
		version = "lift " + cached.ResourceVersion
	default:
		return
	}
	takesPods := loop.IfNode(n, func(latest *group.Node) bool { return !latest.MustBeEmpty() && !latest.Hooks.BeforeReady })
	lifted := loop.Do(s, cordonKey(n), version, takesPods, func(ctx context.Context) error {
		// The cache may not show the cordon yet.
		node, err := kube.ReadOwn(ctx, d.cluster, n.Name, n.Identity())
		if err != nil {
			return err
		}
		return kube.EditNode(ctx, d.cluster, node, func(node *corev1.Node) {
			kube.LiftCordon(node)
			endHookRun(node)
		})
	})
	// An abandoned node leaves the group next, and nobody would take its pods back then.
	if lifted.Done && n.Uncordoning && !slices.ContainsFunc(d.index.releasedPods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == n.Name }) {
		s.Record(n.Name, &v1.NodeUncordoned{})
	}
}
