package kube

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// loggedSkips is how many of the skipped Nodes an event names.
const loggedSkips = 20

// Match says which Nodes a group's selector adopts and which it skips. The provisioner acts on it, and a plan shows it.
type Match struct{ verdicts map[string]verdict }

// verdict is about a selected Node. It is a member already unless one of the fields is set.
type verdict struct {
	adopted    *v1.NodeAdopted
	skipReason string
}

// Add reports whether the group is to adopt the Node. Member is the group that the log has it in, or nil.
// A later version of a Node takes the place of an earlier one.
func (m *Match) Add(g, member *group.Group, node *corev1.Node) bool {
	if m.verdicts == nil {
		m.verdicts = map[string]verdict{}
	}
	if !Selects(g, node) {
		delete(m.verdicts, node.Name)
		return false
	}
	var v verdict
	if member == nil || member.ID != g.ID {
		if v.skipReason = WhyNotAdoptable(g, member, node); v.skipReason == "" {
			v.adopted = Adopted(node, g.Current().Revision)
		}
	}
	m.verdicts[node.Name] = v
	return v.adopted != nil
}

// Skipped returns the Nodes that the selector matches and the group may not adopt, by name.
func (m *Match) Skipped() (skipped []*v1.SkippedNode) {
	for _, name := range slices.Sorted(maps.Keys(m.verdicts)) {
		if reason := m.verdicts[name].skipReason; reason != "" {
			skipped = append(skipped, &v1.SkippedNode{Name: name, Reason: reason})
		}
	}
	return skipped
}

// Events returns the events that g still needs to reflect the match. The last one is SelectorMatched.
func (m *Match) Events(g *group.Group) (events []*v1.Event) {
	for _, name := range slices.Sorted(maps.Keys(m.verdicts)) {
		if adopted := m.verdicts[name].adopted; adopted != nil && g.Node(name) == nil {
			events = append(events, group.NewEvent(name, adopted))
		}
	}
	for _, n := range g.Select(func(n *group.Node) bool { return n.Unconfirmed && n.Active() }) {
		if _, selected := m.verdicts[n.Name]; !selected {
			events = append(events, group.NewEvent(n.Name, &v1.NodeReleased{}))
		}
	}
	skipped := m.Skipped()
	return append(events, group.NewEvent("", &v1.SelectorMatched{
		NodeCount: int64(len(m.verdicts) - len(skipped)), Skipped: skipped[:min(len(skipped), loggedSkips)], SkippedCount: int64(len(skipped)),
	}))
}
