package drainer

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// awaitVolumes reports whether the drain may end, with a note if it gave up on a volume.
func (d *drain) awaitVolumes(rules podRules, staying []*corev1.Pod) (note string, done bool) {
	attached := d.volumesToDetach(staying)
	if len(attached) == 0 || rules.unreachable() {
		return "", true
	}
	blocker := &v1.DrainBlocked{Kind: v1.DrainBlocked_VOLUME_ATTACHED, Detail: slices.Min(attached)}
	limit := d.limits.GetVolumeDetachTimeout().AsDuration()
	switch since := d.n.Drain.VolumesSince; {
	case since.IsZero():
		// This report skips the rate limit, because the timeout for volumes starts with it.
		d.step.Record(d.n.Name, blocker)
	case d.step.Reached(since.Add(limit)):
		return "volume " + blocker.GetDetail() + " did not detach within " + limit.String(), true
	default:
		d.report(blocker)
	}
	return "", false
}

// attachedVolumes are those that other nodes' pods may be waiting for.
func (d *drain) attachedVolumes() []string {
	return d.volumesToDetach(slices.DeleteFunc(d.pods.Indexed(d.n.Name), func(pod *corev1.Pod) bool { return !pods.BelongsToNode(pod) }))
}

// volumesToDetach leaves out the volumes of pods that stay on the node, which will never detach.
func (d *drain) volumesToDetach(staying []*corev1.Pod) []string {
	inUse := map[string]bool{}
	for _, pod := range staying {
		for _, volume := range pod.Spec.Volumes {
			if claim := d.claims.Get(pod.Namespace + "/" + pods.ClaimName(pod, &volume)); claim != nil {
				inUse[claim.Spec.VolumeName] = true
			}
		}
	}
	var attached []string
	for _, attachment := range d.attachments.Indexed(d.n.Name) {
		name := cmp.Or(ptr.Deref(attachment.Spec.Source.PersistentVolumeName, ""), attachment.Name)
		if attachment.Status.Attached && !inUse[name] {
			attached = append(attached, name)
		}
	}
	return attached
}
