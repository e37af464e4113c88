package protofile

import (
	"errors"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Files that were joined with cat have a byte order mark at the start of each part.
var lineEnds = strings.NewReplacer("\r\n\uFEFF", "\n", "\n\uFEFF", "\n", "\r\n", "\n", "\r", "\n")

// decodeText returns a file as UTF-8 with \n for line ends, if it is small enough to parse.
func decodeText(data []byte) (string, *Problem) {
	if len(data) > MaxFileBytes {
		return "", problemAt(startOfFile, "the file is larger than %d MiB, which is the limit; split it", MaxFileBytes>>20)
	}
	// After an error, the text ends where the bad byte was.
	text, _, err := transform.String(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), string(data))
	text, _, hasNUL := strings.Cut(lineEnds.Replace(text), "\x00")
	if err != nil || hasNUL {
		return "", problemAt((&cursor{text: text}).moveTo(len(text)), "this is not UTF-8 text; save the file as UTF-8")
	}
	if countSeparators(text) > maxSeparators {
		return "", problemAt(startOfFile, "the file has more than %d lines, commas, dashes and brackets, which is the limit; split it", maxSeparators)
	}
	return text, nil
}

var startsLikeJSON = regexp.MustCompile(`^[\s\[]*\{[\s{}]*["/]`)

// parse returns the top-level values that come before any syntax error. It tries JSON first, because the YAML parser
// reads neither one object after another nor all of JSON's escapes.
func parse(text string) ([]*yaml.Node, *Problem) {
	jsonNodes, jsonError := parseJSON(text)
	if jsonError == nil {
		return jsonNodes, nil
	}
	nodes, err := parseYAML(text)
	switch {
	case err == nil:
		return nodes, nil
	case startsLikeJSON.MatchString(text) && !strings.Contains(text, "\n---"):
		return jsonNodes, jsonError
	default:
		return nodes, explainYAML(text, err)
	}
}

func parseYAML(text string) (nodes []*yaml.Node, _ error) {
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

// cursor turns byte offsets into lines and columns. It only moves forwards.
type cursor struct {
	text                   string
	offset, lines, columns int
}

func (c *cursor) moveTo(offset int) position {
	offset = max(offset, c.offset)
	for _, r := range c.text[c.offset:offset] {
		if c.columns++; r == '\n' {
			c.lines, c.columns = c.lines+1, 0
		}
	}
	c.offset = offset
	return position{line: c.lines + 1, column: c.columns + 1}
}
