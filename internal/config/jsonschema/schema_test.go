package jsonschema_test

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	validator "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/drover-project/drover/internal/config/jsonschema"
	"github.com/drover-project/drover/internal/config/protofile"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const specs = "../protofile/testdata/specs/"

// format is a kind of file, with its published schema and its real reader.
type format struct {
	schema *validator.Schema
	read   func(text string) error
}

func formatOf[M proto.Message](t *testing.T, file string) format {
	schema, err := validator.NewCompiler().Compile("../../../schemas/" + file)
	require.NoError(t, err)
	return format{schema, func(text string) error {
		_, err := protofile.Read[M]("file", strings.NewReader(text))
		return err
	}}
}

func groups(t *testing.T) format { return formatOf[*v1.NodeGroup](t, "node-group.schema.json") }
func config(t *testing.T) format { return formatOf[*configv1.Config](t, "config.schema.json") }

// validate checks each document as an editor does: by what YAML makes of it, turned into JSON.
func (f format) validate(t *testing.T, text string) (found error) {
	for stream := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document any
		err := stream.Decode(&document)
		if errors.Is(err, io.EOF) {
			return found
		}
		require.NoError(t, err, text)
		data, err := json.Marshal(document)
		require.NoError(t, err, text)
		require.NoError(t, json.Unmarshal(data, &document))
		found = errors.Join(found, f.schema.Validate(document))
	}
}

func contents(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestGoodGroupFilesAreValid(t *testing.T) {
	f := groups(t)
	for _, pattern := range []string{"../../../examples/groups/*.yaml", specs + "*.yaml", specs + "*.json"} {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			assert.NoError(t, f.validate(t, contents(t, path)), path)
		}
	}
}

func TestTheManualsExamplesAreValid(t *testing.T) {
	firstExample := regexp.MustCompile("(?s)```yaml\n(.*?)```")
	for page, f := range map[string]format{"reference.md": groups(t), "configuration.md": config(t)} {
		example := firstExample.FindStringSubmatch(contents(t, "../../../docs/"+page))
		require.NotNil(t, example, page)
		assert.NoError(t, f.validate(t, example[1]), page)
	}
}

func TestMistakesAreFlaggedWhereTheyAre(t *testing.T) {
	f := groups(t)
	for file, place := range map[string]string{
		"typo.yaml":         "additional properties",
		"both-sizes.yaml":   "at '/spec/autoscaling'",
		"bare-timeout.yaml": "at '/spec/strategy/drain_timeout'",
	} {
		assert.ErrorContains(t, f.validate(t, contents(t, specs+"refused/"+file)), place, file)
	}
}

func TestTheSchemaAndTheReaderAgreeOnDocuments(t *testing.T) {
	f := groups(t)
	for text, good := range map[string]bool{
		`null`:                                true,
		`[{metadata: {name: a}}, null]`:       true,
		`[{metadata: {nam: a}}]`:              false,
		`{items: [{}], next_page_token: abc}`: true,
		`{items: null}`:                       true,
		`{items: [{spec: 3}]}`:                false,
		`{items: [], spec: {}}`:               false,
		`{status: {state: [1], future: 2}}`:   true,
		`{status: gone}`:                      true,
		`{kind: NodeGroup}`:                   false,
		`just text`:                           false,

		`{x-base: &base {version: 1.30}, spec: {<<: *base}}`: true,
		`{spec: {x-base: &base {}}}`:                         false,

		`spec: {fixedNodeCount: 0, autoscaling: {}}`:                           false,
		`spec: {fixed_node_count: null, autoscaling: {}}`:                      true,
		`spec: {fixed_node_count: 1, autoscaling: null}`:                       true,
		`spec: {fixed_node_count: 1, fixedNodeCount: 1}`:                       false,
		`spec: {strategy: {max_surge: {count: 1, percent: 1}}}`:                false,
		`spec: {template: {boot_disk: {sizeKibibytes: 1, sizeGibibytes: 1}}}`:  false,
		`spec: {template: {filesystems: [{device_name: a}, {deviceName: b}]}}`: true,
		`spec: {template: {filesystems: [{device_name: a, mountTag: a}]}}`:     false,
	} {
		assert.Equal(t, good, f.read(text) == nil, "the reader on %s", text)
		assert.Equal(t, good, f.validate(t, text) == nil, "the schema on %s", text)
	}
}

func TestCommentsBecomeDescriptions(t *testing.T) {
	file := protodesc.ToFileDescriptorProto(v1.File_drover_v1_spec_proto)
	spec := int32((&v1.NodeGroupSpec{}).ProtoReflect().Descriptor().Index())
	const messages, fields = 4, 2
	file.SourceCodeInfo = &descriptorpb.SourceCodeInfo{Location: []*descriptorpb.SourceCodeInfo_Location{
		{Path: []int32{messages, spec, fields, 1}, Span: []int32{0, 0, 0}, LeadingComments: new(" How many\n nodes.\n")},
	}}
	commented, err := protodesc.NewFile(file, protoregistry.GlobalFiles)
	require.NoError(t, err)

	text, err := jsonschema.Generate("Specs", commented.Messages().Get(int(spec)))
	require.NoError(t, err)
	assert.Contains(t, string(text), `"description": "How many nodes. Not with autoscaling."`)
}
