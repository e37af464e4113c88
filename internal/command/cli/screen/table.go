package screen

import (
	"cmp"
	"fmt"
	"strings"
)

const columnGap = 3

// Table aligns rows in columns. It can be flushed again and again for a stream, and its columns then only grow.
type Table struct {
	// Indent starts every line.
	Indent string

	out    *Printer
	widths []int
	rows   [][]string
}

// Table starts a table under these headings, if any.
func (p *Printer) Table(headings ...string) *Table {
	t := &Table{out: p}
	if len(headings) > 0 {
		t.add(headings)
	}
	return t
}

// Reserve makes a column at least this wide, so that a stream's later rows line up with its first.
func (t *Table) Reserve(column, least int) {
	for len(t.widths) <= column {
		t.widths = append(t.widths, 0)
	}
	t.widths[column] = max(t.widths[column], least)
}

// Row adds a row. An empty cell shows as a dash, so that awk finds every column.
func (t *Table) Row(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = cmp.Or(Clean(fmt.Sprint(cell)), "-")
	}
	t.add(row)
}

func (t *Table) add(row []string) {
	for i, cell := range row {
		t.Reserve(i, width(cell))
	}
	t.rows = append(t.rows, row)
}

// Flush writes the rows that were added since the last time.
func (t *Table) Flush() {
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			fmt.Fprintf(&line, "%-*s", t.widths[i]+columnGap, cell)
		}
		t.out.Linef("%s%s", t.Indent, line.String())
	}
	t.rows = nil
}
