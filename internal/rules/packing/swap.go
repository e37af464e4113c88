package packing

import (
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// Swap is nodes that go together, and the new nodes that come for them.
type Swap struct {
	Remove []string
	Add    []NewNode
}

// NewNode names one of a snapshot's groups.
type NewNode struct{ Group, Offering string }

// WhyNot says why the pods of the nodes to remove might not all find room once the new nodes are there, or returns "". It
// promises what ScaleIn does. If that holds only with the largest pods first, it returns the waves in which they have to go.
func (swap Swap) WhyNot(s Snapshot) (reason string, waves [][]*corev1.Pod) {
	s.Nodes = slices.Clip(s.Nodes)
	for i, added := range swap.Add {
		g := s.Groups[slices.IndexFunc(s.Groups, func(g Group) bool { return g.Name == added.Group && g.Offering == added.Offering })]
		object := fromTemplate(g.Template, newHostname+strconv.Itoa(i), nil)
		s.Nodes = append(s.Nodes, Node{Object: object, Group: g.Name, Offering: g.Offering, planned: true})
	}
	si := newScaleIn(&s, swap.Remove, false)
	var nodes []*node
	for _, name := range swap.Remove {
		if nodes = append(nodes, si.candidates[name]); si.candidates[name] == nil || si.candidates[name].closed {
			return name + " is not in service", nil
		}
	}
	if si.remove(nodes, false) == "" {
		return "", nil
	}
	byWave := map[int][]*corev1.Pod{}
	for _, n := range nodes {
		for _, t := range n.movable {
			if t.class != nil && !t.moving {
				byWave[t.class.wave()] = append(byWave[t.class.wave()], t.pod)
			}
		}
	}
	if reason = si.remove(nodes, true); reason != "" {
		return reason, nil
	}
	for _, wave := range slices.Backward(slices.Sorted(maps.Keys(byWave))) {
		waves = append(waves, byWave[wave])
	}
	return "", waves
}
