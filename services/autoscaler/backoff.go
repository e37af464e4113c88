package autoscaler

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// shortestBackoff is for a cause that may pass unseen, such as a quota. A pod that has waited longer is backed off for as long
// again, so the time doubles with each try.
const shortestBackoff = 30 * time.Minute

// backOff proposes that the group adds no more nodes for the pods, and gives back those that are empty.
func (s *clusterState) backOff(p *plan, w *waitingPods, t *trial, node string, mayPass bool) *v1.ScaleOutBackedOff {
	g, oldest := t.group, w.pods[0]
	event := &v1.ScaleOutBackedOff{
		PodSignature: w.signature, Pod: nameOf(oldest), PodCount: int64(len(w.pods)), Node: node,
		SchedulerReason: pods.SchedulerReason(slices.MaxFunc(w.pods, func(a, b *corev1.Pod) int { return pods.RefusedAt(a).Compare(pods.RefusedAt(b)) })),
		NewestPod:       timestamppb.New(w.pods[len(w.pods)-1].CreationTimestamp.Time), Circumstances: s.circumstances(g, oldest),
	}
	if g.Mixed() {
		event.Offerings = s.offeringsTried(t, node)
	}
	for _, x := range t.empty {
		if !s.givenBack.Has(x.Name) {
			event.UnusedNodes = append(event.UnusedNodes, x.Name)
			s.givenBack.Insert(x.Name)
		}
	}
	if mayPass {
		event.Until = timestamppb.New(s.Now.Add(max(shortestBackoff, s.clock().Now().Sub(oldest.CreationTimestamp.Time))))
	}
	p.proposalFor(g).add("", event, func(latest *group.Group) bool {
		return slices.ContainsFunc(latest.Scaling.Trials, func(t group.Trial) bool { return t.PodSignature == w.signature })
	})
	return event
}

// mostOfferingsTried bounds the nodes that a mixed group wastes on one pod.
const mostOfferingsTried = 3

// offeringsTried returns those that have not helped, or nil once the whole group is to back off.
func (s *clusterState) offeringsTried(t *trial, node string) (tried []*v1.Offering) {
	tried = slices.Clone(s.backoffs[t.group.ID][t.PodSignature].GetOfferings())
	for _, x := range slices.Concat(t.empty, t.busy) {
		known := slices.ContainsFunc(tried, func(o *v1.Offering) bool { return group.OfferingOf(o) == x.member.Offering })
		if !known && (x.Name == node || s.isEmpty(x.Name)) {
			tried = append(tried, x.member.Offering.Proto())
		}
	}
	if len(tried) >= min(mostOfferingsTried, len(nextVariants(t.group))) {
		return nil
	}
	return tried
}

// whyBackedOff says why the group adds no node of the offering for the pods, or returns "".
func (s *clusterState) whyBackedOff(g *group.Group, o group.Offering, w *waitingPods) string {
	if b, found := s.backoffs[g.ID][w.signature]; found && b.Covers(o) {
		return group.BackoffCause(b.ScaleOutBackedOff, "the pod")
	}
	return ""
}

// circumstances changes when a new node of the group may do better for the pod than the last.
func (s *clusterState) circumstances(g *group.Group, pod *corev1.Pod) uint64 {
	revision := g.RevisionForNewNodes()
	first := variant{revision, group.FirstOffering(revision.Revision)}
	parts := []string{fmt.Sprint(revision.Number, " ", s.setupHash(g, first, s.expect(g, first).labels))}
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			if claim := s.Claims.Get(pod.Namespace + "/" + source.ClaimName); claim != nil {
				parts = append(parts, string(claim.UID), claim.Spec.VolumeName)
			}
		}
	}
	return pods.Hash(parts...)
}

// reviewBackoffs fills in backoffs with those that still hold, and proposes to end the others.
func (s *clusterState) reviewBackoffs(p *plan) {
	if !slices.ContainsFunc(s.autoscaled, func(g *group.Group) bool { return len(g.Scaling.Backoffs) > 0 }) {
		return
	}
	oldest := map[uint64]*corev1.Pod{}
	for _, pod := range s.Pods.Indexed("") {
		if signature := pods.Signature(pod); pods.IsActive(pod) && (oldest[signature] == nil || olderFirst(pod, oldest[signature]) < 0) {
			oldest[signature] = pod
		}
	}
	for _, g := range s.autoscaled {
		for _, b := range g.Scaling.Backoffs {
			signature := b.GetPodSignature()
			if reason := s.whyEnded(g, b, oldest[signature]); reason != "" {
				p.proposalFor(g).add("", &v1.ScaleOutResumed{PodSignature: signature, Pod: b.GetPod(), Reason: reason}, func(latest *group.Group) bool {
					held := latest.Scaling.BackoffFor(signature)
					return held != nil && held.At.Equal(b.At)
				})
				continue
			}
			if s.backoffs[g.ID] == nil {
				s.backoffs[g.ID] = map[uint64]group.PodBackoff{}
			}
			s.backoffs[g.ID][signature] = b
		}
	}
}

// whyEnded takes the oldest unbound pod with the back-off's signature, or nil.
func (s *clusterState) whyEnded(g *group.Group, b group.PodBackoff, pod *corev1.Pod) string {
	switch {
	case pod == nil || pod.CreationTimestamp.After(b.GetNewestPod().AsTime()):
		return "none of its pods waits any more"
	case s.Reached(group.TimeOf(b.GetUntil())):
		return "its time is up"
	case s.circumstances(g, pod) != b.GetCircumstances():
		return "the image, a DaemonSet or one of the pod's claims has changed"
	case slices.ContainsFunc(g.Nodes, func(n *group.Node) bool {
		return n.ReadySince.After(b.At) && b.Covers(n.Offering) && s.runsLike(n.Name, pod, b.GetPodSignature())
	}):
		return "a newer node has taken such a pod"
	default:
		return ""
	}
}
