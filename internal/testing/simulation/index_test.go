package simulation

import (
	"context"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/testing/protocmp"

	v1 "github.com/drover-project/drover/pkg/api/v1"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/history"
	"github.com/drover-project/drover/internal/explain/why"
	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
	"github.com/drover-project/drover/internal/group"
)

// denseIndex has a segment wherever the group comes to rest, so that a reader skips as much as it ever may.
type denseIndex []*checkpointv1.Segment

func (denseIndex) Start(context.Context, string) (*group.Group, uint64, error) { return nil, 0, nil }

func (x *denseIndex) Segment(_ context.Context, _ string, place uint64) (*checkpointv1.Segment, uint64) {
	if place == 0 {
		place = uint64(len(*x))
	}
	if place == 0 {
		return nil, 0
	}
	return (*x)[place-1], place
}

func (w *world) indexed(entry *view.Entry) *history.Reader {
	index := &denseIndex{}
	reader, err := entry.History(w.Context(), w.log, index)
	require.NoError(w, err)
	segments, _ := reader.NewSegments(w.Context(), 1)
	for segment, err := range segments {
		require.NoError(w, err)
		segment.Previous = uint64(len(*index))
		*index = append(*index, segment)
	}
	return reader
}

func (w *world) requireSameWithIndex(whole *v1.Explanation, reader *history.Reader, question why.Question) {
	skipping, err := why.Explain(question, reader.About(w.Context(), question.Node, question.Resembles))
	require.NoError(w, err)
	require.Empty(w, gocmp.Diff(whole, skipping, protocmp.Transform()), "the index changes the story of %s", question.Node)
}
