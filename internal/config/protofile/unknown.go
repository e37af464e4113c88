package protofile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A key of any other shape may be a piece of a value, such as a URL with its password.
var nameLike = regexp.MustCompile(`^[\pL\pN_. -]{1,64}$`)

// unknown refuses a key that the message lacks, with the best guess at what was meant.
func (d *decoder) unknown(e entry, path string, message protoreflect.MessageDescriptor) {
	key := e.key.Value
	if d.lenient || d.gaveUp() || path == "" && strings.HasPrefix(key, "x-") && e.value.Anchor != "" {
		return
	}
	names := fieldNames(message.Fields())
	named := nameLike.MatchString(key) && e.key.Anchor == ""
	var near string
	var homes []string
	if named {
		near, homes = nearest(key, names), d.homesOf(key, path)
	}

	switch {
	case d.lastSecret != "" && near == "" && len(homes) == 0:
		if !d.source.faulty[d.lastSecret] {
			d.fail(e.at, d.lastSecret, "this line follows it and is no known field; if it belongs to the text, put | after the colon and indent all of the text further")
		}
	case e.bare && near == "" && len(homes) == 0 && mistyped(e.key) == "":
		d.fail(e.at, path, "this is no field's name; put a space after a key's colon, and quote a value that has a comma")
	case !named:
		// Any of the message's fields may have been meant.
		d.fail(e.at, path, "%s", cmp.Or(mistyped(e.key), whyNoName(e.key, names)))
	case path == "" && (fold(key) == "apiversion" || fold(key) == "kind"):
		d.fail(e.at, key, "this is not a Kubernetes manifest, and has no apiVersion or kind; remove both")
	case path == "" && fold(key) == itemsField:
		d.fail(e.at, "", "items must be a list, with nothing beside it; move other fields into its documents, or remove them")
	default:
		d.suggest(e, path, names, near, homes)
	}
}

func whyNoName(key *yaml.Node, names []string) string {
	switch {
	case strings.ContainsRune(key.Value, '\u00a0'):
		return noBreakSpace
	case strings.HasPrefix(key.Value, "//"):
		return slashComment
	case strings.Contains(key.Value, ":"):
		return "this is no field's name; put a space after a key's colon"
	default:
		return "this is no field's name; " + fieldsHere(names)
	}
}

func fieldsHere(names []string) string {
	if len(names) == 0 {
		return "nothing goes here, so write {}"
	}
	return "use " + listOf(names, "or")
}

func (d *decoder) suggest(e entry, path string, names []string, near string, homes []string) {
	if near == "" && len(homes) == 0 {
		near = onlyOverlap(e.key.Value, names)
	}
	wayOut := fieldsHere(names)
	switch {
	case near != "":
		wayOut = fmt.Sprintf("did you mean %s?", near)
		d.blame(join(path, near))
	case len(homes) > 0:
		wayOut = "move it to " + listOf(homes, "or")
		for _, home := range homes {
			d.blame(home)
		}
	}
	d.fail(e.at, join(path, e.key.Value), "unknown field; %s", wayOut)
}

// homesOf returns the paths where the schema has this key, and of several those closest to where it was written.
func (d *decoder) homesOf(key, written string) (homes []string) {
	nearby, closest := lineage(written), 0
	var search func(message protoreflect.MessageDescriptor, path string, depth int)
	search = func(message protoreflect.MessageDescriptor, path string, depth int) {
		if field := findField(message, key); field != nil {
			shared := len(slices.DeleteFunc(lineage(path), func(p string) bool { return !slices.Contains(nearby, p) }))
			if shared > closest {
				homes, closest = nil, shared
			}
			if shared == closest {
				homes = append(homes, join(path, string(field.Name())))
			}
		}
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			if parserOf(field) == nil && !field.IsMap() && field.FullName() != StatusField && depth < maxSearchDepth {
				search(field.Message(), stepInto(path, field, nearby), depth+1)
			}
		}
	}
	search(d.schema, "", 0)
	// Words such as name, type and id are in many places, and seldom in the wrong one by accident.
	if len(homes) > maxHomes || len(key) <= len("name") && closest == 1 && len(nearby) > 3 {
		return nil
	}
	return homes
}

const (
	maxSearchDepth = 6
	maxHomes       = 3
)

// stepInto returns the path of a field's message. In a list, that is the item being read, or else the first.
func stepInto(path string, field protoreflect.FieldDescriptor, nearby []string) string {
	path = join(path, string(field.Name()))
	if !field.IsList() {
		return path
	}
	if i := slices.Index(nearby, path); i >= 0 && i+1 < len(nearby) {
		return nearby[i+1]
	}
	return path + "[0]"
}

// nearest returns the name that key is a slip of the hand away from, if any.
func nearest(key string, names []string) (best string) {
	key = fold(key)
	allowed := min(2, len(key)/3)
	for _, name := range names {
		if distance := editDistance(key, fold(name)); distance <= allowed {
			best, allowed = name, distance-1
		}
	}
	return best
}

// onlyOverlap returns the one name that contains key or is contained in it, such as fixed_node_count for node_count.
func onlyOverlap(key string, names []string) string {
	const shortest = 4
	key = fold(key)
	overlapping := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		name = fold(name)
		return min(len(name), len(key)) < shortest || !strings.Contains(name, key) && !strings.Contains(key, name)
	})
	if len(overlapping) != 1 {
		return ""
	}
	return overlapping[0]
}

// editDistance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			switch {
			case i == 0 || j == 0:
				rows[i][j] = i + j
			case a[i-1] == b[j-1]:
				rows[i][j] = rows[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				rows[i][j] = 1 + min(rows[i-2][j-2], rows[i-1][j], rows[i][j-1])
			default:
				rows[i][j] = 1 + min(rows[i-1][j-1], rows[i-1][j], rows[i][j-1])
			}
		}
	}
	return rows[len(a)][len(b)]
}
