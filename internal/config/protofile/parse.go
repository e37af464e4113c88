package protofile

import (
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Files that were joined with cat have a byte order mark at the start of each part.
var lineEnds = strings.NewReplacer("\r\n\uFEFF", "\n", "\n\uFEFF", "\n", "\r\n", "\n", "\r", "\n")

func textOf(data []byte) (string, *refusal) {
	if len(data) > MaxFileBytes {
		return "", refuseAt(startOfFile, "the file is larger than %d MiB, which is the limit; split it", MaxFileBytes>>20)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	text = lineEnds.Replace(text)
	if err != nil || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		offset := strings.IndexFunc(text, func(r rune) bool { return r == 0 || r == utf8.RuneError })
		return "", refuseAt((&cursor{text: text}).advance(offset), "this is not UTF-8 text; save the file as UTF-8")
	}
	if separators(text) > maxSeparators {
		return "", refuseAt(startOfFile, "the file has more than %d lines, commas, dashes and brackets, which is the limit; split it", maxSeparators)
	}
	return text, nil
}

var startsLikeJSON = regexp.MustCompile(`^[\s\[]*\{[\s{}]*["/]`)

// parse returns the top-level values that come before a syntax error.
func parse(text string) ([]*yaml.Node, *refusal) {
	// YAML can't read all JSON: not one object after another, nor every escape.
	fromJSON, notJSON := parseJSON(text)
	if notJSON == nil {
		return fromJSON, nil
	}
	nodes, err := parseYAML(text)
	switch {
	case err == nil:
		return nodes, nil
	case startsLikeJSON.MatchString(text) && !strings.Contains(text, "\n---"):
		return fromJSON, notJSON
	default:
		return nodes, explainYAML(text, err)
	}
}

func parseYAML(text string) ([]*yaml.Node, error) {
	var nodes []*yaml.Node
	for stream := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := stream.Decode(&document); errors.Is(err, io.EOF) {
			return nodes, nil
		} else if err != nil {
			return nodes, err
		}
		nodes = append(nodes, document.Content...)
	}
}

// cursor turns rising byte offsets into places.
type cursor struct {
	text                   string
	offset, lines, columns int
}

func (c *cursor) advance(offset int) place {
	offset = min(max(offset, c.offset), len(c.text))
	for _, r := range c.text[c.offset:offset] {
		if c.columns++; r == '\n' {
			c.lines, c.columns = c.lines+1, 0
		}
	}
	c.offset = offset
	return place{line: c.lines + 1, column: c.columns + 1}
}

// resolve returns what an alias stands for, and any other node as it is.
func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// isBlank tells a key with nothing after it from one that says null.
func isBlank(node *yaml.Node) bool { return isNull(node) && node.Value == "" }
