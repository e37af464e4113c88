package provisioner

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/kubelet"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// ownedAnnotation lists the labels and taints that Drover has put on a Node in place. It is written together with
// them, so it is right even where a crash kept the change out of the log.
const ownedAnnotation = "drover.dev/owned-metadata"

type ownedMetadata struct {
	Labels []string       `json:"labels,omitempty"`
	Taints []corev1.Taint `json:"taints,omitempty"`
}

// steeringTaint keeps evicted pods off a node that they would have to leave again.
var steeringTaint = corev1.Taint{Key: "drover.dev/outdated", Effect: corev1.TaintEffectPreferNoSchedule}

func steersPodsAway(g *group.Group, n *group.Node) bool {
	return g.DueToGo(n) && !g.Deletion.GetAbandon()
}

const cannotLabel = "its labels and taints can't be changed"

// All edits of a Node's labels and taints share a key, so that one never overtakes another.
func metadataKey(n *group.Node) loop.Key { return loop.Key{Action: "label the Node", Subject: n.Name} }

// releaseNode takes Drover's taint off a released Node, and reports whether that is done. It reads the Node live, because
// there is no later chance.
func (p *provisioner) releaseNode(s *loop.Step, n *group.Node) bool {
	name := s.Group.Name
	edited := loop.Do(s, metadataKey(n), "released", whileReleased(n), func(ctx context.Context) error {
		node, err := kube.ReadOwn(ctx, p.Cluster, n.Name, n.Identity())
		if err != nil {
			return err
		}
		return kube.EditNode(ctx, p.Cluster, node, func(node *corev1.Node) {
			kube.RemoveTaints(node, steeringTaint)
			kube.LiftCordon(node)
			addPendingLabels(node, n.Metadata)
			if n.Unconfirmed {
				// It was never really the group's, so the right one may still adopt it.
				kube.UnmarkAdopted(node)
			} else if n.Adopted() {
				markReleased(node, "Group "+name+" was abandoned, and no longer manages this node.")
			}
		})
	})
	reportStall(s, n, cannotLabel, edited.Err)
	return edited.Done
}

// syncMetadata brings a Node's labels and taints up to date.
func (p *provisioner) syncMetadata(s *loop.Step, n *group.Node, node *corev1.Node) {
	g := s.Group
	steer := steersPodsAway(g, n)
	relabel := g.NeedsRelabel(n)
	unlabelled := kube.HasTaint(node.Spec.Taints, kube.LabelsPendingTaint)
	if !relabel && !unlabelled && steer == kube.HasTaint(node.Spec.Taints, steeringTaint) {
		return
	}
	version := fmt.Sprint(g.ResourceVersion, steer, relabel)
	if !relabel {
		// Somebody may take the taint off again, so each version of the Node is edited anew. A relabelling is not: it
		// changes the version itself, and its outcome must still be there afterwards.
		version += node.ResourceVersion
	}
	unchanged := loop.IfGroupAndNode(n, func(latest *group.Group, node *group.Node) bool {
		return steersPodsAway(latest, node) == steer && (!relabel || latest.Metadata == g.Metadata)
	})
	edited := loop.Do(s, metadataKey(n), version, unchanged, func(ctx context.Context) error {
		return kube.EditNode(ctx, p.Cluster, node, func(node *corev1.Node) {
			if n.Hooks.BeforeReady && kube.HasTaint(node.Spec.Taints, kube.LabelsPendingTaint) {
				// Unlike a taint, a cordon lets DaemonSets start, and a hook may need their drivers.
				kube.Cordon(node)
			}
			addPendingLabels(node, n.Metadata)
			if relabel {
				replaceMetadata(node, n.Metadata, g.Metadata)
			}
			if !steer {
				kube.RemoveTaints(node, steeringTaint)
			} else if !kube.HasTaint(node.Spec.Taints, steeringTaint) {
				node.Spec.Taints = append(node.Spec.Taints, steeringTaint)
			}
		})
	})
	reportStall(s, n, cannotLabel, edited.Err)
	if edited.Done && relabel {
		s.Record(n.Name, &v1.NodeRelabeled{})
	}
}

// addPendingLabels opens a new Node to pods in the same edit that gives it the labels which its kubelet may not set.
func addPendingLabels(node *corev1.Node, metadata *group.Metadata) {
	if !kube.HasTaint(node.Spec.Taints, kube.LabelsPendingTaint) {
		return
	}
	for key, value := range metadata.Labels {
		if !kubelet.MaySetLabel(key) {
			metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
		}
	}
	kube.RemoveTaints(node, kube.LabelsPendingTaint)
}

// replaceMetadata swaps Drover's labels and taints for the wanted ones, and keeps what others put there.
func replaceMetadata(node *corev1.Node, recorded, wanted *group.Metadata) {
	var was ownedMetadata
	if json.Unmarshal([]byte(node.Annotations[ownedAnnotation]), &was) != nil {
		was = ownedMetadata{Labels: slices.Collect(maps.Keys(recorded.Labels)), Taints: kube.Taints(recorded.Taints)}
	}
	for _, key := range was.Labels {
		delete(node.Labels, key)
	}
	for key, value := range wanted.Labels {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}

	now := ownedMetadata{Labels: slices.Sorted(maps.Keys(wanted.Labels))}
	wantedTaints := kube.Taints(wanted.Taints)
	for _, taint := range wantedTaints {
		if taint.Effect != corev1.TaintEffectNoExecute {
			now.Taints = append(now.Taints, taint)
		}
	}
	// Adding a NoExecute taint would evict pods past their budgets. What the node has under its key stays instead,
	// so that the node is not opened to the pods that the taint is meant to keep away.
	for _, taint := range node.Spec.Taints {
		standsIn := slices.ContainsFunc(wantedTaints, func(t corev1.Taint) bool { return t.Key == taint.Key && t.Effect == corev1.TaintEffectNoExecute })
		if standsIn && kube.HasTaint(was.Taints, taint) && !kube.HasTaint(now.Taints, taint) {
			now.Taints = append(now.Taints, taint)
		}
	}
	kube.RemoveTaints(node, slices.Concat(was.Taints, now.Taints)...)
	node.Spec.Taints = append(node.Spec.Taints, now.Taints...)

	text, _ := json.Marshal(now)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, ownedAnnotation, string(text))
}
