package group

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Format is the newest format of commits that this release reads, and the one that it writes.
const Format = 1

// MaxCommitBytes leaves ample room below NATS' default payload limit of 1 MiB.
const MaxCommitBytes = 512 << 10

// AnonymousUser is the author of users' commits on a server without tokens.
const AnonymousUser = "anonymous"

var (
	eventKinds   = (&v1.Event{}).ProtoReflect().Descriptor().Oneofs().ByName("kind")
	fieldsByType = func() map[string]protoreflect.FieldDescriptor {
		fields := map[string]protoreflect.FieldDescriptor{}
		for i := range eventKinds.Fields().Len() {
			field := eventKinds.Fields().Get(i)
			fields[string(field.Message().Name())] = field
		}
		return fields
	}()
)

// NewEvent wraps a payload such as *v1.NodeReady. Node is empty for an event of the whole group.
func NewEvent(node string, payload proto.Message) *v1.Event {
	event := &v1.Event{Node: node}
	message := payload.ProtoReflect()
	event.ProtoReflect().Set(fieldsByType[string(message.Descriptor().Name())], protoreflect.ValueOfMessage(message))
	return event
}

// Payload returns what NewEvent wrapped, or nil for a kind of event that this release doesn't know.
func Payload(event *v1.Event) proto.Message {
	field := event.ProtoReflect().WhichOneof(eventKinds)
	if field == nil {
		return nil
	}
	return event.ProtoReflect().Get(field).Message().Interface()
}

// TypeOf returns the name of an event's type, such as NodeReady.
func TypeOf(event *v1.Event) string {
	if payload := Payload(event); payload != nil {
		return string(payload.ProtoReflect().Descriptor().Name())
	}
	return "Unknown"
}

// EventTypes returns the names of all types of event, sorted.
func EventTypes() []string { return slices.Sorted(maps.Keys(fieldsByType)) }

// Author returns the service or the user that wrote a commit.
func Author(commit *v1.Commit) string { return cmp.Or(commit.GetService(), commit.GetUser()) }

// SizeOf returns how much of MaxCommitBytes an event takes.
func SizeOf(event *v1.Event) int {
	const framingBytes = 4
	return proto.Size(event) + framingBytes
}
