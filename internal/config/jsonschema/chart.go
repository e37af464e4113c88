package jsonschema

import (
	"cmp"
	"encoding/json"
	"regexp"

	"google.golang.org/protobuf/reflect/protoreflect"
)

var chartFileField = regexp.MustCompile(`_files?$|^kubeconfig$`)

// ForChart returns the chart's values.schema.json: the hand-written base, and a definition for each message of the
// configuration. What the base says of a message or a field stays. The chart's templates read the values, so unlike a
// file they have one spelling for each field.
func ForChart(base []byte, config protoreflect.MessageDescriptor) ([]byte, error) {
	var schema object
	if err := json.Unmarshal(base, &schema); err != nil {
		return nil, err
	}
	schema["$comment"] = "Generated from schemas/chart-values.json and config.proto by `make generate`. Do not edit."
	defineForChart(child(schema, "definitions"), config)
	text, err := json.MarshalIndent(schema, "", "  ")
	return append(text, '\n'), err
}

func defineForChart(definitions object, message protoreflect.MessageDescriptor) {
	definition := child(definitions, string(message.Name()))
	definition["type"], definition["additionalProperties"] = "object", false
	properties := child(definition, "properties")
	for _, field := range all(message.Fields()) {
		name, kind := string(field.Name()), map[string]string{"bool": "boolean", "int32": "integer", "int64": "integer"}[field.Kind().String()]
		value := object{"type": cmp.Or(kind, "string")}
		if chartFileField.MatchString(name) {
			value = object{"$ref": "#/definitions/file"}
		} else if field.IsMap() && field.MapValue().Kind() == protoreflect.StringKind {
			value = object{"$ref": "#/definitions/strings"}
		} else if field.IsMap() {
			inner := field.MapValue().Message()
			defineForChart(definitions, inner)
			value = object{"type": "object", "additionalProperties": object{"$ref": "#/definitions/" + string(inner.Name())}}
		} else if inner := field.Message(); inner != nil && inner.Name() != "Duration" {
			defineForChart(definitions, inner)
			value = object{"$ref": "#/definitions/" + string(inner.Name())}
		}
		if field.IsList() {
			value = object{"type": "array", "items": value}
		}
		if properties[name] == nil {
			properties[name] = value
		}
	}
}

// child returns the object under a key, which it adds if need be.
func child(parent object, key string) object {
	if parent[key] == nil {
		parent[key] = object{}
	}
	return parent[key].(object)
}
