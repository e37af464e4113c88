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
func parseJSON(text string) ([]*yaml.Node, *refusal) {
	var nodes []*yaml.Node
	position := &cursor{text: text}
	// Each value is checked whole before its tokens are read, because only then is an error's offset exact.
	for stream := json.NewDecoder(strings.NewReader(text)); ; {
		rest := strings.TrimLeft(text[stream.InputOffset():], " \t\n")
		start := len(text) - len(rest)
		if err := stream.Decode(new(json.RawMessage)); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nodes, explainJSON(position, start, err)
		}
		if rest[0] != '{' && rest[0] != '[' {
			return nodes, refuseAt(position.advance(start), "this value is outside any object; check the brackets before it")
		}
		tokens := json.NewDecoder(strings.NewReader(text[start:stream.InputOffset()]))
		tokens.UseNumber()
		nodes = append(nodes, jsonNode(tokens, start, position))
	}
}

// jsonNode reads one value from tokens that are known to be valid, and that began at this offset of the file.
func jsonNode(tokens *json.Decoder, start int, position *cursor) *yaml.Node {
	rest := strings.TrimLeft(position.text[start+int(tokens.InputOffset()):], " \t\n,:")
	at := position.advance(len(position.text) - len(rest))
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: at.line, Column: at.column}

	token, _ := tokens.Token()
	switch token := token.(type) {
	case json.Delim:
		if node.Kind = yaml.SequenceNode; token == '{' {
			node.Kind = yaml.MappingNode
		}
		for tokens.More() {
			node.Content = append(node.Content, jsonNode(tokens, start, position))
		}
		_, _ = tokens.Token()
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case nil:
		node.Value, node.Tag = "null", "!!null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node
}

// The character may be part of a secret.
var quotedCharacter = regexp.MustCompile(`^invalid character '.+?' `)

func explainJSON(position *cursor, start int, err error) *refusal {
	var syntax *json.SyntaxError
	// A stream's offsets leave out the space between its values.
	if errors.Is(err, io.ErrUnexpectedEOF) || !errors.As(json.Unmarshal([]byte(position.text[start:]), new(json.RawMessage)), &syntax) {
		return refuseAt(position.advance(len(strings.TrimRight(position.text, " \t\n"))), "the JSON ends too early; close every bracket and quote")
	}
	at := position.advance(start + int(syntax.Offset) - 1)
	switch rest := position.text[position.offset:]; {
	case strings.Contains(syntax.Error(), "max depth"):
		return tooDeep(at)
	case startsWithTypographicQuote(rest):
		return refuseAt(at, typographicQuotes)
	case strings.HasPrefix(rest, "\u00a0"):
		return refuseAt(at, noBreakSpace)
	case strings.HasPrefix(rest, "//"), strings.HasPrefix(rest, "/*"):
		return refuseAt(at, slashComment)
	default:
		cause := quotedCharacter.ReplaceAllString(syntax.Error(), "an unexpected character ")
		return refuseAt(at, "this is not valid JSON: %s; check the commas, quotes and brackets", cause)
	}
}
