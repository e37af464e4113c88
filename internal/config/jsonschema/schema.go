// Package jsonschema generates JSON Schemas, for editors, of the files that internal/config/protofile reads.
//
// The schemas are of draft 7, which editors know best. They also use the keywords doNotSuggest, enumDescriptions and
// errorMessage of the JSON and YAML language servers, which other validators ignore.
package jsonschema

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/drover-project/drover/internal/config/protofile"
)

type object = map[string]any

// definitions holds a schema for each type that has been referred to.
type definitions map[string]object

// Generate returns the schema of a file whose documents are this message. Comments become descriptions, so the
// descriptor should come with its source information, which compiled Go code lacks.
func Generate(title string, message protoreflect.MessageDescriptor) ([]byte, error) {
	d := definitions{}
	document := d.message(message)
	d[string(message.FullName())]["patternProperties"] = object{"^x-": object{"description": "Holds an anchored value for use further down."}}
	list := object{"type": orNull("array"), "items": document}
	page := object{
		"properties":           object{"items": list, "next_page_token": object{}, "nextPageToken": object{}},
		"additionalProperties": false,
	}

	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(object{
		"$schema":     "http://json-schema.org/draft-07/schema#",
		"$comment":    "Generated from " + string(message.FullName()) + " by `make generate`. Do not edit.",
		"title":       title,
		"definitions": d,
		"if":          object{"type": "array"},
		"then":        list,
		"else":        object{"if": object{"type": "object", "required": []string{"items"}}, "then": page, "else": document},
	})
	return out.Bytes(), err
}

// ref returns a $ref to a definition, which it builds on first use. It reserves the name first, because a message may contain itself.
func (d definitions) ref(name string, build func() object) object {
	if _, begun := d[name]; !begun {
		d[name] = nil
		d[name] = build()
	}
	return object{"$ref": "#/definitions/" + name}
}

func (d definitions) message(message protoreflect.MessageDescriptor) object {
	return d.ref(string(message.FullName()), func() object {
		properties := object{}
		var rules []object
		for _, field := range all(message.Fields()) {
			names := spellings(field)
			properties[names[0]] = withDescription(d.field(field), describe(field))
			for i, name := range names[1:] {
				// Editors should suggest only the first spelling.
				other := withDescription(d.field(field), describe(field))
				other["doNotSuggest"] = true
				properties[name] = other
				rules = append(rules, givenOnce(name, names[:i+1]))
			}
			rules = append(rules, excludesLaterMembers(field)...)
		}
		schema := object{"type": orNull("object"), "properties": properties, "additionalProperties": false}
		if len(rules) > 0 {
			schema["allOf"] = rules
		}
		return withShortForm(message, schema)
	})
}

// field returns a new schema to which keywords can be added. It wraps a $ref in allOf, since draft 7 ignores keywords
// beside one.
func (d definitions) field(field protoreflect.FieldDescriptor) object {
	switch {
	case field.FullName() == protofile.StatusField:
		return object{"doNotSuggest": true}
	case field.IsMap():
		return object{"type": orNull("object"), "additionalProperties": d.value(field.MapValue())}
	case field.IsList():
		return object{"type": orNull("array"), "items": d.value(field)}
	default:
		return object{"allOf": []object{d.value(field)}}
	}
}

// spellings returns the names of a field, that of the protobuf schema first.
func spellings(field protoreflect.FieldDescriptor) []string {
	names := []string{string(field.Name()), field.JSONName()}
	if other, ok := protofile.OtherNames[field.FullName()]; ok {
		words := strings.Split(other, "_")
		for i := 1; i < len(words); i++ {
			words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
		}
		names = append(names, other, strings.Join(words, ""))
	}
	return slices.Compact(names)
}

// givenOnce forbids the earlier spellings of a field when this one is used.
func givenOnce(name string, earlier []string) object {
	// Editors show an errorMessage for a wrong type, but none for a failed "not".
	nothing := object{"type": "null", "not": object{"type": "null"}, "errorMessage": "This is also given as " + name + "; keep one."}
	return object{"if": object{"required": []string{name}}, "then": matching(earlier, nothing)}
}

// excludesLaterMembers forbids giving a member of a oneof together with a later member. Null counts as not given.
func excludesLaterMembers(field protoreflect.FieldDescriptor) []object {
	if field.ContainingOneof() == nil {
		return nil
	}
	var later []string
	for _, member := range all(field.ContainingOneof().Fields()) {
		if member.Index() > field.Index() {
			later = append(later, spellings(member)...)
		}
	}
	if len(later) == 0 {
		return nil
	}
	return []object{{
		"if":   matching(spellings(field), object{"type": "null"}),
		"else": matching(later, object{"type": "null", "errorMessage": string(field.Name()) + " is given too; keep exactly one."}),
	}}
}

// matching applies a schema to some keys. Unlike properties, it adds nothing to what editors suggest.
func matching(names []string, schema object) object {
	return object{"patternProperties": object{"^(" + strings.Join(names, "|") + ")$": schema}}
}

func orNull(types ...string) []string { return append(types, "null") }

type descriptors[D any] interface {
	Len() int
	Get(int) D
}

func all[D any](list descriptors[D]) []D {
	items := make([]D, list.Len())
	for i := range items {
		items[i] = list.Get(i)
	}
	return items
}
