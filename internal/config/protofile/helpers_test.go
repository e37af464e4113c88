package protofile_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/drover-project/drover/internal/config/protofile"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

type document = protofile.Document[*v1.NodeGroup]

func read(text string) ([]document, error) {
	return protofile.Read[*v1.NodeGroup]("g.yaml", strings.NewReader(text))
}

func groupsOf(t require.TestingT, text string) (groups []*v1.NodeGroup) {
	documents, err := read(text)
	require.NoError(t, err, text)
	for _, d := range documents {
		groups = append(groups, d.Message)
	}
	return groups
}

func problemsOf(t *testing.T, text string) ([]document, protofile.Problems) {
	t.Helper()
	documents, err := read(text)
	var problems protofile.Problems
	require.ErrorAs(t, err, &problems)
	return documents, problems
}

func requireSame(t require.TestingT, want, got any) {
	require.Empty(t, cmp.Diff(want, got, protocmp.Transform()))
}

// requireGroup compares a file's only group with one in protobuf's text format.
func requireGroup(t *testing.T, want, text string) {
	t.Helper()
	var group v1.NodeGroup
	require.NoError(t, prototext.Unmarshal([]byte(want), &group))
	requireSame(t, []*v1.NodeGroup{&group}, groupsOf(t, text))
}

// under nests one line of YAML below a path.
func under(path, line string) string {
	var text, indent string
	for name := range strings.SplitSeq(path, ".") {
		text += indent + name + ":\n"
		indent += "  "
	}
	return text + indent + line + "\n"
}
