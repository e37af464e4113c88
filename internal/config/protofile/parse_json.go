package protofile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseJSON reads a stream of JSON objects and lists into the nodes that the same data has in YAML.
func parseJSON(text string) (nodes []*yaml.Node, _ *Problem) {
	// The first decoder checks each value before the second reads its tokens.
	values, tokens := json.NewDecoder(strings.NewReader(text)), json.NewDecoder(strings.NewReader(text))
	tokens.UseNumber()
	for c := (&cursor{text: text}); ; {
		start := len(text) - len(strings.TrimLeft(text[values.InputOffset():], " \t\n"))
		switch err := values.Decode(new(json.RawMessage)); {
		case errors.Is(err, io.EOF):
			return nodes, nil
		case err != nil:
			return nodes, explainJSON(c, start, err)
		case text[start] != '{' && text[start] != '[':
			return nodes, problemAt(c.moveTo(start), "this value is outside any object; check the brackets before it")
		}
		nodes = append(nodes, jsonNode(tokens, c))
	}
}

// jsonNode reads the next value, which is known to be valid.
func jsonNode(tokens *json.Decoder, c *cursor) *yaml.Node {
	at := c.moveTo(len(c.text) - len(strings.TrimLeft(c.text[tokens.InputOffset():], " \t\n,:")))
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: at.line, Column: at.column}
	token, _ := tokens.Token()
	switch token := token.(type) {
	case json.Delim:
		if node.Kind = yaml.SequenceNode; token == '{' {
			node.Kind = yaml.MappingNode
		}
		for tokens.More() {
			node.Content = append(node.Content, jsonNode(tokens, c))
		}
		_, _ = tokens.Token()
	case string:
		node.Value, node.Tag, node.Style = token, "!!str", yaml.DoubleQuotedStyle
	case nil:
		node.Value, node.Tag = "null", "!!null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node
}

// The decoder's error quotes a character, which may be part of a secret.
var quotedCharacter = regexp.MustCompile(`^invalid character '.+?' `)

// explainJSON gives the position and cause of the error in the value that begins at start.
func explainJSON(c *cursor, start int, err error) *Problem {
	// A Decoder's error offsets leave out the space between values. Those of Unmarshal are exact.
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(c.text[start:]), new(json.RawMessage)))
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return problemAt(c.moveTo(len(strings.TrimRight(c.text, " \t\n"))), "the JSON ends too early; close every bracket and quote")
	}
	at := c.moveTo(start + int(syntax.Offset) - 1)
	switch rest := c.text[c.offset:]; {
	case strings.Contains(syntax.Error(), "max depth"):
		return tooDeep(at)
	case startsWithTypographicQuote(rest):
		return problemAt(at, typographicQuotes)
	case strings.HasPrefix(rest, "\u00a0"):
		return problemAt(at, noBreakSpace)
	case strings.HasPrefix(rest, "//"), strings.HasPrefix(rest, "/*"):
		return problemAt(at, slashComment)
	default:
		cause := quotedCharacter.ReplaceAllString(syntax.Error(), "an unexpected character ")
		return problemAt(at, "this is not valid JSON: %s; check the commas, quotes and brackets", cause)
	}
}
