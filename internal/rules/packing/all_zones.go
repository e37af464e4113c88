package packing

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// spreadPremium is how much more new nodes may cost if they reach all zones. Beyond that they would be mostly empty, and
// the scheduler would fill the first to come.
const spreadPremium = 1.25

// spreadOverAllZones packs again with every spread over zones required, and over all the zones that can be had. Kubernetes
// counts only the zones that have nodes, so the cheapest plan may well be one large node.
func spreadOverAllZones(s Snapshot, cheapest Plan, leastCost float64) (spread Plan, better bool) {
	zones := zonesWithSizes(s.Groups)
	if zones < 2 || len(cheapest.Growth) == 0 {
		return Plan{}, false
	}
	originals := map[*corev1.Pod]*corev1.Pod{}
	s.Pending = slices.Clone(s.Pending)
	for i, pod := range s.Pending {
		if slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, isOverZones) {
			s.Pending[i] = withSpreadOver(int32(zones), pod)
			originals[s.Pending[i]] = pod
		}
	}
	if len(originals) == 0 {
		return Plan{}, false
	}
	original := func(pod *corev1.Pod) *corev1.Pod { return cmp.Or(originals[pod], pod) }
	if overruled := s.Overruled; overruled != nil {
		s.Overruled = func(pod *corev1.Pod) bool { return overruled(original(pod)) }
	}
	s.Groups = slices.Clone(s.Groups)
	for i, g := range s.Groups {
		if g.Refuses != nil {
			s.Groups[i].Refuses = func(pod *corev1.Pod) string { return g.Refuses(original(pod)) }
		}
	}
	spread, cost := scaleOutOnce(s)
	spread.replacePods(original)
	samePods := slices.EqualFunc(spread.Unplaced, cheapest.Unplaced, func(a, b Unplaced) bool { return a.Pod == b.Pod })
	spread.Unplaced = cheapest.Unplaced
	return spread, samePods && !spread.Unsettled && cost <= spreadPremium*leastCost
}

// zonesWithSizes counts the zones in which groups that have a choice of sizes can grow without doubt.
func zonesWithSizes(groups []Group) int {
	zones, typesIn := sets.New[string](), map[[2]string]int{}
	for i := range groups {
		if g := &groups[i]; g.Peers != "" && g.room() > 0 && g.Doubt == 0 {
			if typesIn[[2]string{g.Name, g.Zone}]++; typesIn[[2]string{g.Name, g.Zone}] > 1 {
				zones.Insert(g.Zone)
			}
		}
	}
	return zones.Len()
}

func isOverZones(c corev1.TopologySpreadConstraint) bool {
	return c.TopologyKey == corev1.LabelTopologyZone
}

func withSpreadOver(zones int32, pod *corev1.Pod) *corev1.Pod {
	strict := *pod
	strict.Spec.TopologySpreadConstraints = slices.Clone(pod.Spec.TopologySpreadConstraints)
	for i := range strict.Spec.TopologySpreadConstraints {
		if c := &strict.Spec.TopologySpreadConstraints[i]; isOverZones(*c) {
			if c.WhenUnsatisfiable = corev1.DoNotSchedule; c.MinDomains == nil || *c.MinDomains < zones {
				c.MinDomains = &zones
			}
		}
	}
	return &strict
}

func (p *Plan) replacePods(with func(*corev1.Pod) *corev1.Pod) {
	replace := func(list []*corev1.Pod) {
		for i, pod := range list {
			list[i] = with(pod)
		}
	}
	for i := range p.Placements {
		p.Placements[i].Pod = with(p.Placements[i].Pod)
	}
	for i := range p.Unplaced {
		p.Unplaced[i].Pod = with(p.Unplaced[i].Pod)
	}
	for _, growth := range p.Growth {
		replace(growth.Pods)
		for _, part := range growth.Parts {
			replace(part.Pods)
		}
	}
}
