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

// expectation is what a new node of a revision will have once it is set up, beside what Drover gives it.
type expectation struct {
	labels       map[string]string
	taints       []corev1.Taint
	attachLimits map[string]int32
	slices       []*resourcev1.ResourceSliceSpec
	nodePods     map[string]corev1.ResourceList
}

type revisionKey struct {
	group  string
	number int64
}

// expect goes by the revision's real nodes. Where none was seen, or the setup has changed since, the catalog fills in, and
// no taint is expected. Such a guess errs towards trying one node, which then shows the truth.
func (s *clusterState) expect(g *group.Group, revision *group.Revision) *expectation {
	key := revisionKey{g.ID, revision.Number}
	if known := s.expectations[key]; known != nil {
		return known
	}
	traits := cmp.Or(s.measured[key].GetTraits(), revision.Traits)
	trusted := traits != nil && traits.GetSetup() == s.setupHash(g, revision, traits.GetLabels())
	if traits == nil {
		traits = s.traitsOfLikeNodes(g, revision)
	}
	preset := s.presetOf(revision)
	e := &expectation{labels: catalog.NodeLabels(preset), attachLimits: traits.GetAttachLimits(), slices: decodeSlices(traits), nodePods: s.nodePodsOf(traits)}
	if trusted {
		maps.DeleteFunc(e.labels, func(key, _ string) bool { return !isPlatformLabel(key) })
		e.taints = kube.Taints(traits.GetTaints())
	} else if len(e.slices) == 0 {
		e.slices = catalog.Slices(preset)
	}
	maps.Copy(e.labels, traits.GetLabels())
	for _, key := range traits.GetVaryingLabels() {
		e.labels[key] = unknownValue
	}
	s.expectations[key] = e
	return e
}

func isPlatformLabel(key string) bool {
	key = strings.TrimPrefix(key, "beta.")
	return key == corev1.LabelOSStable || key == corev1.LabelArchStable
}

// presetOf prefers the catalog of today, because a revision keeps its preset as it was.
func (s *clusterState) presetOf(revision *group.Revision) *v1.Preset {
	preset, _ := catalog.FindPreset(s.config.GetCatalog(), revision.GetResolved().GetResources().GetPlatform(), revision.GetPreset().GetName())
	return cmp.Or(preset, revision.GetPreset())
}

// traitsOfLikeNodes is for a revision without a node of its own. It returns what the same machines had under an earlier
// revision, or else what the adopted nodes say of the place and the hardware. It may return nil.
func (s *clusterState) traitsOfLikeNodes(g *group.Group, revision *group.Revision) *v1.NodeTraits {
	machine := func(r *group.Revision) [3]string {
		return [3]string{r.GetResolved().GetResources().GetPlatform(), r.GetPreset().GetName(), r.GetZone()}
	}
	alike := func(number int64) bool { return machine(g.Revision(number)) == machine(revision) }
	for _, earlier := range slices.Backward(g.Revisions) {
		if earlier.Traits != nil && alike(earlier.Number) {
			return earlier.Traits
		}
	}
	adopted := s.samples(g, func(n *group.Node, _ *corev1.Node) bool { return n.Adopted() && alike(n.Revision) })
	if len(adopted) == 0 {
		return nil
	}
	traits := &v1.NodeTraits{AttachLimits: s.learnAttachLimits(nil, adopted), ResourceSlices: s.learnSlices(nil, adopted, true)}
	traits.Labels, _ = learnLabels(g, nil, adopted, true)
	maps.DeleteFunc(traits.Labels, func(key, _ string) bool { return !isPlatformLabel(key) && !strings.Contains(key, "topology") })
	return traits
}

// setupHash changes when new nodes may be set up in another way. Operators do that with DaemonSets.
func (s *clusterState) setupHash(g *group.Group, revision *group.Revision, learnt map[string]string) uint64 {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labelsOf(g, revision, learnt)}}
	parts := []string{g.Strategy.StartupTimeout.String()}
	for _, d := range s.daemons() {
		if d.filter.Selects(node) {
			parts = append(parts, fmt.Sprint(d.UID, "@", d.Generation))
		}
	}
	slices.Sort(parts)
	return pods.Hash(parts...)
}

func labelsOf(g *group.Group, revision *group.Revision, foreign map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, foreign)
	maps.Copy(labels, kube.Labels(g, revision.Revision, g.Metadata))
	return labels
}

// templateOf returns the Node that the group would get next, once that is set up.
func (s *clusterState) templateOf(g *group.Group) *corev1.Node {
	revision := g.RevisionForNewNodes()
	e, measured := s.expect(g, revision), revision.Allocatable
	if newer := s.measured[revisionKey{g.ID, revision.Number}]; newer != nil {
		measured = newer.GetAllocatable()
	}
	allocatable := parseAmounts(measured)
	if len(allocatable) == 0 {
		allocatable = kubelet.NominalAllocatable(revision.Revision)
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: labelsOf(g, revision, e.labels)},
		Spec:       corev1.NodeSpec{Taints: append(taintsOf(g, g.Metadata), e.taints...)},
		Status:     corev1.NodeStatus{Allocatable: allocatable},
	}
}

func taintsOf(g *group.Group, metadata *group.Metadata) []corev1.Taint {
	taints := kube.Taints(metadata.Taints)
	if project := g.Spec.GetProject(); project != "" {
		taints = append(taints, kube.TenancyTaint(project))
	}
	return taints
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
