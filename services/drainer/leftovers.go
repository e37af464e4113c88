package drainer

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// isLeftover reports whether a pod would linger on a deleted machine's Node, and keep its successor from starting.
func isLeftover(pod *corev1.Pod) bool { return !pods.IsFinished(pod) && !pods.BelongsToNode(pod) }

// cleanUp sees to what a deleted machine leaves behind. Kubernetes would take minutes over its pods and volumes, and would
// never give up the claims of its local volumes.
func (d *drain) cleanUp() {
	deadline := d.n.Leftovers.Since.Add(d.limits.GetVolumeDetachTimeout().AsDuration())
	switch {
	case d.n.AwaitsDetach():
		d.detachVolumes(deadline)
	case d.node != nil && d.node.DeletionTimestamp == nil:
		// Pods that tolerate everything could land on the Node again, until the provisioner has deleted it.
	case d.cleanUpStep("delete the pods that are left", d.deleteLeftoverPods):
		d.deleteClaims()
	}
}

// cleanUpStep reports whether the step is done.
func (d *drain) cleanUpStep(action string, run func(context.Context) error) bool {
	outcome := loop.Do(d.step, loop.Key{Action: action, Subject: d.n.Name}, "", loop.IfNode(d.n, (*group.Node).HasLeftovers), run)
	d.report(kubernetesError("Drover can't "+action, outcome.Err))
	return outcome.Done
}

func (d *drain) detachVolumes(deadline time.Time) {
	marked := d.cleanUpStep("mark the Node out of service", func(ctx context.Context) error {
		if err := kube.EditNode(ctx, d.cluster, d.node, func(node *corev1.Node) {
			if !kube.HasTaint(node.Spec.Taints, kube.OutOfServiceTaint) {
				node.Spec.Taints = append(node.Spec.Taints, kube.OutOfServiceTaint)
			}
		}); err != nil {
			return err
		}
		// A volume stays attached for as long as a pod there has it.
		return d.deleteLeftoverPods(ctx)
	})
	switch attached := d.attachedVolumes(); {
	case !marked:
	case len(attached) == 0 || d.node == nil:
		d.step.Record(d.n.Name, &v1.VolumesDetached{})
	case d.step.Reached(deadline):
		d.step.Record(d.n.Name, &v1.VolumesDetached{Note: "volume " + slices.Min(attached) + " did not detach"})
	default:
		d.report(&v1.DrainBlocked{Kind: v1.DrainBlocked_VOLUME_ATTACHED, Detail: slices.Min(attached)})
	}
}

// deleteLeftoverPods gives them no grace, since no kubelet is left to confirm their end.
func (d *drain) deleteLeftoverPods(ctx context.Context) error {
	named, err := d.cluster.GetNode(ctx, d.n.Name)
	if err == nil && kube.Own(named, d.n.Identity()) == nil {
		// Another machine has taken the name, and the pods are its own.
		return nil
	}
	if kube.IgnoreNotFound(err) != nil {
		return err
	}
	live, err := d.cluster.ListPods(ctx, d.n.Name)
	if err != nil {
		return err
	}
	return d.deletePods(ctx, slices.DeleteFunc(live, func(pod *corev1.Pod) bool { return !isLeftover(pod) }))
}

func (d *drain) deletePods(ctx context.Context, toDelete []*corev1.Pod) error {
	for _, pod := range toDelete {
		if err := d.cluster.DeletePod(ctx, pod, 0); !isGone(err) {
			return err
		}
	}
	return nil
}

// isGone reports whether a deletion by UID has left no such object.
func isGone(err error) bool { return kube.IgnoreNotFound(err) == nil || apierrors.IsConflict(err) }

// deleteClaims gives up the claims of the lost local volumes, and then the pods that wait for them. A StatefulSet makes both anew.
func (d *drain) deleteClaims() {
	lost, deleted := d.lostVolumes(), &v1.LeftoversDeleted{}
	for _, volume := range lost {
		deleted.Claims = append(deleted.Claims, volume.GetClaim())
		namespace, name, _ := strings.Cut(volume.GetClaim(), "/")
		stillAllowed := loop.IfGroup(func(g *group.Group) bool { return g.Strategy.DeletesLocalVolumes })
		outcome := loop.Do(d.step, loop.Key{Action: "delete the claim of " + volume.GetName(), Subject: d.n.Name}, "", stillAllowed, func(ctx context.Context) error {
			if err := d.cluster.DeleteClaim(ctx, namespace, name, types.UID(volume.GetClaimUid())); !isGone(err) {
				return err
			}
			return nil
		})
		if !outcome.Done {
			d.report(kubernetesError("claim "+volume.GetClaim()+" can't be deleted", outcome.Err))
			return
		}
	}
	lingers := func(volume *v1.LocalVolume) bool {
		claim := d.claims.Get(volume.GetClaim())
		return claim != nil && string(claim.UID) == volume.GetClaimUid()
	}
	// Another controller's finalizer may keep a claim for good.
	if slices.ContainsFunc(lost, lingers) && d.step.Before(d.n.Leftovers.Since.Add(2*d.limits.GetVolumeDetachTimeout().AsDuration())) {
		return
	}
	if len(lost) == 0 || d.cleanUpStep("restart the pods of its claims", func(ctx context.Context) error { return d.deletePods(ctx, d.podsWaitingFor(deleted.GetClaims())) }) {
		d.step.Record(d.n.Name, deleted)
	}
}

// lostVolumes returns those whose claims are to be deleted. A volume that another Node reaches by now was no local one after all.
func (d *drain) lostVolumes() (lost []*v1.LocalVolume) {
	if !d.g.Strategy.DeletesLocalVolumes {
		return nil
	}
	d.withVolumes(func(volumes *pods.LocalVolumes) {
		lost = slices.DeleteFunc(slices.Clone(d.n.Leftovers.Drained.GetLocalVolumes()), func(local *v1.LocalVolume) bool {
			volume := d.Volumes.Get(local.GetName())
			return volume != nil && volumes.ReachedByOthers(d.n.Name, volume)
		})
	})
	return lost
}

// podsWaitingFor returns the StatefulSets' pods that have no node, and use one of the claims.
func (d *drain) podsWaitingFor(claims []string) []*corev1.Pod {
	return slices.DeleteFunc(d.pods.Indexed(""), func(pod *corev1.Pod) bool {
		return pods.ControllerKind(pod) != pods.StatefulSetKind || !slices.ContainsFunc(claims, func(claim string) bool { return usesClaim(pod, claim) })
	})
}

// usesClaim takes a claim's namespace/name.
func usesClaim(pod *corev1.Pod, claim string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return pod.Namespace+"/"+pods.ClaimName(pod, &volume) == claim })
}
