package api_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/cost"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/status"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestAWatchHearsOfAShareWhenItsWholePercentChanges(t *testing.T) {
	s, usages := newSite(t), &status.Usages{}
	s.options.Usages = usages
	r := s.replica()
	id := r.apply(named("web", smallSpec(1))).GetId()
	v := view.New(s.log)
	go func() { _ = v.Follow(t.Context()) }()
	require.NoError(t, v.Sync(t.Context()))
	entry := v.Get(id)
	require.NoError(t, v.Write(t.Context(), entry, entry.NextCommit("machine", v.Now(), []*v1.Event{
		group.NewEvent("a", &v1.NodeRequested{Revision: 1}), group.NewEvent("a", &v1.MachineCreated{ProviderId: "a"}),
	})))
	request := func(millicores int64) {
		usages.Set("prod", cost.Report{id: {Requested: cost.Resources{millicores}, Allocatable: cost.Resources{4000}}})
	}

	stream, err := r.NodeGroups.Watch(t.Context(), &v1.WatchRequest{Id: id})
	require.NoError(t, err)
	defer stream.Close()
	next := func() *v1.NodeGroupStatus {
		require.True(t, stream.Receive(), stream.Err())
		return stream.Msg().GetNodeGroup().GetStatus()
	}
	first := next()
	assert.EqualValues(t, 4, first.GetCost().GetVcpus())
	assert.Nil(t, first.GetRequested())

	request(1000)
	assert.InDelta(t, 25, next().GetRequested().GetPercent(), 0)
	request(1004)
	assert.InDelta(t, 25.1, r.get("web").GetStatus().GetRequested().GetPercent(), 0)
	request(2000)
	assert.InDelta(t, 50, next().GetRequested().GetPercent(), 0)
	usages.Set("prod", nil)
	assert.Nil(t, next().GetRequested())
}
