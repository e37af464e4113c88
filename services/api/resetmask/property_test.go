package resetmask_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/services/api/resetmask"
)

const cases = 300

// schema says which fields a client knows.
type schema func(protoreflect.FieldDescriptor) bool

func drover(protoreflect.FieldDescriptor) bool       { return true }
func nebius(field protoreflect.FieldDescriptor) bool { return field.Number() < 1000 }

func TestAFullMaskMakesTheResultEqualTheRequest(t *testing.T) {
	seeded.Check(t, cases, func(t *rapid.T) {
		current, request := drawGroup(t, drover), drawGroup(t, drover)
		resetmask.Merge(current, request, parse(t, fullMask(request.ProtoReflect(), drover)))
		requireSame(t, request, current)
	})
}

func TestAnSDKSetsWhatItKnowsAndKeepsTheRest(t *testing.T) {
	seeded.Check(t, cases, func(t *rapid.T) {
		before, request := drawGroup(t, drover), drawGroup(t, nebius)
		after := proto.CloneOf(before)
		resetmask.Merge(after, request, parse(t, fullMask(request.ProtoReflect(), nebius)).KeepingDroverFields())

		require.Equal(t, leaves(request, nebius), leaves(after, nebius))
		require.Subset(t, ownLeaves(before), ownLeaves(after))
		for path, value := range ownLeaves(before) {
			if !strings.ContainsAny(path, "[|") {
				require.Equal(t, value, ownLeaves(after)[path], path)
			}
		}
	})
}

func TestWithoutAMaskTheRequestWinsAndNothingIsCleared(t *testing.T) {
	seeded.Check(t, cases, func(t *rapid.T) {
		before, request := drawGroup(t, drover), drawGroup(t, drover)
		after := proto.CloneOf(before)
		resetmask.Merge(after, request, resetmask.Mask{})

		given, result := leaves(request, drover), leaves(after, drover)
		require.Subset(t, result, given)
		for path, value := range leaves(before, drover) {
			if _, replaced := given[path]; !replaced && !displaced(path, given) {
				require.Equal(t, value, result[path], path)
			}
		}
	})
}

func TestRepeatingAnUpdateChangesNothingMore(t *testing.T) {
	seeded.Check(t, cases, func(t *rapid.T) {
		once, request := drawGroup(t, drover), drawGroup(t, drover)
		mask := parse(t, fullMask(drawGroup(t, drover).ProtoReflect(), drover))
		if rapid.Bool().Draw(t, "sparing") {
			mask = mask.KeepingDroverFields()
		}
		resetmask.Merge(once, request, mask)
		twice := proto.CloneOf(once)
		resetmask.Merge(twice, request, mask)
		requireSame(t, once, twice)
	})
}

func TestTheResultSharesNothingWithTheRequest(t *testing.T) {
	seeded.Check(t, cases, func(t *rapid.T) {
		current, request := drawGroup(t, drover), drawGroup(t, drover)
		sent := proto.CloneOf(request)
		resetmask.Merge(current, request, resetmask.Mask{})
		resetmask.Merge(current, drawGroup(t, drover), resetmask.Mask{})
		requireSame(t, sent, request)
	})
}

// fullMask is what an SDK sends: each field that it knows and that the request lacks, in every element of a list.
func fullMask(message protoreflect.Message, knows schema) string {
	var paths []string
	for _, field := range fieldsOf(message, knows) {
		name := string(field.Name())
		switch {
		case !message.Has(field):
			paths = append(paths, name)
		case field.Message() == nil || field.IsMap():
		case field.IsList():
			for i := range message.Get(field).List().Len() {
				paths = append(paths, name+".*."+fullMask(message.Get(field).List().Get(i).Message(), knows))
			}
		default:
			paths = append(paths, name+"."+fullMask(message.Get(field).Message(), knows))
		}
	}
	return "(" + strings.Join(slices.Compact(paths), ",") + ")"
}

func drawGroup(t *rapid.T, knows schema) *v1.NodeGroup {
	group := &v1.NodeGroup{Metadata: &v1.ResourceMetadata{}, Spec: &v1.NodeGroupSpec{}}
	fill(t, group.Metadata.ProtoReflect(), knows)
	fill(t, group.Spec.ProtoReflect(), knows)
	return group
}
