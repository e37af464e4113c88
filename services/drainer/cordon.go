package drainer

import (
	"context"
	"fmt"
	"slices"
	"strings"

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
func (d *drainer) cordon(s *loop.Step, n *group.Node, node *corev1.Node) (bool, error) {
	if _, running := loop.Recall[struct{}](s, cordonKey(n)); running {
		return false, nil
	}
	if node.Spec.Unschedulable && metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
		return true, nil
	}
	drained := n.ReliesOnCordon()
	sameDrain := loop.IfNode(n, func(latest *group.Node) bool { return latest.MustBeEmpty() && latest.ReliesOnCordon() == drained })
	set := loop.Do(s, cordonKey(n), fmt.Sprint("set ", node.ResourceVersion, n.Drain.StartedAt, n.Drain.Done), sameDrain, func(ctx context.Context) error {
		return kube.EditNode(ctx, d.cluster, node, func(node *corev1.Node) {
			// A drained node counts as empty for as long as it has its cordon. If it has lost that, it must be drained again
			// before it gets a new one.
			if !drained || node.Spec.Unschedulable {
				setCordon(node)
			}
		})
	})
	return false, set.Err
}

// keepCordoned keeps a drained node empty. One that somebody has uncordoned, or whose Node has registered since, may
// have pods again.
func (d *drainer) keepCordoned(s *loop.Step, n *group.Node) {
	switch node := kube.Own(d.nodes.Get(n.Name), n.Identity()); {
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
		_, _ = d.cordon(s, n, node)
	}
}

// uncordon lifts Drover's cordon from a node that is to take pods, however late that cordon arrived.
func (d *drainer) uncordon(s *loop.Step, n *group.Node) {
	var version string
	switch cached := kube.Own(d.nodes.Get(n.Name), n.Identity()); {
	case n.Uncordoning:
		version = "return"
	case cached != nil && metav1.HasAnnotation(cached.ObjectMeta, kube.AnnotationCordon):
		version = "lift " + cached.ResourceVersion
	default:
		return
	}
	takesPods := loop.IfNode(n, func(latest *group.Node) bool { return !latest.MustBeEmpty() })
	lifted := loop.Do(s, cordonKey(n), version, takesPods, func(ctx context.Context) error {
		// The cache may not show the cordon yet.
		node, err := kube.ReadOwn(ctx, d.cluster, n.Name, n.Identity())
		if err != nil {
			return err
		}
		return kube.EditNode(ctx, d.cluster, node, kube.LiftCordon)
	})
	if lifted.Done && n.Uncordoning {
		s.Record(n.Name, &v1.NodeUncordoned{})
	}
}

func setCordon(node *corev1.Node) {
	ours := strings.Fields(node.Annotations[kube.AnnotationCordon])
	if !node.Spec.Unschedulable {
		node.Spec.Unschedulable = true
		ours = append(ours, kube.CordonUnschedulable)
	}
	if !metav1.HasLabel(node.ObjectMeta, corev1.LabelNodeExcludeBalancers) {
		metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelNodeExcludeBalancers, "true")
		ours = append(ours, kube.CordonLoadBalancers)
	}
	slices.Sort(ours)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, kube.AnnotationCordon, strings.Join(slices.Compact(ours), " "))
}
