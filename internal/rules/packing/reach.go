package packing

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// site is what never changes about a node. All new nodes of a group share one.
type site struct {
	id     int
	object *corev1.Node
	group  *group
}

// verdicts remembers a yes or no for each site.
type verdicts []uint8

func (v *verdicts) of(s *site, judge func(*site) bool) bool {
	const unknown, yes, no = 0, 1, 2
	if missing := s.id + 1 - len(*v); missing > 0 {
		*v = append(*v, make(verdicts, missing)...)
	}
	if (*v)[s.id] == unknown {
		(*v)[s.id] = no
		if judge(s) {
			(*v)[s.id] = yes
		}
	}
	return (*v)[s.id] == yes
}

// reach is the nodes that a pod may use, whatever runs on them.
type reach struct {
	id          int
	selector    map[string]string
	required    nodeaffinity.RequiredNodeAffinity
	preferred   *nodeaffinity.PreferredSchedulingTerms
	tolerations []corev1.Toleration
	volumes     []*volumeRule
	// refusals has an entry for each group that has a Refuses.
	refusals []string
	verdicts verdicts
}

func newReach(pod *corev1.Pod) *reach {
	r := &reach{selector: pod.Spec.NodeSelector, required: nodeaffinity.GetRequiredNodeAffinity(pod), tolerations: pod.Spec.Tolerations}
	if affinity := nodeAffinity(pod); affinity != nil {
		// A preference that can't be read ranks no group, and rules none out.
		r.preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(affinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return r
}

func (r *reach) includes(s *site) bool {
	return r.verdicts.of(s, func(s *site) bool {
		return r.refusal(s.group) == "" && !r.barredByCordon(s.object) && r.untolerated(s.object) == nil &&
			r.selects(s.object) && r.strandedVolume(s.object) == nil
	})
}

// whyNot says why the site is out of reach, or returns "".
func (r *reach) whyNot(s *site) string {
	if refusal := r.refusal(s.group); refusal != "" {
		return refusal
	}
	for _, key := range slices.Sorted(maps.Keys(r.selector)) {
		if value, ok := s.object.Labels[key]; !ok || value != r.selector[key] {
			return fmt.Sprintf("a node lacks the label %s=%s", key, r.selector[key])
		}
	}
	if !r.selects(s.object) {
		return "a node doesn't match the pod's required node affinity"
	}
	if taint := r.untolerated(s.object); taint != nil {
		return fmt.Sprintf("taint %s is not tolerated", taint.Key)
	}
	if volume := r.strandedVolume(s.object); volume != nil {
		return volume.reason
	}
	return ""
}

func (r *reach) refusal(g *group) string {
	if g == nil || g.Refuses == nil {
		return ""
	}
	return r.refusals[g.refuser]
}

func (r *reach) selects(node *corev1.Node) bool {
	matches, _ := r.required.Match(node) // as in the scheduler, a term that can't be read matches nothing
	return matches
}

func (r *reach) untolerated(node *corev1.Node) *corev1.Taint {
	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !r.tolerates(taint) {
			return taint
		}
	}
	return nil
}

var cordonTaint = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}

func (r *reach) barredByCordon(node *corev1.Node) bool {
	return node.Spec.Unschedulable && !r.tolerates(&cordonTaint)
}

// tolerates allows the operators Lt and Gt: an API server admits them only where the scheduler knows them.
func (r *reach) tolerates(taint *corev1.Taint) bool {
	return schedulinghelper.TolerationsTolerateTaint(klog.Logger{}, r.tolerations, taint, true)
}

func (r *reach) strandedVolume(node *corev1.Node) *volumeRule {
	for _, volume := range r.volumes {
		if !volume.allows(node) {
			return volume
		}
	}
	return nil
}

func (r *reach) preference(node *corev1.Node) int64 {
	if r.preferred == nil {
		return 0
	}
	return r.preferred.Score(node)
}
