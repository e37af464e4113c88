package loop

import (
	"slices"
	"sync"
	"time"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// agenda lets a decision about a large group pass over the nodes to which nothing has happened.
type agenda struct {
	// last is nil unless the last decision went through its Nodes to its end.
	last *review

	mu      sync.Mutex
	stirred []string
	all     bool
}

// standing says when a node needs its next look.
type standing uint8

const (
	due standing = iota
	// A quiet node needs none until something happens to it.
	quiet
	// A queued one is quiet but for an effect that has found no free slot. Each decision looks at a few.
	queued
)

// review is what one decision had to look at.
type review struct {
	group *group.Group
	// standings has one for each of the group's nodes.
	standings []standing
	nodes     []*group.Node
	strangers []string
	whole     bool
	// partial is set if some queued nodes were left for later.
	partial bool
	// busy names what the decision had an event or an effect for, and asked what it wanted a first effect for.
	busy, asked []string
	// dueAt is the first time that a decision has asked for since one looked at all nodes.
	dueAt time.Time
}

func (a *agenda) stir(name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stirred = append(a.stirred, name)
}

func (a *agenda) stirAll() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.all = true
}

// open comes before a decision reads any input, so that a change which it misses is on the next one's agenda.
func (a *agenda) open(s *Step) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.all {
		s.earlier, s.stirred = a.last, a.stirred
	}
	a.last, a.stirred, a.all = nil, nil, false
}

func (a *agenda) close(s *Step) {
	if a.last = s.review; a.last != nil {
		s.WakeAt(a.last.dueAt)
		a.last.busy, a.last.asked, a.last.dueAt = s.busy, s.asked, s.wakeAt
	}
}

// started keeps a node on the agenda, so that its effect's outcome is asked for.
func (a *agenda) started(subject string) {
	if a.last != nil {
		a.last.busy = append(a.last.busy, subject)
	}
}

// Nodes returns the nodes that the decision has to look at, by name. It leaves out a healthy node that may take pods, if
// the last decision had no event or effect for it. That lasts until the node changes, a user changes the group, a time
// comes that a decision asked for, or WakeOwner or WakeAll says so. Nothing else may give work to such a node.
func (s *Step) Nodes() []*group.Node { return s.reviewed().nodes }

// Strangers is Nodes for the names that are none of the group's nodes. It returns those of all that may need a look,
// and perhaps others, in no order.
func (s *Step) Strangers(all func() []string) []string {
	r := s.reviewed()
	if !r.whole {
		return r.strangers
	}
	var strangers []string
	for _, name := range all() {
		if s.Group.Node(name) == nil {
			strangers = append(strangers, name)
		}
	}
	return strangers
}

func (s *Step) reviewed() *review {
	if s.review != nil {
		return s.review
	}
	g := s.Group
	r := &review{group: g, standings: make([]standing, len(g.Nodes)), whole: !s.earlier.holds(g, s.Now)}
	if !r.whole {
		r.dueAt = s.earlier.dueAt
		r.carryOver(s.earlier)
		r.move(s.earlier.asked, queued)
		r.move(s.earlier.busy, due)
		r.move(s.stirred, due)
		slices.Sort(r.strangers)
		r.strangers = slices.Compact(r.strangers)
	}
	slots := s.slots
	for i, was := range r.standings {
		if was == quiet {
			continue
		}
		n := g.Nodes[i]
		// Creates come last in a decision, so they must not keep other work out of it.
		if was == queued && !n.Pending() {
			if slots--; slots < 0 {
				r.partial = true
				continue
			}
		}
		if r.nodes, r.standings[i] = append(r.nodes, n), due; n.Healthy() && !n.MustBeEmpty() {
			r.standings[i] = quiet
		}
	}
	s.review = r
	return r
}

// holds reports whether a decision may go on from the review, which may be nil.
func (r *review) holds(g *group.Group, now time.Time) bool {
	return r != nil && frameOf(r.group) == frameOf(g) && (r.dueAt.IsZero() || now.Before(r.dueAt))
}

// frame is what of a group bears on all its nodes.
type frame struct {
	spec     *v1.NodeGroupSpec
	metadata *group.Metadata
	deletion *v1.DeletionRequested
	hold     *group.Hold
	version  int64
}

func frameOf(g *group.Group) frame {
	return frame{g.Spec, g.Metadata, g.Deletion, g.Hold, g.ResourceVersion}
}

// carryOver walks both lists of nodes at once. A node that has not changed is the same pointer in both.
func (r *review) carryOver(earlier *review) {
	nodes, i := r.group.Nodes, 0
	for j, was := range earlier.group.Nodes {
		for i < len(nodes) && nodes[i] != was && nodes[i].Name < was.Name {
			i++
		}
		switch {
		case i < len(nodes) && nodes[i] == was:
			r.standings[i] = earlier.standings[j]
			i++
		case i == len(nodes) || nodes[i].Name != was.Name:
			r.strangers = append(r.strangers, was.Name)
		}
	}
}

// move gives nodes another standing, unless they are due.
func (r *review) move(names []string, to standing) {
	for _, name := range names {
		if i, found := r.group.IndexOf(name); !found {
			r.strangers = append(r.strangers, name)
		} else if r.standings[i] != due {
			r.standings[i] = to
		}
	}
}
