package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestAGroupThatRanOutOfStockWaitsUntilItsDelayHasPassed(t *testing.T) {
	ranOut := time.Now().Add(-2 * time.Hour)
	scaling := &v1.NodeGroupAutoscalingSpec{MaxNodeCount: 3, OutOfStockDelay: durationpb.New(3 * time.Hour)}
	g := &v1.NodeGroup{
		Spec: &v1.NodeGroupSpec{Size: &v1.NodeGroupSpec_Autoscaling{Autoscaling: scaling}},
		Status: &v1.NodeGroupStatus{Events: []*v1.RecurrentResourceEvent{
			{LastOccurrence: &v1.ResourceEvent{Code: "OutOfStock", OccurredAt: timestamppb.New(ranOut)}},
		}},
	}
	require.Equal(t, "autoscaled 0 to 3, OutOfStock (needs a person)", notesOn(g))
	require.WithinDuration(t, ranOut.Add(3*time.Hour), waitsOf(g, time.Now())[0].GetUntil().AsTime(), 0)

	scaling.OutOfStockDelay = durationpb.New(time.Hour)
	require.Empty(t, waitsOf(g, time.Now()))
}
