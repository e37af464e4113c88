package history

import (
	"context"
	"iter"

	"k8s.io/apimachinery/pkg/util/sets"

	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// AtRest reports whether all that happens to the group from here on has its causes from here on too.
// So a story can start at such a state.
func AtRest(g *group.Group) bool {
	if g.Deleted {
		return true
	}
	mayRollBack := !g.Current().Proven && g.LastGood() != nil
	if g.Reconciling || g.Swap != nil || g.RollingOut || g.Paused || g.Frozen || g.Halt != nil || g.OnHold() || g.Adopting() || mayRollBack {
		return false
	}
	return !g.Any(func(n *group.Node) bool {
		return !n.Active() || n.Lost() || n.Starting() || n.Restarting() || n.Draining() || n.Uncordoning ||
			n.ReplacementRequested || n.Unneeded || n.MaintenancePending() || n.Expired || g.Outdated(n)
	})
}

// SegmentDue reports whether a segment that began after a version ends with this state. It has at least so many commits, and
// one for each node, so that its state takes less room than they do.
func SegmentDue(g *group.Group, after uint64, leastCommits int) bool {
	return g.Version >= after+uint64(max(leastCommits, len(g.Nodes))) && AtRest(g)
}

// NewSegments yields the segments that the index lacks, and the version from which it has them all. The first has its
// Previous set, and the caller sets that of the others. An error is the last thing that it yields.
func (r *Reader) NewSegments(ctx context.Context, leastCommits int) (_ iter.Seq2[*checkpointv1.Segment, error], indexed uint64) {
	newest, previous := r.newestSegment(ctx)
	g, after := r.stateAfter(newest)
	if after.Version != newest.GetVersion() {
		previous = 0
	}
	return func(yield func(*checkpointv1.Segment, error) bool) {
		open := newOutline(after.Version)
		for stored, err := range r.Commits(ctx, after, r.end.Version) {
			if err == nil {
				g, err = group.Fold(g, stored.Commit)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if open.add(stored); !SegmentDue(g, open.after, leastCommits) {
				continue
			}
			segment := open.segment()
			segment.Previous = previous
			if segment.Group, err = group.Encode(g.Checkpoint()); !yield(segment, err) || err != nil {
				return
			}
			open = newOutline(g.Version)
		}
	}, after.Version
}

// outline collects what a segment says of its commits.
type outline struct {
	after            uint64
	last             Stored
	named, requested sets.Set[string]
	concernsAll      bool
}

func newOutline(after uint64) *outline {
	return &outline{after: after, named: sets.New[string](), requested: sets.New[string]()}
}

func (o *outline) add(stored Stored) {
	o.last = stored
	for _, event := range stored.GetEvents() {
		if node := event.GetNode(); node != "" {
			o.named.Insert(node)
		}
		switch e := group.Payload(event).(type) {
		case *v1.NodeRequested:
			o.requested.Insert(event.GetNode())
		case *v1.TargetChanged:
			o.named.Insert(e.GetNodes()...)
		case *v1.SwapStarted:
			o.named.Insert(e.GetNodes()...)
		case interface{ GetUnusedNodes() []string }:
			o.named.Insert(e.GetUnusedNodes()...)
		case *v1.NodeGroupUpdated:
			o.concernsAll = o.concernsAll || e.GetAction() != v1.NodeGroupUpdated_SCALE || e.GetSpec().GetFixedNodeCount() == 0
		case *v1.DeletionRequested, *v1.NodeGroupRestored, *v1.ClusterAccepted, *v1.ImageAdopted:
			o.concernsAll = true
		}
	}
}

func (o *outline) segment() *checkpointv1.Segment {
	return &checkpointv1.Segment{
		AfterVersion: o.after, Version: o.last.GetVersion(), Sequence: o.last.Sequence, CommitId: o.last.GetId(),
		Named: sets.List(o.named), Requested: sets.List(o.requested), ConcernsAll: o.concernsAll,
	}
}

// newestSegment returns the last segment up to the end whose commits the log still has, and its place, or nil. After the log
// has gone back, the index has segments of commits that are lost.
func (r *Reader) newestSegment(ctx context.Context) (*checkpointv1.Segment, uint64) {
	if r.index == nil {
		return nil, 0
	}
	segment, place := r.index.Segment(ctx, r.id, 0)
	for ; segment.GetVersion() > r.start.Version; segment, place = r.segmentBefore(ctx, segment) {
		if segment.GetVersion() > r.end.Version {
			continue
		}
		commit, sequence, err := r.log.Next(ctx, r.cluster, r.id, segment.GetSequence()-1)
		if err == nil && sequence == segment.GetSequence() && commit.GetId() == segment.GetCommitId() {
			return segment, place
		}
	}
	return nil, 0
}

// segmentBefore returns nil where the index ends, or the history does.
func (r *Reader) segmentBefore(ctx context.Context, later *checkpointv1.Segment) (*checkpointv1.Segment, uint64) {
	if later.GetPrevious() == 0 || later.GetAfterVersion() <= r.start.Version {
		return nil, 0
	}
	if segment, place := r.index.Segment(ctx, r.id, later.GetPrevious()); segment.GetVersion() == later.GetAfterVersion() {
		return segment, place
	}
	return nil, 0
}

// stateAfter returns the state at the end of a segment. For one that is nil or can't be decoded, it is that at the start.
func (r *Reader) stateAfter(segment *checkpointv1.Segment) (*group.Group, Place) {
	if segment != nil {
		if g, err := group.DecodeGroup(segment.GetGroup()); err == nil {
			return g, Place{segment.GetVersion(), segment.GetSequence()}
		}
	}
	return r.base, r.start
}
