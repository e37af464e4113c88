package history

import (
	"context"
	"slices"

	"github.com/drover-project/drover/internal/explain/replay"
	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
)

// keptTail is how many of the commits after the newest segment are kept from one pass over them to the next.
const keptTail = 2000

// stretch is the commits after a segment, up to a version. The segment is nil for those from the start.
type stretch struct {
	after *checkpointv1.Segment
	last  uint64
}

// About yields the parts of the history that bear on a node, and skips from one to the next. If none names the node, it yields
// the last that names one for which similar is true, so that a typo can be answered with a guess.
func (r *Reader) About(ctx context.Context, node string, similar func(name string) bool) replay.History {
	return func(yield func(replay.Record, error) bool) {
		newest, _ := r.newestSegment(ctx)
		if newest == nil {
			r.All(ctx)(yield)
			return
		}
		tail, kept := newOutline(newest.GetVersion()), []Stored{}
		for stored, err := range r.Commits(ctx, Place{newest.GetVersion(), newest.GetSequence()}, r.end.Version) {
			if err != nil {
				yield(replay.Record{}, err)
				return
			}
			if tail.add(stored); len(kept) < keptTail {
				kept = append(kept, stored)
			}
		}
		var stretches []stretch
		if !tail.requested.Has(node) {
			stretches = r.stretchesAbout(ctx, newest, node, tail.named.Has(node), similar)
		}
		if r.base == nil || yield(replay.StartFrom(r.base), nil) {
			r.yieldStretches(ctx, append(stretches, stretch{newest, r.end.Version}), kept, yield)
		}
	}
}

// stretchesAbout goes back through the index as far as the node's request, and returns the stretches to read, oldest first.
func (r *Reader) stretchesAbout(ctx context.Context, segment *checkpointv1.Segment, node string, found bool, similar func(string) bool) []stretch {
	var stretches, guess []stretch
	// Those beyond wanted concern all nodes, and are older than any that names this one.
	wanted := 0
	for requested := false; segment != nil && !requested; {
		before, _ := r.segmentBefore(ctx, segment)
		this := stretch{before, segment.GetVersion()}
		// The oldest segment may not reach back to the start, or the node may be older than the start.
		unindexed := before == nil && (segment.GetAfterVersion() > r.start.Version || r.base != nil && r.base.Node(node) != nil)
		switch {
		case unindexed || slices.Contains(segment.GetNamed(), node):
			stretches, found = append(stretches, this), true
			wanted = len(stretches)
		case segment.GetConcernsAll():
			stretches = append(stretches, this)
		}
		if !found && guess == nil && slices.ContainsFunc(segment.GetNamed(), similar) {
			guess = []stretch{this}
		}
		requested, segment = slices.Contains(segment.GetRequested(), node), before
	}
	if !found {
		return guess
	}
	stretches = stretches[:wanted]
	slices.Reverse(stretches)
	return stretches
}

// yieldStretches reads the stretches. Kept has the first commits of the last one.
func (r *Reader) yieldStretches(ctx context.Context, stretches []stretch, kept []Stored, yield func(replay.Record, error) bool) {
	at := r.start
	for i, s := range stretches {
		if s.after.GetVersion() > at.Version {
			// If the state can't be decoded, the commits lead there too.
			if g, place := r.stateAfter(s.after); place.Version > at.Version {
				if at = place; !yield(replay.SkipTo(g), nil) {
					return
				}
			}
		}
		for _, stored := range kept {
			if i < len(stretches)-1 || stored.GetVersion() != at.Version+1 {
				break
			}
			if at = stored.Place(); !yield(replay.Record{Commit: stored.Commit}, nil) {
				return
			}
		}
		for stored, err := range r.Commits(ctx, at, s.last) {
			if at = stored.Place(); !yield(replay.Record{Commit: stored.Commit}, err) || err != nil {
				return
			}
		}
	}
}
