// Package admission holds the rules that a user's change must pass, and turns one that does into its event.
// It does no I/O.
package admission

import (
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Problem is one thing that is wrong with a group.
type Problem struct {
	// Field is a path such as spec.template.taints[0].key.
	Field string
	// Message gives the cause and the way out.
	Message string
}

// Problems collects all that is wrong, so that a user can correct it in one go.
type Problems []Problem

// Error gives a line for each problem. Test the list's length before returning it as an error.
func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.Field + ": " + problem.Message
	}
	return strings.Join(lines, "\n")
}

// Add records a problem.
func (p *Problems) Add(field, format string, args ...any) {
	*p = append(*p, Problem{Field: field, Message: fmt.Sprintf(format, args...)})
}

func (p *Problems) has(field string) bool {
	return slices.ContainsFunc(*p, func(problem Problem) bool { return problem.Field == field })
}

func (p *Problems) maxCount(field string, count, limit int) bool {
	if count > limit {
		p.Add(field, "there are %d, and the limit is %d; remove some", count, limit)
	}
	return count <= limit
}

// items yields each item of a list with its field's path. It reports a list that is too long instead.
func items[T any](p *Problems, path string, list []T) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		if !p.maxCount(path, len(list), maxListLength) {
			return
		}
		for i, item := range list {
			if !yield(fmt.Sprintf("%s[%d]", path, i), item) {
				return
			}
		}
	}
}

// labelKeys is like items for a map of labels. It yields the keys in order.
func (p *Problems) labelKeys(path string, labels map[string]string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, key := range items(p, path, slices.Sorted(maps.Keys(labels))) {
			if !yield(path+"["+strconv.Quote(key)+"]", key) {
				return
			}
		}
	}
}

func (p *Problems) maxLength(field, value string, limit int) {
	if length := utf8.RuneCountInString(value); length > limit {
		p.Add(field, "it has %d characters, and the limit is %d; shorten it", length, limit)
	}
}

var plainID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/-]{0,127}$`)

// id checks the name of something at the provider.
func (p *Problems) id(field, value string, required bool) {
	switch {
	case value == "" && required:
		p.Add(field, "it is required; give the provider's id")
	case value != "" && !plainID.MatchString(value):
		p.Add(field, "%.40q is no id; use up to 128 letters, digits and . _ : / -", value)
	}
}

// unknownFields refuses the fields and enum values that a newer client may send, which Drover would otherwise ignore.
func (p *Problems) unknownFields(path string, message protoreflect.Message) {
	if len(message.GetUnknown()) > 0 {
		p.Add(path, "it has a field that this release of Drover does not know; leave that out")
	}
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if !message.Has(field) || field.IsMap() {
			continue
		}
		fieldPath, value := path+"."+string(field.Name()), message.Get(field)
		switch {
		case field.Message() != nil && field.IsList():
			for j := range value.List().Len() {
				p.unknownFields(fmt.Sprintf("%s[%d]", fieldPath, j), value.List().Get(j).Message())
			}
		case field.Message() != nil:
			p.unknownFields(fieldPath, value.Message())
		case field.Enum() != nil && field.Enum().Values().ByNumber(value.Enum()) == nil:
			p.Add(fieldPath, "%d is not one of its values; see the reference", value.Enum())
		}
	}
}
