// Package statustest is the contract suite that every status store passes.
package statustest

import (
	"crypto/rand"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/status"
)

func record(version int) status.Record {
	return status.Record{
		Version: uint64(version),
		Counts:  group.Counts{Target: version + 1, Nodes: version + 2, Ready: version + 3, Available: version + 4, Outdated: 0},
	}
}

// Run checks the contract of status.Store. It uses names of its own, so the store need not be empty.
func Run(t *testing.T, store status.Store) {
	holds := func(t *testing.T, want map[string]status.Record, ids ...string) {
		got, err := store.Get(t.Context(), ids...)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}

	t.Run("groups are kept apart, and a missing one is left out", func(t *testing.T) {
		one, two := rand.Text(), rand.Text()
		require.NoError(t, store.Put(t.Context(), one, record(1)))
		require.NoError(t, store.Put(t.Context(), two, record(20)))
		holds(t, map[string]status.Record{one: record(1), two: record(20)}, one, "missing", two)
		holds(t, map[string]status.Record{})
	})

	t.Run("the latest version wins in any order", func(t *testing.T) {
		id := rand.Text()
		var writers errgroup.Group
		for _, version := range []int{9, 100, 10, 99, 2} {
			writers.Go(func() error { return store.Put(t.Context(), id, record(version)) })
		}
		require.NoError(t, writers.Wait())
		require.NoError(t, store.Put(t.Context(), id, record(11)))
		holds(t, map[string]status.Record{id: record(100)}, id)
	})

	t.Run("a deleted record is gone", func(t *testing.T) {
		id := rand.Text()
		require.NoError(t, store.Put(t.Context(), id, record(3)))
		listed := func() []string {
			ids, err := store.GroupIDs(t.Context())
			require.NoError(t, err)
			return ids
		}
		require.Contains(t, listed(), id)
		for range 2 {
			require.NoError(t, store.Delete(t.Context(), id))
		}
		require.NotContains(t, listed(), id)
		holds(t, map[string]status.Record{}, id)
	})

	t.Run("a mark returns the cluster's one before it", func(t *testing.T) {
		one, two := rand.Text(), rand.Text()
		for _, swap := range []struct{ cluster, mark, previous string }{{one, "a", ""}, {two, "b", ""}, {one, "c", "a"}, {one, "d", "c"}} {
			previous, err := store.SwapMark(t.Context(), swap.cluster, swap.mark)
			require.NoError(t, err)
			require.Equal(t, swap.previous, previous)
		}
	})
}
