package memory

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

const (
	maxExpandedBytes = 4 * maxManifestBytes
	maxDepth         = 64
	// nodeBytes is what a YAML node counts for beside its text, so that aliases of empty things add up too.
	nodeBytes = 8
)

// document is one YAML document or JSON value, as JSON.
type document struct {
	where string
	json  []byte
}

func splitDocuments(text string) ([]document, error) {
	if len(text) > maxManifestBytes {
		return nil, fmt.Errorf("the manifests are %d bytes long, and the limit is %d; send them in several parts", len(text), maxManifestBytes)
	}
	// Files that were joined have a byte order mark at the start of each.
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\n\ufeff", "\n")
	if documents, isJSON := splitJSON(text); isJSON {
		return documents, nil
	}
	return splitYAML(text)
}

// splitJSON reads values that follow each other, as jq prints them. YAML doesn't allow that.
func splitJSON(text string) (documents []document, isJSON bool) {
	decoder := json.NewDecoder(strings.NewReader(text))
	for {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return documents, errors.Is(err, io.EOF)
		}
		documents = append(documents, document{fmt.Sprintf("document %d", len(documents)+1), value})
	}
}

func splitYAML(text string) ([]document, error) {
	var documents []document
	decoder, room := yaml.NewDecoder(strings.NewReader(text)), maxExpandedBytes
	for {
		var root yaml.Node
		where := fmt.Sprintf("document %d", len(documents)+1)
		if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w; check the indentation and the quotes there", where, err)
		}
		content := root.Content[0]
		if content.ShortTag() == "!!null" {
			continue
		}
		where += fmt.Sprintf(" at line %d", content.Line)
		data, err := toJSON(content, &room)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", where, err)
		}
		documents = append(documents, document{where, data})
	}
}

// toJSON converts as kubectl does, for which an unquoted yes is true and a date is text.
func toJSON(content *yaml.Node, room *int) ([]byte, error) {
	if err := inspect(content, 0, room); err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(content)
	if err != nil {
		return nil, err
	}
	return kubeyaml.YAMLToJSON(text)
}

// inspect refuses repeated keys, and a document that would be too deep or take more room than is left once expanded.
func inspect(node *yaml.Node, depth int, room *int) error {
	if *room -= nodeBytes + len(node.Value); *room < 0 {
		return fmt.Errorf("with aliases expanded the manifests pass the limit of %d bytes; use fewer aliases, or send them in several parts", maxExpandedBytes)
	}
	if depth > maxDepth {
		return fmt.Errorf("line %d is nested more than %d levels deep; look for an alias that contains itself", node.Line, maxDepth)
	}
	if node.Alias != nil {
		return inspect(node.Alias, depth+1, room)
	}
	lines := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if first, repeated := lines[child.Value]; repeated {
				return fmt.Errorf("%q is set on line %d and again on line %d; remove one, or put --- between two objects", child.Value, first, child.Line)
			}
			lines[child.Value] = child.Line
		}
		if err := inspect(child, depth+1, room); err != nil {
			return err
		}
	}
	return nil
}
