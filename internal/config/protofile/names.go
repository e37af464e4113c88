package protofile

import (
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// The types that files write in a form of their own.
const (
	durationType       = "google.protobuf.Duration"
	timestampType      = "google.protobuf.Timestamp"
	percentOrCountType = "drover.v1.PercentOrCount"
	freeFormType       = "google.protobuf.Struct"
)

// itemsField holds the documents in a list that the API returns.
const itemsField = "items"

// StatusField may hold anything in a file without causing an error.
const StatusField protoreflect.FullName = "drover.v1.NodeGroup.status"

// OtherNames holds the second name that a field may have in a file.
var OtherNames = map[protoreflect.FullName]string{"drover.v1.AttachedFilesystemSpec.mount_tag": "device_name"}

var wordSeparators = strings.NewReplacer("_", "", "-", "")

// normalize gives max_surge, maxSurge and max-surge the same spelling.
func normalize(name string) string { return strings.ToLower(wordSeparators.Replace(name)) }

// findField returns the field that a key spells, or nil.
func findField(message protoreflect.MessageDescriptor, key string) protoreflect.FieldDescriptor {
	fields := message.Fields()
	if field := fields.ByName(protoreflect.Name(key)); field != nil {
		return field
	}
	key = normalize(key)
	for i := range fields.Len() {
		field := fields.Get(i)
		if other, ok := OtherNames[field.FullName()]; key == normalize(string(field.Name())) || ok && key == normalize(other) {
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

// typeOf returns the full name of a field's message, or else its kind, such as "int64".
func typeOf(field protoreflect.FieldDescriptor) string {
	if field.Message() != nil {
		return string(field.Message().FullName())
	}
	return field.Kind().String()
}

// isOnOff reports whether a field is an empty message, such as preemptible, which is either present or absent.
func isOnOff(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && field.Cardinality() != protoreflect.Repeated && field.Message().Fields().Len() == 0
}

func isSecret(field protoreflect.FieldDescriptor) bool {
	options, ok := field.Options().(*descriptorpb.FieldOptions)
	return ok && options.GetDebugRedact()
}
