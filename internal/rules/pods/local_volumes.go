package pods

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// LocalVolumes finds the bound PersistentVolumes that are tied to a node by a label that only it has. It is for one state of the volumes and Nodes,
// and is not safe for concurrent use.
type LocalVolumes struct {
	// byLabel has the volumes whose affinity asks for a label, under each value that it accepts or, if any will do, under the key.
	byLabel map[string][]*corev1.PersistentVolume
	// labelled are those among them that ask for more than a Node's name.
	labelled []*corev1.PersistentVolume
	nodes    func() []*corev1.Node
	// nodesByLabel has, for each key that was asked about, the Nodes under their value and under the key.
	nodesByLabel map[string]map[string][]*corev1.Node
	claimOf      func(key string) *corev1.PersistentVolumeClaim
}

// NewLocalVolumes calls nodes only if a volume may be local. ClaimOf finds a claim by namespace/name, or returns nil.
func NewLocalVolumes(volumes []*corev1.PersistentVolume, nodes func() []*corev1.Node, claimOf func(key string) *corev1.PersistentVolumeClaim) *LocalVolumes {
	l := &LocalVolumes{byLabel: map[string][]*corev1.PersistentVolume{}, nodes: sync.OnceValue(nodes), nodesByLabel: map[string]map[string][]*corev1.Node{}, claimOf: claimOf}
	for _, volume := range volumes {
		if volume.Spec.ClaimRef == nil || volume.Status.Phase != corev1.VolumeBound || volumeAffinity(volume) == nil {
			continue
		}
		keys := sets.New[string]()
		for _, term := range volumeAffinity(volume).NodeSelectorTerms {
			for _, r := range narrowing(volume, term) {
				keys.Insert(r.Key)
				for _, value := range acceptedBy(r) {
					l.byLabel[value] = append(l.byLabel[value], volume)
				}
			}
		}
		if len(keys.Delete(metav1.ObjectNameField)) > 0 {
			l.labelled = append(l.labelled, volume)
		}
	}
	return l
}

// narrowing returns the requirements of a term that could single out a node. A network disk's zone doesn't, even if it has
// only one node at present.
func narrowing(volume *corev1.PersistentVolume, term corev1.NodeSelectorTerm) []corev1.NodeSelectorRequirement {
	return slices.DeleteFunc(slices.Concat(term.MatchExpressions, term.MatchFields), func(r corev1.NodeSelectorRequirement) bool {
		return r.Operator != corev1.NodeSelectorOpIn && r.Operator != corev1.NodeSelectorOpExists || namesPlace(r.Key) && !isOnNodesDisk(volume)
	})
}

var placeKey = regexp.MustCompile(`(?i)(^|[/.-])(zone|zone-id|region|location|datacenter)$`)

// namesPlace reports whether a label is a zone's or a region's. Each CSI driver has keys of its own for those.
func namesPlace(key string) bool { return placeKey.MatchString(key) }

func isOnNodesDisk(volume *corev1.PersistentVolume) bool {
	return volume.Spec.Local != nil || volume.Spec.HostPath != nil
}

func acceptedBy(r corev1.NodeSelectorRequirement) []string {
	if r.Operator == corev1.NodeSelectorOpExists {
		return []string{r.Key}
	}
	return r.Values
}

// Of returns the local volumes of a node, by name. Node is nil if the machine has none, and then only volumes that spell
// its name are found. Shared makes a map of the labels that its group gives to every node, so that its successor will have them too.
func (l *LocalVolumes) Of(name string, node *corev1.Node, shared func() map[string]string) (local []*v1.LocalVolume) {
	if len(l.byLabel) == 0 {
		return nil
	}
	candidates, ordinary := slices.Clone(l.byLabel[name]), &corev1.Node{}
	if node != nil {
		ordinary.Labels = shared()
		for key, value := range node.Labels {
			candidates = append(append(candidates, l.byLabel[key]...), l.byLabel[value]...)
			if namesPlace(key) || key == corev1.LabelOSStable || key == corev1.LabelArchStable {
				ordinary.Labels[key] = value
			}
		}
	}
	slices.SortFunc(candidates, func(a, b *corev1.PersistentVolume) int { return strings.Compare(a.Name, b.Name) })
	for _, volume := range slices.Compact(candidates) {
		if (isOnNodesDisk(volume) || !reaches(ordinary, volume)) && l.singlesOut(volume, name, node) {
			local = l.appendUnlessDisposable(local, volume)
		}
	}
	return local
}

// singlesOut reports whether a term lets the node in by values that no other Node has. So a volume that is mirrored on two
// nodes is local to both. Otherwise each could go because the other is still there.
func (l *LocalVolumes) singlesOut(volume *corev1.PersistentVolume, name string, node *corev1.Node) bool {
	return slices.ContainsFunc(volumeAffinity(volume).NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		own := term.DeepCopy()
		for _, requirements := range [][]corev1.NodeSelectorRequirement{own.MatchExpressions, own.MatchFields} {
			for i, r := range requirements {
				value := name
				if node != nil && r.Key != metav1.ObjectNameField {
					value = node.Labels[r.Key]
				}
				if r.Operator == corev1.NodeSelectorOpIn && slices.Contains(r.Values, value) {
					requirements[i].Values = []string{value}
				}
			}
		}
		return (node == nil || meets(node, term)) && !l.metByOthers(name, volume, *own)
	})
}

// Keeping is like Of, but a machine that has lost its Node may have had any labels, even another host name. So it may have any
// local volume that lacks a Node. Such a guess keeps a machine, and must never delete a claim.
func (l *LocalVolumes) Keeping(name string, node *corev1.Node, shared func() map[string]string) []*v1.LocalVolume {
	local := l.Of(name, node, shared)
	if node != nil || len(local) > 0 {
		return local
	}
	for _, volume := range l.labelled {
		if !l.ReachedByOthers("", volume) || l.lacksMirror(volume) {
			local = l.appendUnlessDisposable(local, volume)
		}
	}
	slices.SortFunc(local, func(a, b *v1.LocalVolume) int { return strings.Compare(a.GetName(), b.GetName()) })
	return local
}

// lacksMirror reports whether the volume lists values that each stand for one Node, and no Node has one of them.
func (l *LocalVolumes) lacksMirror(volume *corev1.PersistentVolume) bool {
	counts := map[string][]int{}
	for _, term := range volumeAffinity(volume).NodeSelectorTerms {
		for _, r := range narrowing(volume, term) {
			for _, value := range acceptedBy(r) {
				counts[r.Key] = append(counts[r.Key], len(l.nodesWith(r.Key, value)))
			}
		}
	}
	delete(counts, metav1.ObjectNameField)
	return slices.ContainsFunc(slices.Collect(maps.Values(counts)), func(nodes []int) bool { return slices.Min(nodes) == 0 && slices.Max(nodes) <= 1 })
}

func (l *LocalVolumes) appendUnlessDisposable(local []*v1.LocalVolume, volume *corev1.PersistentVolume) []*v1.LocalVolume {
	ref := volume.Spec.ClaimRef
	if key := ref.Namespace + "/" + ref.Name; !isDisposable(l.claimOf(key)) {
		return append(local, &v1.LocalVolume{Name: volume.Name, Claim: key, ClaimUid: string(ref.UID)})
	}
	return local
}

// isDisposable reports whether a claim, which may be nil, is being deleted or ends with its pod.
func isDisposable(claim *corev1.PersistentVolumeClaim) bool {
	if claim == nil {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(claim)
	return claim.DeletionTimestamp != nil || owner != nil && owner.Kind == "Pod"
}

func reaches(node *corev1.Node, volume *corev1.PersistentVolume) bool {
	return meets(node, volumeAffinity(volume).NodeSelectorTerms...)
}

func meets(node *corev1.Node, terms ...corev1.NodeSelectorTerm) bool {
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: terms}).Match(node) // An invalid term matches nothing.
	return matches
}

// ReachedByOthers reports whether a Node of another name can use the volume.
func (l *LocalVolumes) ReachedByOthers(name string, volume *corev1.PersistentVolume) bool {
	if volumeAffinity(volume) == nil {
		return true
	}
	return slices.ContainsFunc(volumeAffinity(volume).NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool { return l.metByOthers(name, volume, term) })
}

func (l *LocalVolumes) metByOthers(name string, volume *corev1.PersistentVolume, term corev1.NodeSelectorTerm) bool {
	return slices.ContainsFunc(l.mayMatch(narrowing(volume, term)), func(node *corev1.Node) bool { return node.Name != name && meets(node, term) })
}

// mayMatch returns the Nodes that meet the strictest of some requirements.
func (l *LocalVolumes) mayMatch(requirements []corev1.NodeSelectorRequirement) []*corev1.Node {
	fewest := l.nodes()
	for _, r := range requirements {
		var meeting []*corev1.Node
		for _, value := range acceptedBy(r) {
			meeting = append(meeting, l.nodesWith(r.Key, value)...)
		}
		if len(meeting) < len(fewest) {
			fewest = meeting
		}
	}
	return fewest
}

func (l *LocalVolumes) nodesWith(key, value string) []*corev1.Node {
	if l.nodesByLabel[key] == nil {
		l.nodesByLabel[key] = indexNodes(l.nodes(), key)
	}
	return l.nodesByLabel[key][value]
}

func indexNodes(nodes []*corev1.Node, key string) map[string][]*corev1.Node {
	index := map[string][]*corev1.Node{}
	for _, node := range nodes {
		value, found := node.Labels[key]
		if key == metav1.ObjectNameField {
			value, found = node.Name, true
		}
		if found {
			index[value], index[key] = append(index[value], node), append(index[key], node)
		}
	}
	return index
}

// IsZonal reports whether only the nodes of some zones can reach the volume.
func IsZonal(volume *corev1.PersistentVolume) bool {
	if volume.Labels[corev1.LabelTopologyZone]+volume.Labels[corev1.LabelFailureDomainBetaZone] != "" {
		return true
	}
	return volumeAffinity(volume) != nil && slices.ContainsFunc(volumeAffinity(volume).NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return slices.ContainsFunc(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool {
			return namesPlace(r.Key) && !strings.HasSuffix(r.Key, "region")
		})
	})
}
