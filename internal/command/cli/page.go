package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/drover-project/drover/internal/command/cli/screen"
)

const indent = "  "

// field is one line of a page. It is left out if its value is empty.
type field struct{ name, value string }

func (c *call) printFields(title, indent string, fields []field) {
	fields = slices.DeleteFunc(fields, func(f field) bool { return f.value == "" })
	if title != "" && len(fields) > 0 {
		c.heading(title)
	}
	table := c.stdout.Table()
	table.Indent = indent
	for _, f := range fields {
		table.Row(f.name+":", f.value)
	}
	table.Flush()
}

func (c *call) heading(title string) {
	c.stdout.Linef("")
	c.stdout.Linef("%s:", title)
}

// section starts an indented table under a heading.
func (c *call) section(title string, columns ...string) *screen.Table {
	c.heading(title)
	table := c.stdout.Table(columns...)
	table.Indent = indent
	return table
}

func pairs(labels map[string]string) string {
	var all []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		all = append(all, key+"="+labels[key])
	}
	return strings.Join(all, ", ")
}
