package group

import (
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"
)

// encoded keeps which nodes share their labels and taints, since that is how a node is known to be up to date.
type encoded struct {
	Group *Group
	// Metadata starts with the group's own, and NodeMetadata holds an index into it for each node.
	Metadata     []*Metadata
	NodeMetadata []int
}

var encoding = json.JoinOptions(
	json.OmitZeroStructFields(true),
	json.WithMarshalers(json.JoinMarshalers(
		json.MarshalToFunc(func(e *jsontext.Encoder, d time.Duration) error { return json.MarshalEncode(e, int64(d)) }),
		json.MarshalToFunc(func(e *jsontext.Encoder, m proto.Message) error {
			if embedsMessage(m) {
				return errors.ErrUnsupported
			}
			wire, err := proto.Marshal(m)
			if err != nil {
				return err
			}
			return json.MarshalEncode(e, wire)
		}),
	)),
	json.WithUnmarshalers(json.JoinUnmarshalers(
		json.UnmarshalFromFunc(func(d *jsontext.Decoder, into *time.Duration) error { return json.UnmarshalDecode(d, (*int64)(into)) }),
		json.UnmarshalFromFunc(func(d *jsontext.Decoder, m proto.Message) error {
			if embedsMessage(m) {
				return errors.ErrUnsupported
			}
			var wire []byte
			if err := json.UnmarshalDecode(d, &wire); err != nil {
				return err
			}
			return proto.Unmarshal(wire, m)
		}),
	)),
)

// embedsMessage tells the struct that only has a message's methods, and is encoded field by field.
func embedsMessage(m proto.Message) bool {
	_, embeds := m.(*Revision)
	return embeds
}

// Encode returns the state as JSON. Its layout follows the structs, so only the same build may decode it.
func (g *Group) Encode() ([]byte, error) {
	e := encoded{Group: g, Metadata: []*Metadata{g.Metadata}}
	for _, n := range g.Nodes {
		if !slices.Contains(e.Metadata, n.Metadata) {
			e.Metadata = append(e.Metadata, n.Metadata)
		}
		e.NodeMetadata = append(e.NodeMetadata, slices.Index(e.Metadata, n.Metadata))
	}
	return json.Marshal(e, encoding)
}

// Decode returns the state that Encode was given.
func Decode(data []byte) (*Group, error) {
	var e encoded
	err := json.Unmarshal(data, &e, encoding)
	if err != nil {
		return nil, err
	}
	g := e.Group
	g.Metadata = e.Metadata[0]
	for i, n := range g.Nodes {
		n.Metadata = e.Metadata[e.NodeMetadata[i]]
	}
	g.Window, err = windowOf(g.Spec)
	return g.WithNodes(g.Nodes), err
}
