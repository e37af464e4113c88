package onboard

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/rules/admission"
)

// placesInZones reports whether the Nodes are in several zones, and their successors can be kept in those.
func (s clusterConfig) placesInZones(nodes []*corev1.Node) bool {
	zones := distinct(nodes, zoneOf)
	return len(zones) > 1 && zones[0] != "" && s.honoursZone()
}

// splitIfUneven gives each zone a group of its own where one group would be balanced at once, since adopting must move no pod.
func (s clusterConfig) splitIfUneven(nodes []*corev1.Node) [][]*corev1.Node {
	byZone := map[string][]*corev1.Node{}
	for _, node := range nodes {
		byZone[zoneOf(node)] = append(byZone[zoneOf(node)], node)
	}
	var parts [][]*corev1.Node
	var sizes []int
	for _, zone := range slices.Sorted(maps.Keys(byZone)) {
		parts, sizes = append(parts, byZone[zone]), append(sizes, len(byZone[zone]))
	}
	if !s.placesInZones(nodes) || len(parts) <= admission.MaxZones && slices.Max(sizes)-slices.Min(sizes) <= 1 {
		return [][]*corev1.Node{nodes}
	}
	return parts
}
