package admission_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

var (
	oddNumbers = rapid.SampledFrom([]int64{0, 1, 2, 3, 64, 110, 4096, -1, 5001, 1 << 34, math.MaxInt32, math.MaxInt64, math.MinInt64})
	oddTexts   = rapid.SampledFrom([]string{
		"", "a", "b", "1.32", "1.33-nebius-node.1", "999.999", "cpu-d3", "8vcpu-32gb", "ubuntu24.04", "cuda12", "nvidia.com/gpu", "%s\n\x00é",
	})
)

// mutate sets or clears one field, at any depth. It walks the schema, so it covers the fields of later releases too.
func mutate(t *rapid.T, message protoreflect.Message) {
	fields := message.Descriptor().Fields()
	if fields.Len() == 0 {
		return
	}
	field := fields.Get(rapid.IntRange(0, fields.Len()-1).Draw(t, "field"))
	value := func(empty protoreflect.Value) protoreflect.Value {
		switch number := oddNumbers.Draw(t, "number"); field.Kind() {
		case protoreflect.MessageKind:
			for range rapid.IntRange(0, 3).Draw(t, "inner") {
				mutate(t, empty.Message())
			}
			return empty
		case protoreflect.StringKind:
			return protoreflect.ValueOfString(oddTexts.Draw(t, "text"))
		case protoreflect.EnumKind:
			return protoreflect.ValueOfEnum(protoreflect.EnumNumber(number))
		case protoreflect.BoolKind:
			return protoreflect.ValueOfBool(number > 0)
		case protoreflect.Int32Kind:
			return protoreflect.ValueOfInt32(int32(number))
		default:
			return protoreflect.ValueOfInt64(number)
		}
	}
	switch {
	case rapid.IntRange(0, 5).Draw(t, "clear") == 5:
		message.Clear(field)
	case field.IsMap() && field.MapValue().Message() != nil:
		value, _ := structpb.NewValue(rapid.SampledFrom([]any{nil, true, 1, "1", map[string]any{"cpu": 1}, map[string]any{"cpu": "9"}}).Draw(t, "value"))
		key := rapid.SampledFrom([]string{"failSwapOn", "kube_reserved", "podPidsLimit", "a"}).Draw(t, "key")
		message.Mutable(field).Map().Set(protoreflect.ValueOfString(key).MapKey(), protoreflect.ValueOfMessage(value.ProtoReflect()))
	case field.IsMap():
		message.Mutable(field).Map().Set(protoreflect.ValueOfString(oddTexts.Draw(t, "key")).MapKey(), protoreflect.ValueOfString(oddTexts.Draw(t, "value")))
	case field.IsList():
		list := message.Mutable(field).List()
		list.Append(value(list.NewElement()))
	case field.Message() != nil:
		value(message.Mutable(field))
	default:
		message.Set(field, value(protoreflect.Value{}))
	}
}

func mutated(t *rapid.T, spec *v1.NodeGroupSpec) *v1.NodeGroupSpec {
	spec = proto.CloneOf(spec)
	if rapid.Bool().Draw(t, "in the template") {
		mutate(t, spec.GetTemplate().ProtoReflect())
	} else {
		mutate(t, spec.ProtoReflect())
	}
	return spec
}

func TestAnySpecIsRefusedOrAdmittedAndAGroupsOwnSpecIsNoChange(t *testing.T) {
	changes, refusals := 0, 0
	seeded.Check(t, 150, func(rt *rapid.T) {
		g := createIn(t, olderCluster())
		g.t = rt
		for range 25 {
			var event *v1.NodeGroupUpdated
			var err error
			switch rapid.IntRange(0, 11).Draw(rt, "action") {
			case 7:
				g.cluster = newCluster()
				g.cluster.Defaults.SubnetId = "subnet-b"
				event, err = g.cluster.Upgrade(g.Group)
			case 8:
				event = admission.Restart(g.Group)
			case 9, 10:
				event, err = g.cluster.Undo(g.Group, rapid.Int64Range(-1, 4).Draw(rt, "revision"))
			case 11:
				if len(g.Nodes) < g.Target() {
					g.addNode()
				}
			default:
				written := mutated(rt, g.Spec)
				untouched := proto.CloneOf(written)
				_, _ = g.cluster.Create(groupID, "web", nil, written)
				event, err = g.cluster.Update(g.Group, nil, written)
				require.True(rt, proto.Equal(untouched, written), "the caller's spec was changed")
				if event != nil {
					g.record(event, nil)
					event, changes = nil, changes+1
					require.Nil(rt, g.record(g.cluster.Update(g.Group, nil, written)), "applying twice")
				}
			}
			if err != nil {
				require.Regexp(rt, "; |nothing to undo", err.Error())
				refusals++
				continue
			}
			g.record(event, nil)
			require.Nil(rt, g.record(g.cluster.Update(g.Group, g.Labels, g.Spec)))
			scaled, _ := g.cluster.Scale(g.Group, 7)
			require.Nil(rt, scaled.GetRevision(), "scaling replaces nodes")
		}
	})
	require.Greater(t, min(changes, refusals), 300, "the cases are one-sided")
}

func TestNilsAreRefusedLikeEmptyValues(t *testing.T) {
	holes := spec(t)
	holes.Size = &v1.NodeGroupSpec_Autoscaling{}
	holes.Template.Taints, holes.Template.Filesystems = []*v1.NodeTaint{nil}, []*v1.AttachedFilesystemSpec{nil}
	holes.Template.NetworkInterfaces = []*v1.NetworkInterfaceTemplate{nil}
	g := create(t)
	for _, written := range []*v1.NodeGroupSpec{nil, {}, holes} {
		require.NotEmpty(t, admission.Validate("web", nil, written, g.cluster.Traits))
		_, err := g.cluster.Update(g.Group, nil, written)
		require.ErrorAs(t, err, &admission.Problems{})
	}
	_, err := admission.Cluster{ControlPlane: g.cluster.ControlPlane}.Create(groupID, "web", nil, spec(t))
	require.ErrorAs(t, err, &admission.Problems{})
}
