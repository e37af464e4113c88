package autoscaler

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// sizeTolerance is the share by which machines of one preset differ in what they offer.
const sizeTolerance = 0.02

// measure returns the allocatable resources of the Nodes of the revision that new nodes get, or nil if the log has them.
//
// It takes the least of each resource, so that no node is added for a pod that then doesn't fit. Of a device it takes the
// most, so that one node with a broken GPU doesn't count for all.
func (s *clusterState) measure(g *group.Group) *v1.CapacityMeasured {
	revision := g.RevisionForNewNodes()
	offered, samples := corev1.ResourceList{}, 0
	for _, n := range g.Nodes {
		node := objectOf(g, n, s.nodes.Get(n.Name))
		// An adopted node need not be like those that the template makes.
		if node == nil || n.Adopted() || n.Revision != revision.Number || !ready(g, n, node) || node.Status.Allocatable.Cpu().IsZero() {
			continue
		}
		if !lacksDevices(revision, node) || !s.starting(g, n, node) {
			samples++
			merge(offered, node.Status.Allocatable)
		}
	}
	if samples == 0 {
		return nil
	}
	known := parseAmounts(revision.Allocatable)
	for name, amount := range known {
		if samples == 1 && isDevice(name) {
			merge(offered, corev1.ResourceList{name: amount})
		}
	}
	if sameSize(known, offered) {
		return nil
	}
	measured := &v1.CapacityMeasured{Revision: revision.Number, Allocatable: map[string]string{}}
	for name, amount := range offered {
		measured.Allocatable[string(name)] = amount.String()
	}
	return measured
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

// quantity reads what measure wrote. Anything else is zero, and gets measured again.
func quantity(text string) resource.Quantity {
	amount, _ := resource.ParseQuantity(text)
	return amount
}
