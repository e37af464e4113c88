// Package protofile reads the YAML and JSON that users write into protobuf messages, and writes messages as YAML.
// docs/reference.md describes what it accepts.
package protofile

import (
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Read returns the documents of a file, which may be none. The name is only for messages.
//
// If anything is wrong with the content, the error is Problems, in the order of the file, and the documents hold
// what could be read. Any other error is r's.
func Read[M proto.Message](name string, r io.Reader) ([]Document[M], error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	var zero M
	messageType := zero.ProtoReflect().Type()
	d := &decoder{file: name, schema: messageType.Descriptor(), secrets: map[*yaml.Node]bool{}}

	var documents []Document[M]
	for _, root := range d.roots(data) {
		if d.gaveUp() {
			break
		}
		message := messageType.New()
		source := d.document(root, message)
		typed, _ := message.Interface().(M)
		documents = append(documents, Document[M]{Message: typed, source: source})
	}
	return documents, d.problems.Err()
}

// roots returns one node for each document, up to a syntax error. A file that is past a limit has none.
func (d *decoder) roots(data []byte) []*yaml.Node {
	text, refused := textOf(data)
	if refused != nil {
		d.refuse(refused)
		return nil
	}
	parsed, broken := parse(text)
	d.refuse(broken)
	if refused := checkExpansion(parsed); refused != nil {
		d.refuse(refused)
		return nil
	}
	var roots []*yaml.Node
	for _, node := range parsed {
		for _, item := range itemsOf(node, d.schema) {
			if !isNull(resolve(item)) {
				roots = append(roots, item)
			}
		}
	}
	if len(roots) > MaxDocuments {
		d.refuse(refuseAt(placeOf(roots[MaxDocuments]), "the file has more than %d documents, which is the limit; split it", MaxDocuments))
		return nil
	}
	return roots
}

// itemsOf unwraps a list of documents, bare or as the API returns it.
func itemsOf(node *yaml.Node, schema protoreflect.MessageDescriptor) []*yaml.Node {
	list := resolve(node)
	if list.Kind == yaml.MappingNode && findField(schema, itemsField) == nil {
		list = listUnderItems(list)
	}
	switch {
	case list != nil && list.Kind == yaml.SequenceNode:
		return list.Content
	case list != nil && isNull(list):
		return nil
	default:
		return []*yaml.Node{node}
	}
}

const itemsField = "items"

// listUnderItems returns nil if the mapping holds more than a page of a list does.
func listUnderItems(mapping *yaml.Node) (list *yaml.Node) {
	for i := 0; i < len(mapping.Content); i += 2 {
		switch key := fold(resolve(mapping.Content[i]).Value); {
		case key == itemsField && list == nil:
			list = resolve(mapping.Content[i+1])
		case key != fold("next_page_token"):
			return nil
		}
	}
	return list
}
