package resetmask_test

import (
	"fmt"
	"maps"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"pgregory.net/rapid"
)

func fieldsOf(message protoreflect.Message, knows schema) (known []protoreflect.FieldDescriptor) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		if knows(fields.Get(i)) {
			known = append(known, fields.Get(i))
		}
	}
	return known
}

// fill sets some of the fields, from few enough values that two messages often agree.
func fill(t *rapid.T, message protoreflect.Message, knows schema) {
	few := rapid.IntRange(0, 2)
	for _, field := range fieldsOf(message, knows) {
		if few.Draw(t, string(field.Name())) == 0 {
			continue
		}
		switch {
		case field.IsMap():
			entries := message.Mutable(field).Map()
			for range few.Draw(t, "entries") {
				entries.Set(draw(t, field.MapKey(), protoreflect.Value{}, knows).MapKey(), draw(t, field.MapValue(), entries.NewValue(), knows))
			}
		case field.IsList():
			list := message.Mutable(field).List()
			for range few.Draw(t, "elements") {
				list.Append(draw(t, field, list.NewElement(), knows))
			}
		default:
			message.Set(field, draw(t, field, message.NewField(field), knows))
		}
	}
}

func draw(t *rapid.T, field protoreflect.FieldDescriptor, blank protoreflect.Value, knows schema) protoreflect.Value {
	if field.Message() != nil {
		fill(t, blank.Message(), knows)
		return blank
	}
	n := rapid.Int32Range(0, 2).Draw(t, "value")
	return protoreflect.ValueOf(map[protoreflect.Kind]any{
		protoreflect.BoolKind:   n > 0,
		protoreflect.EnumKind:   protoreflect.EnumNumber(n),
		protoreflect.Int32Kind:  n,
		protoreflect.Int64Kind:  int64(n),
		protoreflect.DoubleKind: float64(n),
		protoreflect.StringKind: strings.Repeat("a", int(n)),
	}[field.Kind()])
}

// leaves flattens what a client sees of a message, as path and value. An element is written list[0], and the member
// of a oneof as oneof|member. Those, and messages with no fields, are leaves too, because their presence counts.
func leaves(message proto.Message, knows schema) map[string]string {
	found := map[string]string{}
	var walk func(path string, field protoreflect.FieldDescriptor, value protoreflect.Value)
	walkFields := func(path string, message protoreflect.Message) {
		for _, field := range fieldsOf(message, knows) {
			if !message.Has(field) {
				continue
			}
			at := path + "." + string(field.Name())
			if oneof := field.ContainingOneof(); oneof != nil {
				at = fmt.Sprintf("%s.%s|%s", path, oneof.Name(), field.Name())
				found[at] = "present"
			}
			switch value := message.Get(field); {
			case field.IsMap():
				for key, entry := range value.Map().Range {
					walk(fmt.Sprintf("%s[%s]", at, key), field.MapValue(), entry)
				}
			case field.IsList():
				for i := range value.List().Len() {
					found[fmt.Sprintf("%s[%d]", at, i)] = "present"
					walk(fmt.Sprintf("%s[%d]", at, i), field, value.List().Get(i))
				}
			default:
				walk(at, field, value)
			}
		}
	}
	walk = func(path string, field protoreflect.FieldDescriptor, value protoreflect.Value) {
		switch kind := field.Message(); {
		case kind == nil:
			found[path] = value.String()
		case kind.FullName().Parent() == "google.protobuf" || len(fieldsOf(value.Message(), knows)) == 0:
			found[path] = "present"
			if kind.FullName().Parent() == "google.protobuf" {
				content, _ := proto.MarshalOptions{Deterministic: true}.Marshal(value.Message().Interface())
				found[path] += fmt.Sprintf(" %q", content)
			}
		default:
			walkFields(path, value.Message())
		}
	}
	walkFields("", message.ProtoReflect())
	return found
}

func ownLeaves(message proto.Message) map[string]string {
	own, shared := leaves(message, drover), leaves(message, nebius)
	maps.DeleteFunc(own, func(path, _ string) bool {
		_, isShared := shared[path]
		return isShared
	})
	return own
}

// displaced reports whether the path goes through a list, a map or a oneof that the request has without that element.
func displaced(path string, request map[string]string) bool {
	for i, char := range path {
		if char != '[' && char != '|' {
			continue
		}
		element, _, _ := strings.Cut(path[i:], ".")
		if _, kept := request[path[:i]+element]; kept {
			continue
		}
		for given := range request {
			if strings.HasPrefix(given, path[:i+1]) {
				return true
			}
		}
	}
	return false
}
