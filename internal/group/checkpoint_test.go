package group_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/testing/grouptest"
)

// The fields are filled by reflection, so one that checkpoint.proto lacks fails here.
func TestACheckpointKeepsEveryFieldOfTheState(t *testing.T) {
	dice, base := rand.New(rand.NewPCG(3, 4)), grouptest.New(t, grouptest.Spec(1, nil)).Group
	for range 500 {
		g := randomGroup(dice, base)
		g.Strategy, g.Window = group.StrategyOf(g.Spec), nil
		grouptest.RequireSame(t, g, grouptest.ThroughCheckpoint(t, g))
	}
}

func TestACheckpointWithoutItsLabelsIsRefused(t *testing.T) {
	saved := grouptest.New(t, grouptest.Spec(1, nil)).Checkpoint()
	saved.MetadataTable = nil
	_, err := group.FromCheckpoint(saved)
	require.ErrorContains(t, err, "missing")
}
