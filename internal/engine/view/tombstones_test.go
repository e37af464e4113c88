package view_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestADeletedGroupIsListedOnlyWhileItHasAStray(t *testing.T) {
	f := newFixture(t, 1)
	v := f.view()
	require.NoError(t, f.write(v, "web", created))
	require.NoError(t, f.write(v, "web", group.NewEvent("", &v1.DeletionRequested{})))
	require.NoError(t, f.write(v, "web", group.NewEvent("", &v1.NodeGroupDeleted{})))
	for _, c := range []struct {
		event  *v1.Event
		listed int
	}{
		{group.NewEvent("late", &v1.StrayMachineFound{}), 1},
		{group.NewEvent("late", &v1.StrayMachineCleared{}), 0},
	} {
		require.NoError(t, f.write(v, "web", c.event))
		started, err := view.FromCheckpoint(f.ctx, f.open(), v.Checkpoint())
		require.NoError(t, err)
		for _, v := range []*view.View{v, started} {
			assert.Len(t, v.InCluster("dev"), c.listed)
			assert.True(t, v.Get("web").Group.Deleted)
			assert.Empty(t, v.Get("web").Group.Operations, "the view keeps more than a tombstone")
		}
	}
}
