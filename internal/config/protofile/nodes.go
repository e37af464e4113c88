package protofile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var kindNames = map[yaml.Kind]string{yaml.MappingNode: "fields", yaml.SequenceNode: "a list", yaml.ScalarNode: "a single value"}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// isBlank tells a key with nothing after it from one that says null.
func isBlank(node *yaml.Node) bool { return isNull(node) && node.Value == "" }

var standardTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!map", "!!seq"}

// whyMisread explains why YAML reads a node differently from what the user must have meant, or returns "".
func whyMisread(node *yaml.Node) string {
	switch {
	case node.Style&yaml.TaggedStyle != 0 && !slices.Contains(standardTags, node.Tag):
		return "YAML reads a leading ! as a tag, and Drover has none; write the value itself, in quotes if it starts with !"
	case node.Style == 0 && startsWithTypographicQuote(node.Value):
		return typographicQuotes
	default:
		return ""
	}
}

// whyNotMapping explains a node that should have been a mapping.
func whyNotMapping(node *yaml.Node, wanted, fix string) string {
	if node.Style == 0 && strings.Contains(node.Value, ":\u00a0") {
		return noBreakSpace
	}
	return "it takes " + wanted + ", not " + kindNames[node.Kind] + "; " + fix
}
