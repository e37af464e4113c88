package protofile

import (
	"strings"
	"unicode"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// What files say differently from the schema.
const (
	durationType       protoreflect.FullName = "google.protobuf.Duration"
	timestampType      protoreflect.FullName = "google.protobuf.Timestamp"
	percentOrCountType protoreflect.FullName = "drover.v1.PercentOrCount"
)

// StatusField is never an error in a file, whatever it holds.
const StatusField protoreflect.FullName = "drover.v1.NodeGroup.status"

// OtherNames holds the second name that a field may have in a file.
var OtherNames = map[protoreflect.FullName]string{"drover.v1.AttachedFilesystemSpec.mount_tag": "device_name"}

// fold makes a name the same in every case style.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// findField returns the field that a key spells, or nil.
func findField(message protoreflect.MessageDescriptor, key string) protoreflect.FieldDescriptor {
	fields := message.Fields()
	if field := fields.ByName(protoreflect.Name(key)); field != nil {
		return field
	}
	key = fold(key)
	for i := range fields.Len() {
		field := fields.Get(i)
		if other, ok := OtherNames[field.FullName()]; key == fold(string(field.Name())) || ok && key == fold(other) {
			return field
		}
	}
	return nil
}

func fieldNames(fields protoreflect.FieldDescriptors) []string {
	names := make([]string, fields.Len())
	for i := range names {
		names[i] = string(fields.Get(i).Name())
	}
	return names
}

// isSwitch reports whether a field is a message that says something only by being there.
func isSwitch(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && field.Cardinality() != protoreflect.Repeated && field.Message().Fields().Len() == 0
}

func isSecret(field protoreflect.FieldDescriptor) bool {
	options, ok := field.Options().(*descriptorpb.FieldOptions)
	return ok && options.GetDebugRedact()
}
