package protofile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

const longestFieldShown = 300

// Problem is one thing that is wrong with a file.
type Problem struct {
	File string
	// Line and Column count from 1.
	Line, Column int
	// Field is a path such as spec.template.taints[0].key. It is empty for a whole file or document.
	Field string
	// Message gives the cause and how to fix it.
	Message string
}

// String returns `file:line:column field: message`, on one line and without control characters.
func (p Problem) String() string {
	field := p.Field
	if utf8.RuneCountInString(field) > longestFieldShown {
		field = fmt.Sprintf("%.*s...", longestFieldShown, field)
	}
	if field != "" {
		field = " " + field
	}
	return printable(fmt.Sprintf("%s:%d:%d%s: %s", p.File, p.Line, p.Column, field, p.Message))
}

func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// Problems is all that is wrong with one or more files.
type Problems []Problem

// Error returns a line for each of the first MaxProblemsShown, and one that counts the rest.
func (p Problems) Error() string {
	var lines []string
	for _, problem := range p[:min(len(p), MaxProblemsShown)] {
		lines = append(lines, problem.String())
	}
	if rest := len(p) - len(lines); rest > 0 {
		lines = append(lines, fmt.Sprintf("and %d more; correct these first", rest))
	}
	return strings.Join(lines, "\n")
}

// Err returns the problems sorted by file and position, or nil if there are none.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return Problems(slices.SortedStableFunc(slices.Values(p), func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	}))
}

type position struct{ line, column int }

var startOfFile = position{line: 1, column: 1}

func positionOf(node *yaml.Node) position { return position{line: node.Line, column: node.Column} }

// problemAt returns a problem with the file as a whole. Read adds the file's name.
func problemAt(at position, format string, args ...any) *Problem {
	return &Problem{Line: at.line, Column: at.column, Message: fmt.Sprintf(format, args...)}
}
