package jsonschema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/reflect/protoreflect"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Each field is tried with each of these. Numbers that only their spelling makes wrong, such as 010, are in quotes,
// because a schema never sees how a number was typed.
var values = []string{
	`null`, `text`, `""`, `true`, `False`, `"true"`, `yes`, `OFF`,
	`0`, `"0"`, `1`, `"2"`, `-1`, `30`, `"30"`, `8.0`, `1.5`, `1.30`, `1_000`, `"1_000"`, `"010"`, `"1e3"`, `128Gi`,
	`25%`, `"2.5%"`, `{count: 3}`, `{percent: "25"}`,
	`90s`, `1.5h`, `1d12h`, `1h 30m`, `5µs`, `-5s`, `5w`,
	`2026-03-02T09:15:04Z`, `"2026-03-02 09:15:04.5+01:00"`, `2026-03-02`,
	`{}`, `{unknown: 1}`, `{unknown: [1]}`, `[]`, `[null]`, `[a, 1]`, `[{}]`, `[[]]`,
}

func TestTheSchemaAndTheReaderAgreeOnEveryField(t *testing.T) {
	groups(t).agreeOnFields(t, "%s", (&v1.NodeGroup{}).ProtoReflect().Descriptor())
	config(t).agreeOnFields(t, "%s", (&configv1.Config{}).ProtoReflect().Descriptor())
}

// agreeOnFields tries the fields of a message that stands in a document at the %s of around.
func (f format) agreeOnFields(t *testing.T, around string, message protoreflect.MessageDescriptor) {
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		snake, camel := fmt.Sprintf(around, "{"+field.TextName()+": %s}"), fmt.Sprintf(around, "{"+field.JSONName()+": %s}")
		for j, value := range append(enumSpellings(field.Enum()), values...) {
			text := fmt.Sprintf([]string{snake, camel}[j%2], value)
			read, validated := f.read(text), f.validate(t, text)
			assert.Equal(t, read == nil, validated == nil, "%s\nthe reader: %v\nthe schema: %v", text, read, validated)
		}
		if field.Message() == nil || field.IsMap() || field.Message().ParentFile().Package() == "google.protobuf" || field.Name() == "status" {
			continue
		}
		if field.IsList() {
			snake = fmt.Sprintf(snake, "[%s]")
		}
		f.agreeOnFields(t, snake, field.Message())
	}
}

func enumSpellings(enum protoreflect.EnumDescriptor) (spellings []string) {
	if enum == nil {
		return nil
	}
	for i := range enum.Values().Len() {
		name := string(enum.Values().Get(i).Name())
		lower, pascal := strings.ToLower(name), ""
		for word := range strings.SplitSeq(name, "_") {
			pascal += word[:1] + strings.ToLower(word[1:])
		}
		spellings = append(spellings, name, lower, pascal, strings.ReplaceAll(lower, "_", "-"), name+"S", fmt.Sprint(i+1))
	}
	return spellings
}
