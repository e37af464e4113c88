package preflight_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/preflight"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/kube/memory"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// holeyLog is a leader whose copy lacks one commit, which the follower has read from another.
type holeyLog struct {
	eventlog.Memory

	hole uint64
}

func (l *holeyLog) Next(ctx context.Context, cluster, groupID string, after uint64) (*v1.Commit, uint64, error) {
	if after+1 == l.hole {
		after++
	}
	return l.Memory.Next(ctx, cluster, groupID, after)
}

// restored returns a group with one node and no cluster on record, as an earlier release's backup has it.
func restored(t *testing.T, log view.Log) (*grouptest.History, *view.View) {
	h := grouptest.New(t, grouptest.Spec(1, nil))
	h.Record("a", &v1.NodeRequested{Revision: 1})
	h.Boot(h.Node("a"))
	h.Record("", &v1.NodeGroupRestored{})
	for i, commit := range h.Commits {
		_, err := log.Append(t.Context(), commit, uint64(i))
		require.NoError(t, err)
	}
	v := view.New(log)
	go func() { _ = v.Follow(t.Context()) }()
	require.NoError(t, v.Sync(t.Context()))
	return h, v
}

func TestAGroupOnHoldWithoutAUIDNeedsOneOfItsNodesInTheCluster(t *testing.T) {
	h, v := restored(t, &eventlog.Memory{})
	empty, err := memory.New(t.Context(), memory.Options{})
	require.NoError(t, err)
	require.ErrorIs(t, preflight.CheckCluster(t.Context(), v, h.Cluster, "other", empty), preflight.ErrWrongCluster)
}

func TestAHoleInTheLeadersCopyIsNoEvidenceThatTheLogHasGoneBack(t *testing.T) {
	log := &holeyLog{hole: 2}
	h, v := restored(t, log)
	mark := func(sequence uint64, id string) error {
		return preflight.CheckMark(t.Context(), v, kube.LogMark{Sequence: sequence, GroupID: h.ID, CommitID: id})
	}
	require.NoError(t, mark(1, h.Commits[0].GetId()))
	require.ErrorIs(t, mark(2, h.Commits[1].GetId()), eventlog.ErrHole)
	require.ErrorIs(t, mark(1, "another"), preflight.ErrLogWentBack)
	require.ErrorIs(t, mark(99, "later"), preflight.ErrLogWentBack)
}
