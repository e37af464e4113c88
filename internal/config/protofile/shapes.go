package protofile

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

var plainTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!map", "!!seq"}

// mistyped explains what YAML would take silently, and not as the user meant it.
func mistyped(node *yaml.Node) string {
	switch {
	case node.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, node.Tag):
		return "YAML reads a leading ! as a tag, and Drover has none; write the value itself, in quotes if it starts with !"
	case node.Style == 0 && startsWithTypographicQuote(node.Value):
		return typographicQuotes
	default:
		return ""
	}
}

// notMapping explains why a node is not the mapping that was wanted.
func notMapping(node *yaml.Node, wanted, wayOut string) string {
	if node.Style == 0 && strings.Contains(node.Value, ":\u00a0") {
		return noBreakSpace
	}
	return fmt.Sprintf("it takes %s, not %s; %s", wanted, kindOf(node), wayOut)
}

func kindOf(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "fields"
	case yaml.SequenceNode:
		return "a list"
	default:
		return "a single value"
	}
}
