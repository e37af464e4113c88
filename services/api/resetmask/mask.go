// Package resetmask applies an update to a resource. The wire can't tell a field at its default from one that the client
// has never heard of, so an update changes only the fields that it gives a value, and those that its mask names.
package resetmask

import "google.golang.org/protobuf/reflect/protoreflect"

// firstDroverField is where the numbers of the fields that only Drover has begin.
const firstDroverField = 1000

// Mask names the fields that an update clears if it lacks them. The zero Mask names nothing.
type Mask struct {
	// positions are the nodes that the steps so far lead to. There can be several, as a name and a wildcard may both match.
	positions        []*pathNode
	keepDroverFields bool
}

// pathNode is a node in the tree of a mask's paths.
type pathNode struct {
	named    map[string]*pathNode
	wildcard *pathNode
	depth    int
}

// KeepingDroverFields returns the mask for a client that knows only the Nebius schema. A field numbered from 1000 is then
// cleared only if the mask names it, and not by a wildcard or with the message around it. It is still cleared with a list
// element, a oneof member, or a message that is only a flag to that client.
func (m Mask) KeepingDroverFields() Mask {
	m.keepDroverFields = true
	return m
}

// reached reports whether any path has come this far.
func (m Mask) reached() bool { return len(m.positions) > 0 }

// element steps to a list's index or a map's key.
func (m Mask) element(key string) Mask {
	next := Mask{keepDroverFields: m.keepDroverFields}
	for _, position := range m.positions {
		next.add(position.named[key])
		next.add(position.wildcard)
	}
	return next
}

// field steps to a field. A path may name it by its protobuf name, its JSON name or the name of its oneof.
func (m Mask) field(field protoreflect.FieldDescriptor) Mask {
	next := Mask{keepDroverFields: m.keepDroverFields}
	for _, position := range m.positions {
		next.add(position.named[string(field.Name())])
		if field.JSONName() != string(field.Name()) {
			next.add(position.named[field.JSONName()])
		}
		if m.keeps(field) {
			continue
		}
		next.add(position.wildcard)
		if oneof := field.ContainingOneof(); oneof != nil && position.named[string(oneof.Name())] != nil {
			// A path ends at a oneof, whose members have nothing in common to name.
			next.add(&pathNode{})
		}
	}
	return next
}

func (m Mask) keeps(field protoreflect.FieldDescriptor) bool {
	return m.keepDroverFields && field.Number() >= firstDroverField
}

func (m *Mask) add(position *pathNode) {
	if position != nil {
		m.positions = append(m.positions, position)
	}
}
