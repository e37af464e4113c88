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

	maxDepth      = 32
	maxSeparators = 400_000  // The parser spends hundreds of bytes on each value, so a small file can take much memory.
	maxValues     = 500_000  // With aliases expanded.
	maxTextBytes  = 16 << 20 // With aliases expanded.
	maxProblems   = 1000     // Reading stops here.
)

// countSeparators counts, without parsing, the characters that may start another entry of a list or mapping.
func countSeparators(text string) (count int) {
	for _, mark := range []string{"\n", ",", "[", "{", "- ", "-\t", "? ", "?\t"} {
		count += strings.Count(text, mark)
	}
	return count
}

func tooDeep(at position) *Problem {
	return problemAt(at, "the nesting is deeper than %d levels, which is the limit; look for a stray bracket, or an alias inside its own anchor", maxDepth)
}

// expansion measures a file as if each alias were written out.
type expansion struct{ values, textBytes int }

// expandAliases turns each alias into a copy of the node that it names, and stops at the first limit that is passed.
// So the decoder needs neither aliases nor limits. A copy keeps its own position, and has the original in Alias.
func (size *expansion) expandAliases(nodes []*yaml.Node, depth int) *Problem {
	for _, node := range nodes {
		if alias := *node; alias.Kind == yaml.AliasNode {
			*node = *alias.Alias
			node.Alias, node.Line, node.Column = alias.Alias, alias.Line, alias.Column
		}
		size.values++
		size.textBytes += len(node.Value)
		if depth > maxDepth {
			return tooDeep(positionOf(node))
		}
		if size.values > maxValues || size.textBytes > maxTextBytes {
			return problemAt(positionOf(node), "the file is past the limit of %d values or %d MiB with any aliases expanded; split it, or use fewer aliases",
				maxValues, maxTextBytes>>20)
		}
		if problem := size.expandAliases(node.Content, depth+1); problem != nil {
			return problem
		}
	}
	return nil
}
