package autoscaler

import (
	"maps"
	"strings"

	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// sizeTolerance is the share by which machines of one preset differ in what they offer.
const sizeTolerance = 0.02

// measure returns what the Nodes of a variant have in common, or nil if the log has it.
func (s *clusterState) measure(g *group.Group, v variant) *v1.CapacityMeasured {
	measured := &v1.CapacityMeasured{
		Revision: v.Number, Offering: group.LoggedOffering(v.Revision.Revision, v.offering), Allocatable: s.learnAllocatable(g, v), Traits: s.learnTraits(g, v),
	}
	if !isNews(g, measured) {
		return nil
	}
	s.measured[v.key(g)] = measured
	delete(s.expectations, v.key(g))
	return measured
}

func isNews(g *group.Group, measured *v1.CapacityMeasured) bool {
	revision := g.Revision(measured.GetRevision())
	if revision == nil {
		return false
	}
	known := revision.CapacityOf(group.OfferingOrFirst(revision.Revision, measured.GetOffering()))
	return !maps.Equal(known.Allocatable, measured.GetAllocatable()) || !proto.Equal(known.Traits, measured.GetTraits())
}

// learnAllocatable takes the least of each resource, so that no node is added for a pod that then doesn't fit. Of a device it
// takes the most, so that one node with a broken GPU doesn't count for all.
func (s *clusterState) learnAllocatable(g *group.Group, v variant) map[string]string {
	offered, samples := corev1.ResourceList{}, 0
	for _, n := range g.Nodes {
		// An adopted node need not be like those that the template makes.
		if !v.made(g, n) {
			continue
		}
		node := objectOf(g, n, s.nodes.Get(n.Name))
		if node == nil || !ready(g, n, node) || node.Status.Allocatable.Cpu().IsZero() {
			continue
		}
		if !s.lacksDevices(g, n, node) || !s.starting(g, n, node) && !s.isEmpty(n.Name) {
			samples++
			merge(offered, node.Status.Allocatable)
		}
	}
	known := parseAmounts(v.capacity().Allocatable)
	for name, amount := range known {
		if samples == 1 && isDevice(name) {
			merge(offered, corev1.ResourceList{name: amount})
		}
	}
	if samples == 0 || sameSize(known, offered) {
		return v.capacity().Allocatable
	}
	return formatAmounts(offered)
}

func merge(into, offers corev1.ResourceList) {
	for name, amount := range offers {
		known, seen := into[name]
		if order := amount.Cmp(known); amount.Sign() > 0 && (!seen || order != 0 && order > 0 == isDevice(name)) {
			into[name] = amount
		}
	}
}

// sameSize ignores a slightly larger size. Otherwise the size would be recorded again each time that the smallest node goes.
func sameSize(known, offered corev1.ResourceList) bool {
	for name, amount := range offered {
		before := known[name]
		if amount.Cmp(before) < 0 || amount.AsApproximateFloat64() > before.AsApproximateFloat64()*(1+sizeTolerance) {
			return false
		}
	}
	return len(known) == len(offered)
}

// isDevice reports whether a resource is an extended one, which a plugin advertises some time after the kubelet starts.
func isDevice(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") }

func parseAmounts(texts map[string]string) corev1.ResourceList {
	amounts := make(corev1.ResourceList, len(texts))
	for name, text := range texts {
		amounts[corev1.ResourceName(name)] = quantity(text)
	}
	return amounts
}

func formatAmounts(amounts corev1.ResourceList) map[string]string {
	texts := make(map[string]string, len(amounts))
	for name, amount := range amounts {
		texts[string(name)] = amount.String()
	}
	return texts
}

// quantity reads what measure wrote. Anything else is zero, and gets measured again.
func quantity(text string) resource.Quantity {
	amount, _ := resource.ParseQuantity(text)
	return amount
}
