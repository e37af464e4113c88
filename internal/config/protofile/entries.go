package protofile

import (
	"slices"

	"go.yaml.in/yaml/v3"
)

// entry is a key and its value, with aliases resolved.
type entry struct {
	key, value *yaml.Node
	at         place
	// merged is set for an entry that came through <<.
	merged bool
	// bare is set for a key without a value between braces, which is what a comma makes of the rest of a value.
	bare bool
}

// entries returns a mapping's own entries, then those merged in that none before overrides.
// Keys with the same identity are the same key. A key that one mapping has twice is returned twice.
func (d *decoder) entries(mapping *yaml.Node, path string, identity func(key string) string) []entry {
	var all []entry
	var bases []*yaml.Node
	for i := 0; i < len(mapping.Content); i += 2 {
		e := entry{key: resolve(mapping.Content[i]), value: resolve(mapping.Content[i+1]), at: placeOf(mapping.Content[i])}
		e.bare = mapping.Style&yaml.FlowStyle != 0 && isBlank(e.value)
		if e.key.Tag != "!!merge" {
			all = append(all, e)
			continue
		}
		named := []*yaml.Node{e.value}
		if e.value.Kind == yaml.SequenceNode {
			named = e.value.Content
		}
		if slices.ContainsFunc(named, func(base *yaml.Node) bool { return resolve(base).Kind != yaml.MappingNode }) {
			d.fail(e.at, path, "<< merges only mappings; give it an alias such as *base, or a list of them")
			continue
		}
		bases = append(bases, named...)
	}

	taken, counted := map[string]bool{}, 0
	for _, base := range bases {
		for ; counted < len(all); counted++ {
			taken[identity(all[counted].key.Value)] = true
		}
		for _, e := range d.entries(resolve(base), path, identity) {
			if e.merged = true; !taken[identity(e.key.Value)] {
				all = append(all, e)
			}
		}
	}
	return all
}
