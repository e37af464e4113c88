package keeper_test

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/keeper"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/checkpoint"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/export"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (f *fixture) head() eventlog.Head {
	head, err := f.log.Head(f.Context())
	require.NoError(f, err)
	return head
}

// trimAll tries again, since a new replica may be behind at first.
func (f *fixture) trimAll(k *keeper.Keeper) {
	last := f.writer.Position()
	require.EventuallyWithT(f, func(t *assert.CollectT) {
		assert.NoError(t, k.Trim(f.Context(), f.writer.Now()))
		assert.GreaterOrEqual(t, f.head().Base, last)
	}, time.Minute, 50*time.Millisecond)
}

func (f *fixture) requireSameAfterAStart() {
	loaded := f.follow(f.load())
	require.Equal(f, f.writer.IDs(), loaded.IDs())
	for _, id := range loaded.IDs() {
		require.NoError(f, loaded.Get(id).Broken)
		grouptest.RequireSame(f, f.writer.Get(id).Group, loaded.Get(id).Group)
	}
}

func TestATrimUnderWritersLosesNoCommit(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			f := newFixture(t, replicas)
			f.write("idle", 2)
			f.write("busy", 800)
			// Every write may come while a limit is on its way, and then costs a spare commit.
			k := f.keeper()
			k.Spare = 600
			var writers sync.WaitGroup
			writers.Go(func() { f.write("busy", int(k.Spare)) })
			for range 3 {
				f.trimAll(k)
			}
			writers.Wait()
			assert.Greater(t, f.head().First, uint64(100))
			assert.Zero(t, f.head().Missing)

			// The log has no commit of this group left for the compare-and-swap.
			f.write("idle", 2)
			assert.EqualValues(t, 4, f.writer.Get("idle").Group.Version)
			assert.EqualValues(t, 1400, f.writer.Get("busy").Group.Version)
			f.requireSameAfterAStart()
		})
	}
}

func TestATrimKeepsWhatIsNewerAndStartsFromTheBaseIfNeedBe(t *testing.T) {
	f := newFixture(t, 1)
	f.write("a", 5)
	before := time.Now()
	f.write("a", 3)
	require.NoError(t, f.keeper().Trim(t.Context(), before))
	assert.EqualValues(t, 5, f.head().Base)

	require.NoError(t, f.bucket().Delete(t.Context(), f.log.ID()+".latest"))
	assert.EqualValues(t, 5, f.load().Position())
	f.requireSameAfterAStart()

	require.NoError(t, f.js.DeleteObjectStore(t.Context(), checkpoint.Bucket))
	_, err := keeper.Load(t.Context(), f.log, f.store())
	assert.ErrorContains(t, err, "the checkpoint from which the trimmed log starts")
}

func TestAWriterThatMissedTrimmedCommitsWritesNothing(t *testing.T) {
	f := newFixture(t, 1)
	f.write("a", 1)
	stale := f.writer.Get("a")
	frozen, err := view.FromCheckpoint(t.Context(), f.log, f.writer.Checkpoint())
	require.NoError(t, err)
	f.write("a", 1)
	f.write("b", 200)
	f.trimAll(f.keeper())

	require.ErrorIs(t, frozen.Follow(t.Context()), eventlog.ErrTrimmed)
	commit := stale.NextCommit("stale", time.Now(), []*v1.Event{group.NewEvent("", &v1.RolloutPaused{})})
	assert.ErrorIs(t, f.writer.Write(t.Context(), stale, commit), eventlog.ErrConflict)
}

// trimAndKeepRequest returns a function that sends the trim's limit once more, as a connection that has stalled would.
func (f *fixture) trimAndKeepRequest() (deliver func()) {
	requests, err := f.js.Conn().SubscribeSync("$JS.API.STREAM.UPDATE." + eventlog.Stream)
	require.NoError(f, err)
	f.trimAll(f.keeper())
	limit, err := requests.NextMsgWithContext(f.Context())
	require.NoError(f, err)
	return func() {
		_, err := f.js.Conn().RequestWithContext(f.Context(), limit.Subject, limit.Data)
		require.NoError(f, err)
	}
}

func (f *fixture) awaitNoLimit() {
	require.Eventually(f, func() bool {
		assert.Zero(f, f.head().Missing)
		stream, err := f.js.Stream(f.Context(), eventlog.Stream)
		return err == nil && stream.CachedInfo().Config.MaxMsgs < 0
	}, time.Minute, 100*time.Millisecond)
}

func TestALimitThatArrivesLateIsLiftedAndCostsOnlySpareCommits(t *testing.T) {
	f := newFixture(t, 1)
	f.write("a", 200)
	deliver := f.trimAndKeepRequest()
	f.write("a", int(f.keeper().Spare))
	deliver()
	f.awaitNoLimit()
	assert.Equal(t, f.head().Base, f.head().First)
	f.requireSameAfterAStart()
}

func TestARequestThatArrivesAfterTheNextTrimDoesNotUndoIt(t *testing.T) {
	for name, pruned := range map[string]bool{"the earlier base is gone": true, "its commits are gone": false} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.write("a", 20)
			deliver := f.trimAndKeepRequest()
			earlier, err := f.store().Base(t.Context(), f.head())
			require.NoError(t, err)
			if f.write("a", 1); !pruned {
				f.write("a", 200)
			}
			f.trimAll(f.keeper())
			if !pruned {
				require.NoError(t, f.store().SaveBase(t.Context(), earlier))
			}
			base := f.head().Base
			deliver()
			require.NoError(t, f.writer.Sync(t.Context()))
			require.EqualValues(t, 20, f.head().Base)

			f.keep(f.keeper())
			require.Eventually(t, func() bool { return f.head().Base == base }, 30*time.Second, 50*time.Millisecond)
			f.awaitNoLimit()
			fromBase, err := keeper.ReadFromBase(t.Context(), f.log, f.store())
			require.NoError(t, err)
			grouptest.RequireSame(t, f.writer.Get("a").Group, fromBase.Get("a").Group)
			f.write("a", 1)
			f.trimAll(f.keeper())
		})
	}
}

func TestNothingIsWrittenForATrimWhileACopyIsAway(t *testing.T) {
	f := newFixture(t, 3)
	f.write("a", 3)
	k := f.keeper()
	k.ArchiveDir = t.TempDir()
	f.servers.Stop((f.servers.LeaderOf(eventlog.Stream) + 1) % 3)
	require.Eventually(t, func() bool { return f.log.CheckTrim(t.Context()) != nil }, time.Minute, 100*time.Millisecond)
	require.Error(t, k.Trim(t.Context(), time.Now()))
	archived, err := os.ReadDir(k.ArchiveDir)
	require.NoError(t, err)
	assert.Empty(t, archived)
}

func TestATrimStopsAtACommitThatCannotBeFolded(t *testing.T) {
	f := newFixture(t, 1)
	f.write("a", 2)
	_, err := f.js.Publish(t.Context(), "drover.log.dev.broken", []byte("no commit"))
	require.NoError(t, err)
	f.write("a", 2)
	assert.ErrorContains(t, f.keeper().Trim(t.Context(), time.Now()), "sequence 3 can't be folded")
	assert.EqualValues(t, 2, f.head().Base)
}

func TestNothingIsTrimmedUntilTheArchiveHasIt(t *testing.T) {
	f := newFixture(t, 1)
	k := f.keeper()
	k.ArchiveDir = filepath.Join(t.TempDir(), "archive")
	f.write("a", 3)
	require.ErrorContains(t, k.Trim(t.Context(), time.Now()), "create history.archive_dir")
	assert.False(t, f.head().HasBase)

	require.NoError(t, os.Mkdir(k.ArchiveDir, 0o700))
	f.trimAll(k)
	f.write("a", 4)
	f.trimAll(k)
	files, err := filepath.Glob(filepath.Join(k.ArchiveDir, "*"))
	require.NoError(t, err)
	var versions []uint64
	for _, path := range files {
		file, err := os.Open(path)
		require.NoError(t, err)
		reader, err := export.NewReader(file)
		require.NoError(t, err)
		for step, err := range replay.Steps(reader.Records()) {
			require.NoError(t, err)
			versions = append(versions, step.Group.Version)
		}
		require.NoError(t, file.Close())
	}
	assert.Equal(t, []uint64{1, 2, 3, 3, 4, 5, 6, 7}, versions, "the second file starts from the state that the first ends on")
}

func TestOnlyARetentionMakesTheKeeperTrim(t *testing.T) {
	f := newFixture(t, 1)
	for _, id := range []string{"a", "b"} {
		entry := &view.Entry{Cluster: "dev", ID: id}
		commit := entry.NextCommit(id, time.Now().Add(-48*time.Hour), []*v1.Event{grouptest.Created(grouptest.Spec(1, nil))})
		require.NoError(t, f.writer.Write(t.Context(), entry, commit))
	}
	f.keep(f.keeper())
	f.write("a", 1000)
	require.Eventually(t, func() bool { return f.load().Position() > 0 }, time.Minute, 10*time.Millisecond)
	assert.False(t, f.head().HasBase)

	k := f.keeper()
	k.Retention = 24 * time.Hour
	f.keep(k)
	require.Eventually(t, func() bool { return f.head().HasBase }, time.Minute, 10*time.Millisecond)
	assert.EqualValues(t, 2, f.head().Base)
}
