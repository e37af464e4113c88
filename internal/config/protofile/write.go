package protofile

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
)

// JSONToYAML writes a JSON object or list in the style of Marshal, and keeps the order of its fields.
func JSONToYAML(data []byte) ([]byte, error) {
	nodes, _ := parseJSON(string(data))
	if len(nodes) != 1 {
		return nil, errors.New("write YAML: the data is not one JSON object or list")
	}
	return writeYAML(nodes[0])
}

func writeYAML(root *yaml.Node) ([]byte, error) {
	quoteStrings(root)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(root), encoder.Close())
	return out.Bytes(), err
}

var (
	// Words, and amounts such as 4vcpu-16gb that can't be taken for a number.
	needsNoQuotes = regexp.MustCompile(`^(?:[A-Za-z/]|\d+[g-nq-wyz])[\w ./@+-]*$`)
	// Tools that follow YAML 1.1 take these for booleans.
	oldBoolean = regexp.MustCompile(`^(?i:y|n|yes|no|on|off)$`)
)

// quoteStrings picks each string's style, so that every YAML reader takes it for a string and control characters are escaped.
func quoteStrings(node *yaml.Node) {
	unprintable := func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }
	switch text := node.Value; {
	case node.Tag != "!!str", needsNoQuotes.MatchString(text) && !oldBoolean.MatchString(text):
		node.Style = 0
	case strings.IndexByte(text, '\n') > 0 && text[0] != ' ' && !strings.ContainsFunc(text, unprintable):
		node.Style = yaml.LiteralStyle
	default:
		node.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteStrings(child)
	}
}
