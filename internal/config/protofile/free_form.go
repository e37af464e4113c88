package protofile

import (
	"maps"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/structpb"
)

// freeFormType holds fields that another program's schema describes. Whoever validates them also converts their types.
const freeFormType = "google.protobuf.Struct"

func (d *decoder) freeFormFields(node *yaml.Node, at place, path string, into *structpb.Struct) bool {
	if node.Kind != yaml.MappingNode {
		d.fail(at, path, "%s", notMapping(node, "fields", "write each as `name: value`"))
		return false
	}
	into.Fields = map[string]*structpb.Value{}
	given := map[string]entry{}
	for _, e := range d.entries(node, path, func(key string) string { return key }) {
		key := e.key.Value
		switch first, twice := given[key]; {
		case e.key.Kind != yaml.ScalarNode || d.secrets[e.key]:
			d.fail(e.at, path, "a key is no plain name; write each as `name: value`")
		case twice:
			d.givenTwice(first, e, join(path, key), false)
		default:
			given[key] = e
			if value := d.freeFormValue(e.value, e.at, join(path, key)); value != nil {
				into.Fields[key] = value
			}
		}
	}
	return true
}

// freeFormValue returns nil for null. It keeps a scalar as text unless a number or a boolean is written back just so,
// so that 1.30 and 010 stay as they were typed.
func (d *decoder) freeFormValue(node *yaml.Node, at place, path string) *structpb.Value {
	d.mention(path, at, node)
	number, notNumber := strconv.ParseFloat(node.Value, 64)
	switch {
	case isNull(node):
		return nil
	case mistyped(node) != "":
		d.fail(at, path, "%s", mistyped(node))
		return nil
	case d.secrets[node]:
		d.fail(at, path, "it is an alias of a secret; write the value itself")
		return nil
	case node.Kind == yaml.MappingNode:
		fields := &structpb.Struct{}
		d.freeFormFields(node, at, path, fields)
		return structpb.NewStructValue(fields)
	case node.Kind == yaml.SequenceNode:
		list := &structpb.ListValue{}
		for _, item := range node.Content {
			if value := d.freeFormValue(resolve(item), placeOf(item), path+"["+strconv.Itoa(len(list.GetValues()))+"]"); value != nil {
				list.Values = append(list.Values, value)
			}
		}
		return structpb.NewListValue(list)
	case node.ShortTag() == "!!bool" && (node.Value == "true" || node.Value == "false"):
		return structpb.NewBoolValue(node.Value == "true")
	case (node.ShortTag() == "!!int" || node.ShortTag() == "!!float") && notNumber == nil && formatNumber(number) == node.Value:
		return structpb.NewNumberValue(number)
	default:
		return structpb.NewStringValue(node.Value)
	}
}

func formatNumber(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) }

// freeForm writes a value of a Struct's AsMap.
func freeForm(value any) *yaml.Node {
	switch value := value.(type) {
	case map[string]any:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, text(key), freeForm(value[key]))
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			node.Content = append(node.Content, freeForm(item))
		}
		return node
	case string:
		return text(value)
	case float64:
		return plain(formatNumber(value))
	case bool:
		return plain(strconv.FormatBool(value))
	default:
		return plain("null")
	}
}
