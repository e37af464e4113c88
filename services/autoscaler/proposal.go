package autoscaler

import (
	"slices"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// targetVersion is the target and the spec that a proposal was made for.
type targetVersion struct {
	changes         uint64
	resourceVersion int64
}

func targetVersionOf(g *group.Group) targetVersion {
	return targetVersion{g.Scaling.Changes, g.ResourceVersion}
}

// proposal is one group's share of a plan. The change may be nil.
type proposal struct {
	madeFor targetVersion
	notes   []note
	change  *v1.TargetChanged

	// offered is set once a decision has tried to commit the change.
	offered atomic.Bool
}

// note is an event that leaves the target as it is. Lacks reports whether a group has yet to get it.
type note struct {
	node    string
	payload proto.Message
	lacks   func(*group.Group) bool
}

func (p *proposal) add(node string, payload proto.Message, lacks func(*group.Group) bool) {
	p.notes = append(p.notes, note{node, payload, lacks})
}

// remaining returns what is yet to be recorded, and still may be.
func (p *proposal) remaining(g *group.Group) (events []note) {
	if !isManaged(g) || targetVersionOf(g) != p.madeFor {
		return nil
	}
	for _, n := range p.notes {
		if n.lacks(g) {
			events = append(events, n)
		}
	}
	if p.change != nil && canRemove(g, p.change) {
		events = append(events, note{payload: p.change})
	}
	return events
}

func canRemove(g *group.Group, change *v1.TargetChanged) bool {
	if change.GetReason() != v1.TargetChanged_NODES_UNNEEDED {
		return !slices.ContainsFunc(change.GetNodes(), func(name string) bool {
			n := g.Node(name)
			return n == nil || !n.Starting() || n.Ready || n.Unneeded
		})
	}
	budgets := rollout.NewScaleInBudget(g)
	for _, name := range change.GetNodes() {
		n, empty := g.Node(name), slices.Contains(change.GetEmptyNodes(), name)
		if n == nil || budgets.WhyNot(n, empty) != "" {
			return false
		}
		budgets.Take(n, empty)
	}
	return true
}

func (p *proposal) record(s *loop.Step) {
	for _, event := range p.remaining(s.Group) {
		if event.payload == p.change {
			p.offered.Store(true)
		}
		s.Record(event.node, event.payload)
	}
}

// changedTarget reports whether the log has the change, rather than something that made it void.
func (p *proposal) changedTarget(g *group.Group) bool {
	return p.offered.Load() && g.Scaling.Changes > p.madeFor.changes && g.ResourceVersion == p.madeFor.resourceVersion
}
