package group_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/testing/grouptest"
)

// The fields are filled by reflection, so one that snapshot.proto lacks fails here.
func TestASnapshotKeepsEveryFieldOfTheState(t *testing.T) {
	dice, base := rand.New(rand.NewPCG(3, 4)), grouptest.New(t, grouptest.Spec(1, nil)).Group
	for range 500 {
		g := randomGroup(dice, base)
		g.Strategy, g.Window = group.StrategyOf(g.Spec), nil
		grouptest.RequireSame(t, g, grouptest.ThroughSnapshot(t, g))
	}
}

func TestASnapshotWithoutItsLabelsIsRefused(t *testing.T) {
	saved := grouptest.New(t, grouptest.Spec(1, nil)).Snapshot()
	saved.MetadataTable = nil
	_, err := group.FromSnapshot(saved)
	require.ErrorContains(t, err, "missing")
}
