package group_test

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// The events come from the schema, so a new one fails here until the fold accepts it, acts on it and describes it.
func TestTheFoldHandlesEveryKindOfEvent(t *testing.T) {
	unknown := group.Describe(&v1.Event{})
	kinds := (&v1.Event{}).ProtoReflect().Descriptor().Oneofs().ByName("kind").Fields()
	for i := range kinds.Len() {
		payload := (&v1.Event{}).ProtoReflect().NewField(kinds.Get(i)).Message().Interface()
		t.Run(string(kinds.Get(i).Message().Name()), func(t *testing.T) {
			assert.NotEqual(t, unknown, group.Describe(group.NewEvent("", payload)))
			assert.True(t, changesSomeState(t, payload), "the fold refuses or ignores it in every state")
		})
	}
}

func changesSomeState(t *testing.T, empty proto.Message) bool {
	dice, base := rand.New(rand.NewPCG(1, 2)), grouptest.New(t, grouptest.Spec(1, nil)).Group
	for range 50_000 {
		before, payload := randomGroup(dice, base), proto.Clone(empty)
		fillMessage(dice, payload.ProtoReflect())
		if _, creates := payload.(*v1.NodeGroupCreated); creates {
			before = &group.Group{}
		}
		draft := before.Draft(time.Unix(2000, 0))
		if draft.Apply(group.NewEvent([]string{"", "node", "other"}[dice.IntN(3)], payload)) != nil {
			continue
		}
		// A line in status.events is not enough.
		if after := draft.Group; !reflect.DeepEqual(withoutEvents(&after), withoutEvents(before)) {
			return true
		}
	}
	return false
}

func withoutEvents(g *group.Group) *group.Group {
	g = g.WithNodes(g.Nodes)
	g.StatusEvents = nil
	return g
}

// randomGroup need not be a state that a log can lead to.
func randomGroup(dice *rand.Rand, base *group.Group) *group.Group {
	g, n := *base, &group.Node{}
	fillStruct(dice, reflect.ValueOf(&g).Elem())
	fillStruct(dice, reflect.ValueOf(n).Elem())
	n.Name, n.Revision, n.Metadata = "node", 1, g.Metadata
	g.Strays, g.Adoption.AwaitingOwner, g.Adoption.Unconfirmed = []group.Stray{{Name: "other"}}, []group.LeftNode{{Name: "other"}}, false
	g.Finalizing, g.Watch.Moves = []group.FinalizingNode{{Name: "other"}}, []group.Move{{Node: "other", DrainedAt: time.Unix(1000, 0)}}
	g.Scaling.Orders, g.Scaling.Backoffs = []group.Order{{UID: "news"}}, []group.PodBackoff{{ScaleOutBackedOff: &v1.ScaleOutBackedOff{}}}
	if n.Hooks.Current != nil {
		n.Hooks.Current.Name = "news"
	}
	g.Spec = proto.CloneOf(g.Spec)
	g.Spec.Size = &v1.NodeGroupSpec_Autoscaling{Autoscaling: &v1.NodeGroupAutoscalingSpec{MaxNodeCount: 3}}
	return g.WithNodes([]*group.Node{n}[:dice.IntN(2)])
}

func fillStruct(dice *rand.Rand, value reflect.Value) {
	for _, field := range value.Fields() {
		if !field.CanSet() {
			continue
		}
		switch set := dice.IntN(3) == 0; {
		case field.Kind() == reflect.Struct && field.Type() != reflect.TypeFor[time.Time]():
			fillStruct(dice, field)
		case field.CanInt():
			field.SetInt(int64(dice.IntN(2) * dice.IntN(5)))
		case !set || !field.IsZero():
		case field.Kind() == reflect.Bool:
			field.SetBool(true)
		case field.Kind() == reflect.String:
			field.SetString("text")
		case field.Kind() == reflect.Pointer:
			field.Set(reflect.New(field.Type().Elem()))
		case field.Kind() == reflect.Struct:
			field.Set(reflect.ValueOf(time.Unix(1000, 0)))
		}
	}
}

func fillMessage(dice *rand.Rand, message protoreflect.Message) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		switch field := fields.Get(i); {
		case field.IsList():
		case field.IsMap() && field.MapValue().Kind() == protoreflect.StringKind:
			message.Mutable(field).Map().Set(protoreflect.ValueOfString("key").MapKey(), protoreflect.ValueOfString("value"))
		case field.Kind() == protoreflect.MessageKind:
			message.Mutable(field)
		case field.Kind() == protoreflect.StringKind:
			message.Set(field, protoreflect.ValueOfString("news"))
		case field.Kind() == protoreflect.Int64Kind:
			message.Set(field, protoreflect.ValueOfInt64(dice.Int64N(3)))
		case field.Kind() == protoreflect.EnumKind:
			message.Set(field, protoreflect.ValueOfEnum(1))
		}
	}
}
