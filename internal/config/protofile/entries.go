package protofile

import (
	"cmp"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// entry is a value of the file. Problems are reported at its key, which for a list's item or a document is the value itself.
type entry struct {
	key, value   *yaml.Node
	path, parent string
	// repeats is the earlier key of the same mapping that means the same, if there is one.
	repeats *yaml.Node
	// merged is set for an entry that came through <<.
	merged bool
	// inBraces is set for an entry of a mapping that is written {a: b}.
	inBraces bool
}

func (e entry) item(index int, value *yaml.Node) entry {
	return entry{key: value, value: value, path: fmt.Sprintf("%s[%d]", e.path, index), parent: e.path}
}

// entries returns a mapping's own entries, and then the merged ones that no earlier entry overrides.
// pathOf gives a key's path, and keys with the same path are the same key.
func (d *decoder) entries(mapping *yaml.Node, parent string, pathOf func(key string) string) []entry {
	var own, merged []entry
	keys := map[string]*yaml.Node{}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		if key.Tag != "!!merge" {
			path := pathOf(key.Value)
			own = append(own, entry{key: key, value: value, path: path, parent: parent, repeats: keys[path], inBraces: mapping.Style&yaml.FlowStyle != 0})
			keys[path] = cmp.Or(keys[path], key)
			continue
		}
		bases := []*yaml.Node{value}
		if value.Kind == yaml.SequenceNode {
			bases = value.Content
		}
		if slices.ContainsFunc(bases, func(base *yaml.Node) bool { return base.Kind != yaml.MappingNode }) {
			d.fail(key, parent, "<< merges only mappings; give it an alias such as *base, or a list of them")
			continue
		}
		for _, base := range bases {
			merged = append(merged, d.entries(base, parent, pathOf)...)
		}
	}
	for _, e := range merged {
		// A key that a merged mapping repeats is kept, so that it gets reported.
		if first := keys[e.path]; first == nil || first == e.repeats {
			keys[e.path], e.merged = cmp.Or(first, e.key), true
			own = append(own, e)
		}
	}
	return own
}

// record notes where an entry was written. If its key is a repeat, it reports that instead and returns false.
func (d *decoder) record(e entry) bool {
	if e.repeats == nil {
		d.source.written[e.path] = mention{at: positionOf(e.key), hasValue: !isNull(e.value)}
		return true
	}
	spelling, fix := "", "keep one"
	if e.repeats.Value != e.key.Value {
		spelling = " as " + e.repeats.Value
	}
	if e.parent == "" {
		fix += ", or put a line with --- between documents"
	}
	d.fail(e.key, e.path, "it is given twice, first%s on line %d; %s", spelling, e.repeats.Line, fix)
	return false
}
