package loop

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// dirtyNodes lets a decision about a large group skip the nodes to which nothing has happened since the last one.
type dirtyNodes struct {
	// last is nil unless the last decision asked for its nodes and ran to its end.
	last *nodeScan

	mu      sync.Mutex
	changed []string
	all     bool
}

// nodeState says whether the next decision has to look at a node.
type nodeState uint8

const (
	dirty nodeState = iota
	clean
	// A queued node is clean, except that its effect has found no free slot. Each decision looks at a few of these.
	queued
)

// nodeScan is the nodes that one decision looked at.
type nodeScan struct {
	group *group.Group
	// states has one entry for each of the group's nodes.
	states     []nodeState
	nodes      []*group.Node
	nonMembers []string
	// whole is set if no node was skipped as clean, and partial if some queued nodes were left for later.
	whole, partial bool
	// busy names the nodes that had an event or an effect, and asked those that wanted a new effect.
	busy, asked []string
	// dueAt is the earliest deadline that any decision has waited for since the last whole scan.
	dueAt time.Time
}

func (d *dirtyNodes) add(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.changed = append(d.changed, name)
}

func (d *dirtyNodes) addAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.all = true
}

// begin is called before a decision reads any input, so that a change which it misses is dirty for the next one.
func (d *dirtyNodes) begin(s *Step) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.all {
		s.previous, s.changed = d.last, d.changed
	}
	d.last, d.changed, d.all = nil, nil, false
}

func (d *dirtyNodes) end(s *Step) {
	if d.last = s.scan; d.last != nil {
		s.WakeAt(d.last.dueAt)
		d.last.busy, d.last.asked, d.last.dueAt = s.busy, s.asked, s.Next
	}
}

// effectStarted keeps a node dirty, so that the next decision asks for its effect's outcome.
func (d *dirtyNodes) effectStarted(subject string) {
	if d.last != nil {
		d.last.busy = append(d.last.busy, subject)
	}
}

// Nodes returns the nodes that the decision has to look at, by name. It skips a healthy node that may take pods, if the
// last decision had no event or effect for it. The node is back when it changes, a user changes the group, a deadline
// comes that a decision waited for, or WakeOwner or WakeAll is called. Nothing else may give work to such a node.
func (s *Step) Nodes() []*group.Node { return s.scanned().nodes }

// NonMembers is Nodes for names that the group has no node of, such as a stray machine's. The result has those names of
// all that may need a look. It may have others too.
func (s *Step) NonMembers(all func() []string) []string {
	scan := s.scanned()
	if !scan.whole {
		return scan.nonMembers
	}
	names := slices.DeleteFunc(all(), func(name string) bool { return s.Group.Node(name) != nil })
	slices.Sort(names)
	return names
}

func (s *Step) scanned() *nodeScan {
	if s.scan != nil {
		return s.scan
	}
	g := s.Group
	scan := &nodeScan{group: g, states: make([]nodeState, len(g.Nodes)), whole: !s.previous.stillValid(g, s.Now)}
	if !scan.whole {
		scan.dueAt = s.previous.dueAt
		scan.carryOver(s.previous)
		scan.mark(s.previous.asked, queued)
		scan.mark(s.previous.busy, dirty)
		scan.mark(s.changed, dirty)
		slices.Sort(scan.nonMembers)
		scan.nonMembers = slices.Compact(scan.nonMembers)
	}
	slots := s.slots
	for i, state := range scan.states {
		if state == clean {
			continue
		}
		n := g.Nodes[i]
		// The provisioner asks for creates last, so pending nodes must not use up the slots of other work.
		if state == queued && !n.Pending() {
			if slots--; slots < 0 {
				scan.partial = true
				continue
			}
		}
		if scan.nodes, scan.states[i] = append(scan.nodes, n), dirty; n.Healthy() && !n.MustBeEmpty() {
			scan.states[i] = clean
		}
	}
	s.scan = scan
	return scan
}

// stillValid reports whether a decision may build on the scan, which may be nil.
func (scan *nodeScan) stillValid(g *group.Group, now time.Time) bool {
	return scan != nil && groupWideOf(scan.group) == groupWideOf(g) && (scan.dueAt.IsZero() || now.Before(scan.dueAt))
}

// groupWide is the part of a group's state that affects all its nodes.
type groupWide struct {
	spec     *v1.NodeGroupSpec
	metadata *group.Metadata
	deletion *v1.DeletionRequested
	hold     *group.Hold
	version  int64
}

func groupWideOf(g *group.Group) groupWide {
	return groupWide{g.Spec, g.Metadata, g.Deletion, g.Hold, g.ResourceVersion}
}

// carryOver walks both sorted lists of nodes at once. A node that has not changed is the same pointer in both.
func (scan *nodeScan) carryOver(previous *nodeScan) {
	nodes, i := scan.group.Nodes, 0
	for j, was := range previous.group.Nodes {
		for i < len(nodes) && nodes[i] != was && nodes[i].Name < was.Name {
			i++
		}
		switch {
		case i < len(nodes) && nodes[i] == was:
			scan.states[i] = previous.states[j]
			i++
		case i == len(nodes) || nodes[i].Name != was.Name:
			scan.nonMembers = append(scan.nonMembers, was.Name)
		}
	}
}

// mark gives nodes another state, unless they are dirty.
func (scan *nodeScan) mark(names []string, state nodeState) {
	for _, name := range names {
		if i, found := scan.group.IndexOf(name); !found {
			scan.nonMembers = append(scan.nonMembers, name)
		} else if scan.states[i] != dirty {
			scan.states[i] = state
		}
	}
}

// differsFrom fails if skipping nodes has changed the decision from the one that looked at all of them.
func (s *Step) differsFrom(whole *Step) error {
	if got, want := s.summary(), whole.summary(); s.scan != nil && !s.scan.partial && !slices.Equal(got, want) {
		return fmt.Errorf("a decision that skipped nodes came to %q, and one that looked at all of them to %q", got, want)
	}
	return nil
}

func (s *Step) summary() (lines []string) {
	for _, event := range s.events {
		lines = append(lines, event.String())
	}
	for _, r := range s.toStart {
		lines = append(lines, r.key.Action+" "+r.key.Subject)
	}
	return lines
}
