package autoscaler

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// mostLabels keeps the event small. Feature discovery sets about a hundred.
const mostLabels = 500

// learnLabels learns a label once all samples have it, and forgets it once half of them lack it.
func learnLabels(g *group.Group, known *v1.NodeTraits, samples []sample, forgets bool) (labels map[string]string, varying []string) {
	values := map[string][]string{}
	for key, value := range known.GetLabels() {
		if values[key] = nil; !forgets && samples[0].Labels[key] == "" {
			values[key] = []string{value}
		}
	}
	for _, x := range samples {
		given := kube.Labels(g, x.member.Revision, x.member.Offering, x.member.Metadata)
		for key, value := range x.Labels {
			_, ofThen := given[key]
			_, ofNow := g.Metadata.Labels[key]
			if !ofThen && !ofNow && !strings.HasPrefix(key, "drover.dev/") && key != corev1.LabelHostname && !strings.Contains(value, x.Name) {
				values[key] = append(values[key], value)
			}
		}
	}
	labels = map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		seen := values[key]
		_, learnt := known.GetLabels()[key]
		varied := slices.Contains(known.GetVaryingLabels(), key)
		switch {
		case len(seen) < len(samples) && (!learnt && !varied || 2*len(seen) <= len(samples)), len(labels)+len(varying) == mostLabels:
		case sets.New(seen...).Len() > 1 || varied && len(samples) == 1:
			varying = append(varying, key)
		default:
			labels[key] = seen[0]
		}
	}
	return labels, varying
}

// learnLabelsWhenNew goes by the samples that are within their time for setup. A node whose label differed throughout that time
// becomes a sample only afterwards, and then shows that the label varies.
func (s *clusterState) learnLabelsWhenNew(g *group.Group, known *v1.NodeTraits, samples []sample, varying []string) *v1.NodeTraits {
	whenNew := proto.CloneOf(known.GetWhenNew())
	if young := slices.DeleteFunc(slices.Clone(samples), func(x sample) bool { return x.mature }); len(young) > 0 {
		labels, keys := learnLabels(g, whenNew, young, true)
		whenNew = &v1.NodeTraits{Labels: labels, VaryingLabels: keys}
	}
	for _, key := range varying {
		value, has := whenNew.GetLabels()[key]
		differed := func(x sample) bool {
			return s.setups[x.Name] != nil && s.setups[x.Name].marked && x.Labels[key] != value
		}
		if has && slices.ContainsFunc(samples, differed) {
			delete(whenNew.Labels, key)
			whenNew.VaryingLabels = slices.Sorted(slices.Values(append(whenNew.VaryingLabels, key)))
		}
	}
	return whenNew
}

func withLearntLabels(assumed map[string]string, traits *v1.NodeTraits) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, assumed)
	maps.Copy(labels, traits.GetLabels())
	for _, key := range traits.GetVaryingLabels() {
		labels[key] = unknownValue
	}
	return labels
}

// templateForWaiting has the labels that nodes had when they were new, if waiting pods need those rather than the latest.
// A later change may be an operator's, which the next node gets too, or somebody's for one node. Only a try can tell.
func (s *clusterState) templateForWaiting(g *group.Group, v variant, e *expectation) *corev1.Node {
	latest := templateOf(g, v, e)
	if e.labelsWhenNew == nil || maps.Equal(e.labels, e.labelsWhenNew) {
		return latest
	}
	whenNew := *latest
	whenNew.Labels = labelsOf(g, v, e.labelsWhenNew)
	needed := func(wanted, other *corev1.Node) bool {
		return slices.ContainsFunc(s.waiting, func(w *waitingPods) bool {
			filter := pods.NewNodeFilter(w.pods[0])
			return s.whyBackedOff(g, v.offering, w) == "" && filter.Allows(wanted) && !filter.Allows(other)
		})
	}
	if needed(&whenNew, latest) && !needed(latest, &whenNew) {
		return &whenNew
	}
	return latest
}
