package grouptest

import (
	"reflect"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
	"github.com/drover-project/drover/internal/group"
)

// RequireSame fails unless two states are equal in every field, and have the same nodes to relabel.
func RequireSame(t require.TestingT, want, got *group.Group) {
	require.Empty(t, cmp.Diff(want, got,
		cmp.FilterPath(func(p cmp.Path) bool { return isMessage(p.Last().Type()) }, cmp.Comparer(proto.Equal)),
		cmp.Comparer(func(a, b *time.Location) bool { return a.String() == b.String() }),
		// The order in the index depends on how it came about.
		cmpopts.IgnoreFields(group.Group{}, "index"),
		// Protobuf has no nil, and nothing in the state tells it from empty.
		cmpopts.EquateEmpty(),
		cmp.Exporter(func(reflect.Type) bool { return true }),
	))
	require.Equal(t, want.Counts(), got.Counts())
	for i, n := range want.Nodes {
		require.Equal(t, n.Metadata == want.Metadata, got.Nodes[i].Metadata == got.Metadata, "whether %s has the group's labels", n.Name)
	}
}

// isMessage passes over a struct that only embeds one.
func isMessage(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && t.Implements(reflect.TypeFor[proto.Message]()) && t != reflect.TypeFor[*group.Revision]()
}

// ThroughCheckpoint returns the state as a process has it that started from a checkpoint.
func ThroughCheckpoint(t require.TestingT, g *group.Group) *group.Group {
	data, err := proto.Marshal(g.Checkpoint())
	require.NoError(t, err)
	var saved checkpointv1.Group
	require.NoError(t, proto.Unmarshal(data, &saved))
	decoded, err := group.FromCheckpoint(&saved)
	require.NoError(t, err)
	return decoded
}
