package history_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/explain/history"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// countingLog has the same commits under every id, with gaps in their sequences as if other groups wrote between them.
type countingLog struct {
	commits []*v1.Commit
	reads   atomic.Int64
	failAt  int64
}

func (l *countingLog) Next(_ context.Context, _, _ string, after uint64) (*v1.Commit, uint64, error) {
	if l.reads.Add(1) == l.failAt {
		return nil, 0, errors.New("the log is away")
	}
	return l.commits[after/3], after/3*3 + 3, nil
}

func open(t require.TestingT, log history.Log, id string, version uint64) *history.Reader {
	reader, err := history.Open(context.Background(), log, nil, "dev", id, history.Place{Version: version, Sequence: 3 * version})
	require.NoError(t, err)
	return reader
}

// rolled is a group that was created, and then rolled once.
func rolled(t require.TestingT, size int) *grouptest.History {
	h := grouptest.New(t, grouptest.Spec(size, nil))
	for revision := range int64(2) {
		if revision > 0 {
			h.MoveTo(revision + 1)
		}
		for h.Reconciling {
			events, _ := rollout.Decide(h.Group, h.Now)
			h.Commit(events...)
			h.FinishInspection()
			h.Boot(h.Requested()...)
			h.Remove(h.Retired()...)
		}
	}
	return h
}

func TestEveryMomentIsThatOfAPlainFoldHoweverLittleIsKept(t *testing.T) {
	h := rolled(t, 25)
	var want []*v1.Moment
	var g *group.Group
	for _, commit := range h.Commits {
		var err error
		g, err = group.Fold(g, commit)
		require.NoError(t, err)
		want = append(want, history.Moment(g, commit))
	}
	seeded.Check(t, 40, func(r *rapid.T) {
		log := &countingLog{commits: h.Commits}
		cache := history.NewCache(history.Limits{
			Groups: 1, Points: rapid.IntRange(9, 200).Draw(r, "points"),
			CheckpointBytes: rapid.IntRange(0, 200_000).Draw(r, "checkpoints"), CommitBytes: rapid.IntRange(0, 30_000).Draw(r, "commits"),
		})
		for range 5 {
			version := rapid.Uint64Range(1, h.Version).Draw(r, "version")
			past, err := cache.Past(t.Context(), open(t, log, h.ID, version))
			require.NoError(r, err)
			byVersion, err := past.AtVersion(t.Context(), version)
			require.NoError(r, err)
			require.True(r, proto.Equal(want[version-1], byVersion))
			byTime, err := past.AtTime(t.Context(), h.Commits[version-1].GetTime().AsTime().Add(time.Microsecond))
			require.NoError(r, err)
			require.True(r, proto.Equal(want[version-1], byTime))

			points := past.Timeline(0, history.MaxPoints)
			require.Equal(r, past.Version(), points[len(points)-1].GetVersion())
			for _, point := range points {
				require.True(r, proto.Equal(want[point.GetVersion()-1].GetPoint(), point))
			}
		}
	})
}

func TestNoCommitIsReadTwiceByAnyNumberOfCallers(t *testing.T) {
	h := rolled(t, 10)
	log := &countingLog{commits: h.Commits, failAt: 7}
	cache := history.NewCache(history.DefaultLimits)
	_, err := cache.Past(t.Context(), open(t, log, h.ID, h.Version))
	require.ErrorContains(t, err, "away")

	var callers sync.WaitGroup
	for version := range h.Version {
		callers.Go(func() {
			past, err := cache.Past(t.Context(), open(t, log, h.ID, version+1))
			assert.NoError(t, err)
			moment, err := past.AtVersion(t.Context(), version+1)
			assert.NoError(t, err)
			assert.Equal(t, version+1, moment.GetPoint().GetVersion())
			assert.Equal(t, version+1, past.Timeline(version, history.MaxPoints)[0].GetVersion())
		})
	}
	callers.Wait()
	assert.EqualValues(t, h.Version+1, log.reads.Load())
}

func TestTheGroupsThatWereAskedAboutLongestAgoAreDropped(t *testing.T) {
	h := rolled(t, 3)
	few, small := history.DefaultLimits, history.DefaultLimits
	few.Groups, small.Bytes = 2, 50_000
	for _, limits := range []history.Limits{few, small} {
		log := &countingLog{commits: h.Commits}
		cache := history.NewCache(limits)
		kept := func(id int) bool {
			before := log.reads.Load()
			_, err := cache.Past(t.Context(), open(t, log, fmt.Sprint(id), h.Version))
			require.NoError(t, err)
			return log.reads.Load() == before
		}
		for id := range 10 {
			kept(id + 1)
			assert.Equal(t, id > 0, kept(0))
		}
		assert.False(t, kept(1))
	}
}

func TestAThinnedTimelineKeepsWhatMatters(t *testing.T) {
	seeded.Check(t, 200, func(r *rapid.T) {
		var points, users []*v1.TimelinePoint
		for i, n := range rapid.SliceOfN(rapid.Int64Range(0, 999), 1, 300).Draw(r, "counts") {
			points = append(points, &v1.TimelinePoint{Version: uint64(i + 1), AvailableNodeCount: n % 37, NodeCount: n % 41, ByUser: n%10 == 7})
			if points[i].GetByUser() {
				users = append(users, points[i])
			}
		}
		limit := rapid.IntRange(1, 100).Draw(r, "limit")
		thinned := history.Thin(points, limit)
		require.LessOrEqual(r, len(thinned), limit)
		require.Same(r, points[len(points)-1], thinned[len(thinned)-1])
		require.True(r, slices.IsSortedFunc(thinned, func(a, b *v1.TimelinePoint) int { return int(a.GetVersion()) - int(b.GetVersion()) }))
		extremes := func(points []*v1.TimelinePoint) [2]int64 {
			found := [2]int64{999, 0}
			for _, p := range points {
				found = [2]int64{min(found[0], p.GetAvailableNodeCount()), max(found[1], p.GetNodeCount())}
			}
			return found
		}
		if limit >= 3 {
			require.Equal(r, extremes(points), extremes(thinned))
		}
		if limit >= 4+len(users) {
			require.Subset(r, thinned, users)
		}
	})
}

func TestASummaryIsOneShortLineForAnyCommit(t *testing.T) {
	var events []*v1.Event
	for i := range 5000 {
		events = append(events, group.NewEvent(fmt.Sprint("web-", i), &v1.NodeReady{}))
	}
	events = append(events, group.NewEvent("", &v1.NodeGroupConverged{}))
	assert.Equal(t, "web-0 and 4999 more: is ready; the group matches its spec", history.Summary(&v1.Commit{Events: events}))
}
