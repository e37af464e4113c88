package jsonschema

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/drover-project/drover/internal/config/protofile"
)

// These patterns use only syntax that Go and JavaScript read alike.
const (
	integerPattern  = `[+-]?(0|[1-9][0-9]*|[1-9][0-9]{0,2}(_[0-9]{3})+)(\.00?)?`
	durationPattern = `[+-]?((([0-9]+\.?[0-9]*|\.[0-9]+) *(ns|us|µs|μs|ms|s|m|h|d) *)+|0+\.?0*)`
	timePattern     = `[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ][0-9]{1,2}:[0-9]{2}:[0-9]{2}([.,][0-9]+)?([Zz]|[+-][0-9]{2}:?[0-9]{2})?)?`
)

var booleanPattern = anyCase("TRUE", "FALSE", "YES", "NO", "ON", "OFF")

// value returns a $ref to the schema of one value of a field.
func (d definitions) value(field protoreflect.FieldDescriptor) object {
	switch field.Kind() {
	case protoreflect.MessageKind:
		return d.messageValue(field.Message())
	case protoreflect.EnumKind:
		return d.ref(string(field.Enum().FullName()), func() object { return enum(field.Enum()) })
	case protoreflect.DoubleKind:
		return d.ref("number", func() object { return scalar(protofile.NumberPattern, "Write a number such as 0.25.", "number") })
	case protoreflect.BoolKind:
		if field.FullName() == protofile.AlternativePreemptible {
			schema := scalar(booleanPattern, "Write true or false.", "boolean", "object")
			schema["maxProperties"] = 0
			return d.ref("switch", func() object { return schema })
		}
		return d.ref("boolean", func() object { return scalar(booleanPattern, "Write true or false.", "boolean") })
	case protoreflect.Int32Kind, protoreflect.Int64Kind:
		return d.ref("integer", func() object { return scalar(integerPattern, "Write a whole number in plain digits.", "integer") })
	default:
		// A text field also takes what YAML reads as a number or a boolean, such as 1.30.
		return d.ref("text", func() object { return object{"type": orNull("string", "number", "boolean")} })
	}
}

func (d definitions) messageValue(message protoreflect.MessageDescriptor) object {
	switch message.FullName() {
	case "google.protobuf.Duration":
		return d.ref("duration", func() object {
			const advice = "Write a duration with its units, as in 30s or 1d12h."
			schema := scalar(durationPattern, advice, "integer")
			schema["if"], schema["then"] = object{"type": "integer"}, object{"const": 0, "errorMessage": advice}
			return schema
		})
	case "google.protobuf.Timestamp":
		return d.ref("time", func() object { return scalar(timePattern, "Write a time such as 2026-03-02T09:15:04Z.") })
	case "google.protobuf.Struct":
		return d.ref("fields", func() object { return object{"type": orNull("object")} })
	default:
		return d.message(message)
	}
}

// withShortForm also accepts a scalar for the messages that a file may write as one, such as 25%.
func withShortForm(message protoreflect.MessageDescriptor, schema object) object {
	var short object
	switch {
	case message.FullName() == "drover.v1.PercentOrCount":
		short = scalar(integerPattern+" *%?", "Write a number or a percent, as in 3 or 25%.", "integer", "object")
	case message.Fields().Len() == 0:
		short = scalar(booleanPattern, "Write {} to turn it on, or remove it.", "boolean", "object")
	}
	maps.Copy(schema, short)
	return schema
}

// scalar accepts text that has the pattern, and any value of the other types.
func scalar(pattern, advice string, types ...string) object {
	return object{"type": orNull(append(types, "string")...), "pattern": "^ *(" + pattern + ") *$", "errorMessage": advice}
}

// enum suggests the names as the protobuf schema has them, and accepts other case styles and the numbers too.
func enum(enum protoreflect.EnumDescriptor) object {
	var names, suggested, comments, digits []string
	var numbers []int
	for _, value := range all(enum.Values()) {
		name := string(value.Name())
		names, numbers, digits = append(names, name), append(numbers, int(value.Number())), append(digits, strconv.Itoa(int(value.Number())))
		if !strings.HasSuffix(name, "UNSPECIFIED") {
			suggested, comments = append(suggested, name), append(comments, comment(value))
		}
	}
	types := []string{"integer"}
	if slices.Contains(names, "TRUE") {
		// YAML reads `status: True` as a boolean.
		types = append(types, "boolean")
	}
	advice := "Use one of " + strings.Join(suggested, ", ") + "."
	others := scalar(anyCase(names...)+"|"+strings.Join(digits, "|"), advice, types...)
	others["minimum"], others["maximum"] = slices.Min(numbers), slices.Max(numbers)
	return object{"anyOf": []object{{"enum": suggested, "enumDescriptions": comments, "errorMessage": advice}, others}}
}

// anyCase returns a pattern for names such as NO_SCHEDULE that also matches NoSchedule and no-schedule.
// JSON Schema has no flag for ignoring case.
func anyCase(names ...string) string {
	patterns := make([]string, len(names))
	for i, name := range names {
		words := strings.Split(name, "_")
		for j, word := range words {
			lower := strings.ToLower(word)
			words[j] = "(" + word + "|[" + word[:1] + lower[:1] + "]" + lower[1:] + ")"
		}
		patterns[i] = strings.Join(words, "[-_ ]?")
	}
	return strings.Join(patterns, "|")
}
