package kube

import (
	"cmp"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// AnnotationAdoptedBy is on an adopted Node, with the prefix that the names of its group's own nodes have.
	AnnotationAdoptedBy = "drover.dev/adopted-by"
	// AnnotationReleased is on an adopted Node that has left its group, with a message for its owner. No group adopts it again.
	AnnotationReleased = "drover.dev/released"
)

// GroupPrefix returns the NodePrefix of the group that a Node would belong to: the index value of WatchNodes.
func GroupPrefix(node *corev1.Node) string {
	return cmp.Or(node.Annotations[AnnotationAdoptedBy], NodePrefix(node.Name))
}

// MarkedAdopted reports whether the Node says that this group has adopted it.
func MarkedAdopted(node *corev1.Node, g *group.Group) bool {
	return node.Labels[LabelGroupID] == g.ID && metav1.HasAnnotation(node.ObjectMeta, AnnotationAdoptedBy)
}

// MarkedUnconfirmed reports whether the Node has this group's MarkAdopted, and not yet its MarkConfirmed.
func MarkedUnconfirmed(node *corev1.Node, g *group.Group) bool {
	return MarkedAdopted(node, g) && node.Labels[LabelRevisionDigest] == ""
}

// Selects reports whether the Node has all the labels that the group is to adopt.
func Selects(g *group.Group, node *corev1.Node) bool {
	selector := g.Selector()
	return len(selector) > 0 && labels.SelectorFromValidatedSet(selector).Matches(labels.Set(node.Labels))
}

// InControlPlane reports whether the Node has a control plane's role, as a label or as a taint.
func InControlPlane(node *corev1.Node) bool {
	return slices.ContainsFunc(group.ControlPlaneRoles, func(role string) bool {
		return metav1.HasLabel(node.ObjectMeta, role) || slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == role })
	})
}

// WhyNotAdoptable returns "" for a Node that the group may adopt. Member is the group that the log has it in, or nil.
func WhyNotAdoptable(g, member *group.Group, node *corev1.Node) string {
	switch {
	case InControlPlane(node):
		return "it is a control plane node"
	case member != nil:
		return "it is a node of group " + member.Name
	case metav1.HasAnnotation(node.ObjectMeta, AnnotationReleased):
		return "Drover has released it, as its annotation " + AnnotationReleased + " says"
	case metav1.HasLabel(node.ObjectMeta, LabelGroupID) && !MarkedAdopted(node, g):
		return "it is or was a node of group " + cmp.Or(node.Labels[LabelGroup], node.Labels[LabelGroupID]) + ", as its label " + LabelGroupID + " says"
	case node.DeletionTimestamp != nil:
		return "it is being deleted"
	default:
		return ""
	}
}

// Adopted returns the event that makes the Node a member at this revision.
func Adopted(node *corev1.Node, revision *v1.Revision) *v1.NodeAdopted {
	zone := cmp.Or(node.Labels[corev1.LabelTopologyZone], revision.GetZone())
	return &v1.NodeAdopted{
		Identity: IdentityOf(node), Revision: revision.GetNumber(), Offering: group.OfferingIn(zone, nearestType(node, revision)).Proto(),
		JoinedAt: timestamppb.New(node.CreationTimestamp.Time), KubeletVersion: node.Status.NodeInfo.KubeletVersion,
	}
}

// nearestType takes the Node for a regular one where that is as near, since only its provider could tell.
func nearestType(node *corev1.Node, revision *v1.Revision) *v1.MachineType {
	capacity := node.Status.Capacity
	size := group.Size{VCPUs: capacity.Cpu().Value(), MemoryGiB: capacity.Memory().Value() >> 30, GPUs: pods.CountGPUs(capacity)}
	distance := func(t *v1.MachineType) float64 {
		distance := math.Abs(group.SizeOfPreset(t.GetPreset()).Weight() - size.Weight())
		for _, differs := range []bool{t.GetPreemptible(), t.GetPlatform() != node.Labels[corev1.LabelInstanceTypeStable]} {
			if differs {
				distance += 0.01
			}
		}
		return distance
	}
	return slices.MinFunc(group.TypesOf(revision), func(a, b *v1.MachineType) int { return cmp.Compare(distance(a), distance(b)) })
}

// MarkAdopted gives a Node the labels that name its group, and none that could change what is scheduled there.
func MarkAdopted(node *corev1.Node, g *group.Group) {
	UnmarkAdopted(node)
	node.Labels = labels.Merge(node.Labels, labels.Set{LabelGroup: g.Name, LabelGroupID: g.ID})
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, AnnotationAdoptedBy, g.NodePrefix)
}

// MarkConfirmed adds the labels of its revision. A restore ignores a Node without them.
func MarkConfirmed(node *corev1.Node, g *group.Group, revision int64, digest string) {
	MarkAdopted(node, g)
	node.Labels[LabelRevision], node.Labels[LabelRevisionDigest] = strconv.FormatInt(revision, 10), digest
}

// UnmarkAdopted undoes MarkAdopted.
func UnmarkAdopted(node *corev1.Node) {
	for _, key := range []string{LabelGroup, LabelGroupID, LabelRevision, LabelRevisionDigest} {
		delete(node.Labels, key)
	}
	delete(node.Annotations, AnnotationAdoptedBy)
}
