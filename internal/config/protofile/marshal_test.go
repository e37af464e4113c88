package protofile_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/config/protofile"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func marshal(t require.TestingT, message proto.Message, options ...protofile.Option) string {
	data, err := protofile.Marshal(message, options...)
	require.NoError(t, err)
	return string(data)
}

func TestMarshalWritesWhatIsSetInSchemaOrder(t *testing.T) {
	const text = `metadata:
  name: "no"
  labels:
    a: ""
    b: "8"
spec:
  version: "1.30"
  fixed_node_count: 0
  template:
    resources:
      preset: 4vcpu-16gb
    cloud_init_user_data: |
      #cloud-config
      users: []
    preemptible: {}
  strategy:
    drain_timeout: 1d12h
    min_ready: 0s
  description: "\e[2J"
status:
  state: RUNNING
`
	group := groupsOf(t, text)[0]
	assert.Equal(t, text, marshal(t, group))
	assert.Equal(t, text+"  target_node_count: 0\n  node_count: 0\n  outdated_node_count: 0\n  ready_node_count: 0\n  available_node_count: 0\n  held_back_node_count: 0\n  stale_metadata_node_count: 0\n",
		marshal(t, group, protofile.ShowZeroCounts()))
}

func TestMarshalledListIsReadAsItsItems(t *testing.T) {
	groups := groupsOf(t, spec(t, "two-groups.yaml"))
	requireSame(t, groups, groupsOf(t, marshal(t, &v1.ListNodeGroupsResponse{Items: groups, NextPageToken: "next"})))
	assert.Equal(t, "items: []\n", marshal(t, &v1.ListNodeGroupsResponse{}))
}

func TestMarshalRefusesWhatCouldNotBeReadBack(t *testing.T) {
	_, err := protofile.Marshal(&v1.NodeGroupDeploymentStrategy{MinReady: &durationpb.Duration{Seconds: 1, Nanos: -1}})
	require.ErrorContains(t, err, "duration")
}

func TestMarshalledMessageIsReadBackEqual(t *testing.T) {
	seeded.Check(t, 300, func(t *rapid.T) {
		group, config := &v1.NodeGroup{}, &configv1.Config{}
		fill(t, group.ProtoReflect())
		fill(t, config.ProtoReflect())
		requireReadBack(t, group, []byte(marshal(t, group)))
		requireReadBack(t, group, []byte(marshal(t, group, protofile.ShowZeroCounts())))
		requireReadBack(t, config, []byte(marshal(t, config)))
	})
}

func TestProtobufsJSONIsReadEqual(t *testing.T) {
	seeded.Check(t, 300, func(t *rapid.T) {
		group := &v1.NodeGroup{}
		fill(t, group.ProtoReflect())
		group.Status = &v1.NodeGroupStatus{}
		data, err := protojson.MarshalOptions{
			UseProtoNames: rapid.Bool().Draw(t, "snake"), UseEnumNumbers: rapid.Bool().Draw(t, "numbers"),
			EmitUnpopulated: rapid.Bool().Draw(t, "nulls"), Indent: rapid.SampledFrom([]string{"", "\t"}).Draw(t, "indent"),
		}.Marshal(group)
		require.NoError(t, err)
		requireReadBack(t, group, data)
	})
}

func requireReadBack[M proto.Message](t require.TestingT, want M, data []byte) {
	documents, err := protofile.Read[M]("g.yaml", bytes.NewReader(data))
	require.NoError(t, err, "%s", data)
	require.Len(t, documents, 1)
	require.True(t, proto.Equal(want, documents[0].Message), "%s\nwant %v\ngot  %v", data, want, documents[0].Message)
}

var awkwardText = rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
	"a", " ", "\n", "\n", "\r", "\t", "#", ": ", "- ", "---", "<<", "null", "~", "true", "no", "1.30", "010", "“", "!", "*", "'", `"`, `\`,
	"\uFEFF", "\u0085", "\u2028", "\u00a0", "\x00", "😀", strings.Repeat("long ", 40),
}), 0, 5), func(parts []string) string { return strings.Join(parts, "") }))

// fill sets random fields of any message, so that a new field of the schema is covered too.
func fill(t *rapid.T, message protoreflect.Message) {
	switch known := message.Interface().(type) {
	case *durationpb.Duration:
		known.Seconds, known.Nanos = rapid.Int64Range(0, 315_576_000_000).Draw(t, "s"), rapid.Int32Range(0, 999_999_999).Draw(t, "ns")
		if rapid.Bool().Draw(t, "negative") {
			known.Seconds, known.Nanos = -known.GetSeconds(), -known.GetNanos()
		}
		return
	case *structpb.Struct:
		object, err := structpb.NewStruct(map[string]any{awkwardText.Draw(t, "key"): map[string]any{
			"text": awkwardText.Draw(t, "text"), "on": rapid.Bool().Draw(t, "bool"),
			"list": []any{rapid.Int32().Draw(t, "int32"), 0.25, map[string]any{}},
		}})
		require.NoError(t, err)
		known.Fields = object.GetFields()
		return
	case *timestamppb.Timestamp:
		known.Seconds, known.Nanos = rapid.Int64Range(-62_135_596_800, 253_402_300_799).Draw(t, "s"), rapid.Int32Range(0, 999_999_999).Draw(t, "ns")
		return
	}
	for i := range message.Descriptor().Fields().Len() {
		field := message.Descriptor().Fields().Get(i)
		for range rapid.IntRange(0, 2).Draw(t, string(field.Name())) {
			switch {
			case field.IsMap():
				key := protoreflect.ValueOfString(awkwardText.Draw(t, "key")).MapKey()
				entries := message.Mutable(field).Map()
				entries.Set(key, randomValue(t, field.MapValue(), entries.NewValue()))
			case field.IsList():
				list := message.Mutable(field).List()
				list.Append(randomValue(t, field, list.NewElement()))
			case !message.Has(field):
				message.Set(field, randomValue(t, field, message.NewField(field)))
			}
		}
	}
}

func randomValue(t *rapid.T, field protoreflect.FieldDescriptor, empty protoreflect.Value) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOf(awkwardText.Draw(t, "text"))
	case protoreflect.BytesKind:
		return protoreflect.ValueOf(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(rapid.Bool().Draw(t, "bool"))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOfFloat64(rapid.Float64().Draw(t, "double"))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOf(rapid.Int32().Draw(t, "int32"))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOf(rapid.Int64().Draw(t, "int64"))
	case protoreflect.EnumKind:
		values := field.Enum().Values()
		return protoreflect.ValueOf(values.Get(rapid.IntRange(0, values.Len()-1).Draw(t, "enum")).Number())
	default:
		fill(t, empty.Message())
		return empty
	}
}
