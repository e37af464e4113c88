package protofile

import (
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"
)

// Document is one message of a file, and remembers where its fields were written.
//
// Its methods take paths in the schema's spelling, whichever the file used: spec.template.taints[0].key or
// spec.template.metadata.labels["a/b"]. The empty path is the whole document.
type Document[M proto.Message] struct {
	Message M
	source  *source
}

// Problem places a finding at the field, or at its nearest parent that the file has.
func (d Document[M]) Problem(field, message string) Problem {
	at := d.source.locate(field)
	return Problem{File: d.source.file, Line: at.line, Column: at.column, Field: field, Message: message}
}

// HasProblem reports whether Read found fault with the field, or with something above or below it.
// Message lacks what Read could not take, so another finding about such a field is likely to be an echo.
func (d Document[M]) HasProblem(field string) bool {
	return d.source.aboveFault[field] || slices.ContainsFunc(lineage(field), func(path string) bool { return d.source.faulty[path] })
}

// Written reports whether the file gives the field a value, which tells a written zero from an absent one.
func (d Document[M]) Written(field string) bool {
	return d.source.written[field].hasValue
}

// Mentioned reports whether the file has the field's key, even with null or nothing after it.
func (d Document[M]) Mentioned(field string) bool {
	_, found := d.source.written[field]
	return found
}

type place struct{ line, column int }

var startOfFile = place{line: 1, column: 1}

func placeOf(node *yaml.Node) place { return place{line: node.Line, column: node.Column} }

type mention struct {
	at       place
	hasValue bool
}

// source is what is known of a document's fields, by path.
type source struct {
	file               string
	written            map[string]mention
	faulty, aboveFault map[string]bool
}

func newSource(file string) *source {
	return &source{file: file, written: map[string]mention{}, faulty: map[string]bool{}, aboveFault: map[string]bool{}}
}

func (s *source) locate(field string) place {
	for _, path := range slices.Backward(lineage(field)) {
		if found, ok := s.written[path]; ok {
			return found.at
		}
	}
	return startOfFile
}

func (s *source) blame(field string) {
	s.faulty[field] = true
	for _, path := range lineage(field) {
		s.aboveFault[path] = true
	}
}

// lineage returns the paths from the document down to the field.
func lineage(field string) []string {
	paths := []string{""}
	for i := 0; i < len(field); i++ {
		if field[i] != '.' && field[i] != '[' {
			continue
		}
		paths = append(paths, field[:i])
		if key, err := strconv.QuotedPrefix(field[i+1:]); err == nil {
			i += len(key)
		}
	}
	return append(paths, field)
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}
