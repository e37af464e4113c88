package group

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
)

// Checkpoint returns the state as a message, which shares memory with g.
func (g *Group) Checkpoint() *checkpointv1.Group {
	saved, table := convert[*checkpointv1.Group](g), []*Metadata{g.Metadata}
	for i, n := range g.Nodes {
		if !slices.Contains(table, n.Metadata) {
			table = append(table, n.Metadata)
		}
		saved.Nodes[i].MetadataIndex = int64(slices.Index(table, n.Metadata))
	}
	saved.MetadataTable = convert[[]*checkpointv1.Metadata](table)
	return saved
}

// FromCheckpoint returns the state that Checkpoint was called on.
func FromCheckpoint(saved *checkpointv1.Group) (g *Group, err error) {
	if saved.GetSpec() == nil || len(saved.GetRevisions()) == 0 {
		return nil, errors.New("the group's spec or its revisions are missing")
	}
	g = convert[*Group](saved)
	table := convert[[]*Metadata](saved.GetMetadataTable())
	if len(table) == 0 || slices.ContainsFunc(saved.GetNodes(), func(n *checkpointv1.Node) bool { return uint64(n.GetMetadataIndex()) >= uint64(len(table)) }) {
		return nil, errors.New("the labels of the group or of a node are missing")
	}
	for i, n := range g.Nodes {
		n.Metadata = table[saved.GetNodes()[i].GetMetadataIndex()]
	}
	g.Metadata, g.Strategy = table[0], StrategyOf(g.Spec)
	addOfferings(g, saved)
	err = g.parseTimes()
	return g.WithNodes(g.Nodes), err
}

// addOfferings completes a state that was saved when each revision had only one offering, and nothing named it.
func addOfferings(g *Group, saved *checkpointv1.Group) {
	for i, r := range saved.GetRevisions() {
		if len(r.GetAllocatable()) > 0 || r.GetTraits() != nil {
			g.Revisions[i].Capacities = []Capacity{{FirstOffering(r.GetRevision()), r.GetAllocatable(), r.GetTraits()}}
		}
	}
	for _, n := range g.Nodes {
		if r := g.Revision(n.Revision); r != nil && n.Offering == (Offering{}) {
			n.Offering = FirstOffering(r.Revision)
		}
	}
	if i := slices.IndexFunc(g.Nodes, (*Node).AwaitsMachine); i >= 0 && saved.GetBackoff() != nil {
		g.Backoffs = []Backoff{convert[Backoff](saved.GetBackoff())}
		g.Backoffs[0].Offering = g.Nodes[i].Offering
	}
}

// convert copies between a type of this package and its message, in either direction, by the names of their fields.
// So a new field of the state needs only its line in checkpoint.proto.
func convert[T any](from any) (to T) {
	copyValue(reflect.ValueOf(&to).Elem(), reflect.ValueOf(from))
	return to
}

func copyValue(to, from reflect.Value) {
	switch {
	case from.IsZero():
	case from.CanConvert(to.Type()):
		to.Set(from.Convert(to.Type()))
	case from.Type() == reflect.TypeFor[time.Time]():
		to.Set(reflect.ValueOf(timestamppb.New(from.Interface().(time.Time))))
	case to.Type() == reflect.TypeFor[time.Time]():
		to.Set(reflect.ValueOf(from.Interface().(*timestamppb.Timestamp).AsTime()))
	case to.Kind() == reflect.Slice:
		to.Set(reflect.MakeSlice(to.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			copyValue(to.Index(i), from.Index(i))
		}
	default:
		if to.Kind() == reflect.Pointer {
			to.Set(reflect.New(to.Type().Elem()))
		}
		to, from = reflect.Indirect(to), reflect.Indirect(from)
		for _, pair := range matchFields(to.Type(), from.Type()) {
			copyValue(to.Field(pair.to), from.Field(pair.from))
		}
	}
}

type fieldPair struct{ to, from int }

var matchedFields sync.Map

// matchFields panics at a field of the state that its message lacks, unless it is tagged as derived.
func matchFields(to, from reflect.Type) (pairs []fieldPair) {
	if known, found := matchedFields.Load(from); found {
		return known.([]fieldPair)
	}
	fromMessage := reflect.PointerTo(from).Implements(reflect.TypeFor[proto.Message]())
	for field := range from.Fields() {
		other, found := to.FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, field.Name) })
		switch {
		case field.Tag.Get("checkpoint") == "derived":
		case found && field.IsExported():
			pairs = append(pairs, fieldPair{other.Index[0], field.Index[0]})
		case !fromMessage:
			panic(fmt.Sprintf("%s.%s is not exported, or checkpoint.proto lacks it", from.Name(), field.Name))
		}
	}
	matchedFields.Store(from, pairs)
	return pairs
}
