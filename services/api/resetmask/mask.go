// Package resetmask applies an update to a resource. The wire can't tell a field at its default from one that the client
// has never heard of, so an update changes only the fields that it gives a value, and those that its mask names.
package resetmask

import "google.golang.org/protobuf/reflect/protoreflect"

// firstOwnField is where the numbers of the fields that only Drover has begin.
const firstOwnField = 1000

// Mask names the fields that an update clears if it lacks them. The zero Mask names nothing.
type Mask struct {
	// places are where the paths stand after the steps taken so far. A name and a wildcard can both match one step.
	places   []*step
	spareOwn bool
}

// step is a node in the tree of a mask's paths.
type step struct {
	named    map[string]*step
	wildcard *step
	depth    int
}

// SparingOwnFields returns the mask as a client means it that knows only the Nebius schema. A field numbered from 1000
// is then cleared only where the mask spells its name: not by a wildcard, and not with the message around it.
// It still goes with a list's element, a oneof's member, or a message that is only a flag to that client.
func (m Mask) SparingOwnFields() Mask {
	m.spareOwn = true
	return m
}

// reached reports whether any path has come this far.
func (m Mask) reached() bool { return len(m.places) > 0 }

// element steps to a list's index or a map's key.
func (m Mask) element(key string) Mask {
	next := Mask{spareOwn: m.spareOwn}
	for _, place := range m.places {
		next.add(place.named[key])
		next.add(place.wildcard)
	}
	return next
}

// field steps to a field, which goes by its name in protobuf or in JSON, or by its oneof's.
func (m Mask) field(field protoreflect.FieldDescriptor) Mask {
	next := Mask{spareOwn: m.spareOwn}
	for _, place := range m.places {
		next.add(place.named[string(field.Name())])
		if field.JSONName() != string(field.Name()) {
			next.add(place.named[field.JSONName()])
		}
		if m.spares(field) {
			continue
		}
		next.add(place.wildcard)
		if oneof := field.ContainingOneof(); oneof != nil && place.named[string(oneof.Name())] != nil {
			// A path ends at a oneof, whose members have nothing in common to name.
			next.add(&step{})
		}
	}
	return next
}

func (m Mask) spares(field protoreflect.FieldDescriptor) bool {
	return m.spareOwn && field.Number() >= firstOwnField
}

func (m *Mask) add(place *step) {
	if place != nil {
		m.places = append(m.places, place)
	}
}
