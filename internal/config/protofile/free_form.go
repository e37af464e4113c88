package protofile

import (
	"strconv"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/types/known/structpb"
)

// freeFormFields reads fields that another program's schema describes, such as the kubelet's settings, and reports
// whether the entry was a mapping. Whoever validates the fields also converts their types.
func (d *decoder) freeFormFields(parent entry, into *structpb.Struct) bool {
	if parent.value.Kind != yaml.MappingNode {
		d.fail(parent.key, parent.path, "%s", whyNotMapping(parent.value, "fields", "write each as `name: value`"))
		return false
	}
	into.Fields = map[string]*structpb.Value{}
	for _, e := range d.entries(parent.value, parent.path, func(key string) string { return join(parent.path, key) }) {
		if e.key.Kind != yaml.ScalarNode || d.isSecretValue(e.key) {
			d.fail(e.key, e.parent, "a key is no plain name; write each as `name: value`")
		} else if value := d.freeFormValue(e); value != nil {
			into.Fields[e.key.Value] = value
		}
	}
	return true
}

// freeFormValue returns nil for null and after a problem. A scalar becomes a number or a boolean only if that would be
// written back the same, so 1.30 and 010 stay text.
func (d *decoder) freeFormValue(e entry) *structpb.Value {
	node, tag := e.value, e.value.ShortTag()
	switch number, err := strconv.ParseFloat(node.Value, 64); {
	case !d.record(e), isNull(node):
	case whyMisread(node) != "":
		d.fail(e.key, e.path, "%s", whyMisread(node))
	case d.isSecretValue(node):
		d.fail(e.key, e.path, "it is an alias of a secret; write the value itself")
	case node.Kind == yaml.MappingNode:
		fields := &structpb.Struct{}
		d.freeFormFields(e, fields)
		return structpb.NewStructValue(fields)
	case node.Kind == yaml.SequenceNode:
		list := &structpb.ListValue{}
		for _, item := range node.Content {
			if value := d.freeFormValue(e.item(len(list.GetValues()), item)); value != nil {
				list.Values = append(list.Values, value)
			}
		}
		return structpb.NewListValue(list)
	case tag == "!!bool" && (node.Value == "true" || node.Value == "false"):
		return structpb.NewBoolValue(node.Value == "true")
	case (tag == "!!int" || tag == "!!float") && err == nil && formatNumber(number) == node.Value:
		return structpb.NewNumberValue(number)
	default:
		return structpb.NewStringValue(node.Value)
	}
	return nil
}

func formatNumber(number float64) string { return strconv.FormatFloat(number, 'f', -1, 64) }
