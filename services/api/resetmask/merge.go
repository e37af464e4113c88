package resetmask

import (
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Merge changes current by a request of the same type, and shares no memory with the request afterwards.
//
//   - A field that the request has takes its value. A message merges field by field, but a duration, a time or a Struct is one value.
//   - A list or a map that the request has sets the length or the keys, and its elements merge one by one.
//   - A field that the request lacks is cleared if any path of the mask reaches it, and else stays.
//
// A name that the schema lacks matches nothing. Fields of the request that the schema lacks are carried over as unknown
// fields, for whoever validates the result.
func Merge(current, request proto.Message, mask Mask) {
	mergeMessage(current.ProtoReflect(), proto.Clone(request).ProtoReflect(), mask)
}

func mergeMessage(current, request protoreflect.Message, mask Mask) {
	fields := current.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		inner := mask.field(field)
		switch {
		case !request.Has(field):
			if inner.reached() {
				reset(current, field, inner)
			}
		case !current.Has(field) || !mergesByField(field):
			current.Set(field, request.Get(field))
		case field.IsList():
			mergeList(current.Mutable(field).List(), request.Get(field).List(), inner)
		case field.IsMap():
			mergeMap(current.Mutable(field).Map(), request.Get(field).Map(), inner)
		default:
			mergeMessage(current.Mutable(field).Message(), request.Get(field).Message(), inner)
		}
	}
	if unknown := request.GetUnknown(); len(unknown) > 0 {
		current.SetUnknown(unknown)
	}
}

func mergeList(current, request protoreflect.List, mask Mask) {
	current.Truncate(min(current.Len(), request.Len()))
	for i := range request.Len() {
		if i < current.Len() {
			mergeMessage(current.Get(i).Message(), request.Get(i).Message(), mask.element(strconv.Itoa(i)))
		} else {
			current.Append(request.Get(i))
		}
	}
}

func mergeMap(current, request protoreflect.Map, mask Mask) {
	for key := range current.Range {
		if !request.Has(key) {
			current.Clear(key)
		}
	}
	for key, value := range request.Range {
		if current.Has(key) {
			mergeMessage(current.Mutable(key).Message(), value.Message(), mask.element(key.String()))
		} else {
			current.Set(key, value)
		}
	}
}

// reset clears a field. A message stays if it holds a field that the mask keeps.
func reset(parent protoreflect.Message, field protoreflect.FieldDescriptor, mask Mask) {
	if !mask.keepDroverFields || !parent.Has(field) || !isSection(field) {
		parent.Clear(field)
		return
	}
	section := parent.Mutable(field).Message()
	kept := false
	for child := range section.Range {
		if inner := mask.field(child); inner.reached() || !mask.keeps(child) {
			reset(section, child, inner)
		}
		kept = kept || section.Has(child)
	}
	if !kept {
		parent.Clear(field)
	}
}

// mergesByField reports whether the field's value, or each of its elements, merges field by field.
// Merging the halves of a duration would make 1.5s and 300s into 300.5s, which nobody asked for.
func mergesByField(field protoreflect.FieldDescriptor) bool {
	if field.IsMap() {
		field = field.MapValue()
	}
	message := field.Message()
	return message != nil && message.FullName().Parent() != "google.protobuf"
}

// isSection reports whether the field only groups other settings, so that its own presence means nothing. That is not so
// for a oneof member, or for a message in which a Nebius client sees no fields, such as preemptible.
func isSection(field protoreflect.FieldDescriptor) bool {
	if !mergesByField(field) || field.Cardinality() == protoreflect.Repeated || field.ContainingOneof() != nil {
		return false
	}
	children := field.Message().Fields()
	for i := range children.Len() {
		if children.Get(i).Number() < firstDroverField {
			return true
		}
	}
	return false
}
