package config_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/drover-project/drover/internal/config/protofile"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

func manual(t *testing.T) string {
	page, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	return string(page)
}

func TestManualsExampleLoads(t *testing.T) {
	loaded := mustLoad(t, strings.TrimPrefix(strings.Split(manual(t), "```")[1], "yaml\n"))
	assert.Len(t, loaded.GetClusters(), 2)
}

// The manual has a table for each of these, with paths that start there.
var ownTable = []protoreflect.FullName{"drover.config.v1.Cluster", "drover.v1.Catalog"}

func rowsFor(message protoreflect.MessageDescriptor, prefix string) (rows []string) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		path, inner := prefix+string(field.Name()), field.Message()
		switch {
		case inner == nil || field.IsMap() || inner.Name() == "Duration" || inner.Name() == "DiskSpec" || inner.Name() == "PercentOrCount":
			rows = append(rows, path)
		case slices.Contains(ownTable, inner.FullName()):
			rows = append(append(rows, path), rowsFor(inner, "")...)
		case field.IsList():
			rows = append(rows, rowsFor(inner, path+"[].")...)
		default:
			rows = append(rows, rowsFor(inner, path+".")...)
		}
	}
	return rows
}

func TestManualHasARowForEveryField(t *testing.T) {
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| `(.+?)` \\|").FindAllStringSubmatch(manual(t), -1) {
		documented = append(documented, row[1])
	}
	assert.ElementsMatch(t, rowsFor((&configv1.Config{}).ProtoReflect().Descriptor(), ""), documented)
}

func TestManualsDefaultsAreFilledIn(t *testing.T) {
	tables, _, _ := strings.Cut(manual(t), "## A catalog")
	rows := regexp.MustCompile("(?m)^\\| `(\\S+)` \\| `(.+?)` \\|").FindAllStringSubmatch(tables, -1)
	require.NotEmpty(t, rows)

	loaded := mustLoad(t, minimal)
	text, err := protofile.Marshal(loaded)
	require.NoError(t, err)
	clusterText, err := protofile.Marshal(loaded.GetClusters()[0])
	require.NoError(t, err)
	var filled map[string]yaml.Node
	require.NoError(t, yaml.Unmarshal(append(text, clusterText...), &filled))

	for _, row := range rows {
		names := strings.Split(row[1], ".")
		if names[0] == "rollout" {
			continue
		}
		node := filled[names[0]]
		for _, name := range names[1:] {
			var fields map[string]yaml.Node
			require.NoError(t, node.Decode(&fields))
			node = fields[name]
		}
		if node.Kind == yaml.SequenceNode {
			node = *node.Content[0]
		}
		assert.Equal(t, row[2], node.Value, row[1])
	}
}
