package protofile

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// The limits of one file.
const (
	MaxFileBytes     = 4 << 20
	MaxDocuments     = 1000
	MaxProblemsShown = 50

	maxDepth = 32
	// The parser spends hundreds of bytes on each value, so the file's size alone doesn't bound its memory.
	maxSeparators = 400_000
	// These two count what an alias stands for each time that it is used.
	maxValues    = 500_000
	maxTextBytes = 16 << 20
	// Past this, the rest of the file is not read.
	maxProblems = 1000
)

// separators counts, without parsing, what may start another entry of a list or mapping.
func separators(text string) (count int) {
	for _, mark := range []string{"\n", ",", "[", "{", "- ", "-\t", "? ", "?\t"} {
		count += strings.Count(text, mark)
	}
	return count
}

func tooDeep(at place) *refusal {
	return refuseAt(at, "the nesting is deeper than %d levels, which is the limit; look for a stray bracket, or an alias inside its own anchor", maxDepth)
}

// checkExpansion walks the documents as the decoder will, so that the decoder needs no limits of its own.
func checkExpansion(documents []*yaml.Node) *refusal {
	var values, textBytes int
	var walk func(nodes []*yaml.Node, depth int) *refusal
	walk = func(nodes []*yaml.Node, depth int) *refusal {
		for _, written := range nodes {
			node := resolve(written)
			values++
			textBytes += len(node.Value)
			if depth > maxDepth {
				return tooDeep(placeOf(written))
			}
			if values > maxValues || textBytes > maxTextBytes {
				return refuseAt(placeOf(written), "the file is past the limit of %d values or %d MiB with any aliases expanded; split it, or use fewer aliases",
					maxValues, maxTextBytes>>20)
			}
			if refused := walk(node.Content, depth+1); refused != nil {
				return refused
			}
		}
		return nil
	}
	return walk(documents, 0)
}
