package autoscaler

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/catalog"
	"github.com/drover-project/drover/internal/rules/kubelet"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// unknownValue stands for the value of a label that differs from node to node. No selector can name it.
const unknownValue = "#unknown"

// expectation is what a new node of a variant will have once it is set up, beside what Drover gives it.
type expectation struct {
	// trusted is false for a guess.
	trusted      bool
	allocatable  corev1.ResourceList
	labels       map[string]string
	taints       []corev1.Taint
	attachLimits map[string]int32
	slices       []*resourcev1.ResourceSliceSpec
	nodePods     map[string]corev1.ResourceList

	// labelsWhenNew is nil unless a node was seen within its time for setup.
	labelsWhenNew map[string]string
}

// known returns what has been learnt of a variant, by this plan too.
func (s *clusterState) known(g *group.Group, v variant) *v1.CapacityMeasured {
	return cmp.Or(s.measured[v.key(g)], &v1.CapacityMeasured{Allocatable: v.capacity().Allocatable, Traits: v.capacity().Traits})
}

// expect returns what a node of the variant has if all goes well.
func (s *clusterState) expect(g *group.Group, v variant) *expectation {
	key := v.key(g)
	if s.expectations[key] == nil {
		known := s.known(g, v)
		s.expectations[key] = s.expectFrom(g, v, known.GetTraits(), known.GetAllocatable())
	}
	return s.expectations[key]
}

// expectNext is expect for the group's next node, which may well fare as badly as the last.
func (s *clusterState) expectNext(g *group.Group, v variant) *expectation {
	if unfinished := s.known(g, v).GetTraits().GetUnfinished(); unfinished != nil && s.Before(unfinished.GetUntil().AsTime()) {
		if e := s.expectFrom(g, v, unfinished.GetTraits(), unfinished.GetAllocatable()); e.trusted {
			return e
		}
	}
	return s.expect(g, v)
}

// expectFrom goes by the variant's real nodes. Where none was seen, or the setup has changed since, the catalog fills in, and
// no taint is expected. Such a guess errs towards trying one node, which then shows the truth.
func (s *clusterState) expectFrom(g *group.Group, v variant, traits *v1.NodeTraits, allocatable map[string]string) *expectation {
	trusted := traits.GetSetup() == s.setupHash(g, v, traits.GetLabels())
	if !isLearnt(traits) {
		traits = s.traitsOfLikeNodes(g, v)
	}
	preset, nominal := s.presetOf(g, v), kubelet.NominalAllocatable(group.Narrow(v.Revision.Revision, v.offering))
	e := &expectation{
		trusted: trusted, allocatable: parseAmounts(allocatable), labels: catalog.NodeLabels(preset),
		attachLimits: traits.GetAttachLimits(), slices: decodeSlices(traits), nodePods: s.nodePodsOf(traits),
	}
	if len(allocatable) == 0 {
		e.allocatable = nominal
		if like := findCapacity(v.Capacities, func(c group.Capacity) bool { return c.Offering.SamePreset(v.offering) && len(c.Allocatable) > 0 }); like != nil {
			e.allocatable = parseAmounts(like.Allocatable)
		}
	}
	if trusted {
		maps.DeleteFunc(e.labels, func(key, _ string) bool { return !isPlatformLabel(key) })
		e.taints = kube.Taints(traits.GetTaints())
	} else {
		if len(e.slices) == 0 {
			e.slices = catalog.Slices(preset)
		}
		if gpus, has := nominal[group.GPUResource]; has && pods.CountGPUs(e.allocatable) == 0 {
			e.allocatable[group.GPUResource] = gpus
		}
	}
	if traits.GetWhenNew() != nil {
		e.labelsWhenNew = withLearntLabels(e.labels, traits.GetWhenNew())
	}
	e.labels = withLearntLabels(e.labels, traits)
	return e
}

// isLearnt is false for traits that only tell of unfinished nodes.
func isLearnt(traits *v1.NodeTraits) bool { return traits.GetSetup() != 0 }

func isPlatformLabel(key string) bool {
	key = strings.TrimPrefix(key, "beta.")
	return key == corev1.LabelOSStable || key == corev1.LabelArchStable
}

func isPlaceLabel(key string) bool { return strings.Contains(key, "topology") }

// presetOf prefers the catalog of today, because a revision keeps its preset as it was.
func (s *clusterState) presetOf(g *group.Group, v variant) *v1.Preset {
	preset, _ := catalog.FindPreset(s.catalog, v.offering.Platform, v.offering.Preset)
	return cmp.Or(preset, g.PresetOf(v.offering))
}

// setupHash changes when new nodes may be set up in another way. Operators do that with DaemonSets.
func (s *clusterState) setupHash(g *group.Group, v variant, learnt map[string]string) uint64 {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labelsOf(g, v, learnt)}}
	parts := []string{g.Strategy.StartupTimeout.String()}
	for _, d := range s.daemons() {
		if d.filter.Selects(node) {
			parts = append(parts, fmt.Sprint(d.UID, "@", d.Generation))
		}
	}
	slices.Sort(parts)
	return pods.Hash(parts...)
}

func labelsOf(g *group.Group, v variant, foreign map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, foreign)
	maps.Copy(labels, kube.Labels(g, v.Number, v.offering, g.Metadata))
	return labels
}

// templateOf returns the Node that the group would get next, once that is set up.
func templateOf(g *group.Group, v variant, e *expectation) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: labelsOf(g, v, e.labels)},
		Spec:       corev1.NodeSpec{Taints: append(kube.GroupTaints(g, g.Metadata), e.taints...)},
		Status:     corev1.NodeStatus{Allocatable: e.allocatable},
	}
}

// decodeSlices reads what learnSlices wrote. Anything else is left out, and gets learnt again.
func decodeSlices(traits *v1.NodeTraits) (specs []*resourcev1.ResourceSliceSpec) {
	for _, text := range traits.GetResourceSlices() {
		if spec := new(resourcev1.ResourceSliceSpec); json.Unmarshal([]byte(text), spec) == nil {
			specs = append(specs, spec)
		}
	}
	return specs
}
