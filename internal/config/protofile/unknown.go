package protofile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/drover-project/drover/internal/group"
)

const (
	maxSearchDepth = 6
	maxSuggestions = 3
)

// Only keys like these are quoted in a message. Any other may be a piece of a value, such as a URL with its password.
var nameLike = regexp.MustCompile(`^[\pL\pN_. -]{1,64}$`)

// unknownField reports a key that the message lacks, with the best guess at what was meant.
func (d *decoder) unknownField(e entry, message protoreflect.MessageDescriptor) {
	key, topLevel := e.key.Value, e.parent == ""
	if d.ignoresProblems() || topLevel && strings.HasPrefix(key, "x-") && e.value.Anchor != "" {
		return
	}
	names := fieldNames(message.Fields())
	isName := nameLike.MatchString(key) && e.key.Anchor == ""
	var similar string
	var elsewhere []string
	if isName {
		similar, elsewhere = closestName(key, names), d.pathsWithField(key, e.parent)
	}

	switch noGuess := similar == "" && len(elsewhere) == 0; {
	case noGuess && d.lastSecret != "":
		if !d.source.faulty[d.lastSecret] {
			d.fail(e.key, d.lastSecret, "this line follows it and is no known field; if it belongs to the text, put | after the colon and indent all of the text further")
		}
	case noGuess && e.inBraces && isBlank(e.value) && whyMisread(e.key) == "":
		// Between braces, a comma in a value makes a key of the rest.
		d.fail(e.key, e.parent, "this is no field's name; put a space after a key's colon, and quote a value that has a comma")
	case !isName:
		d.fail(e.key, e.parent, "%s", cmp.Or(whyMisread(e.key), whyNoName(key, names)))
	case topLevel && (normalize(key) == "apiversion" || normalize(key) == "kind"):
		d.fail(e.key, key, "this is not a Kubernetes manifest, and has no apiVersion or kind; remove both")
	case topLevel && normalize(key) == itemsField:
		d.fail(e.key, "", "items must be a list, with nothing beside it; move other fields into its documents, or remove them")
	case similar == "" && len(elsewhere) > 0:
		for _, path := range elsewhere {
			d.markFaulty(path)
		}
		d.fail(e.key, e.path, "unknown field; move it to %s", group.List(elsewhere, "or"))
	default:
		fix := useOneOf(names)
		if meant := cmp.Or(similar, overlappingName(key, names)); meant != "" {
			d.markFaulty(join(e.parent, meant))
			fix = "did you mean " + meant + "?"
		}
		d.fail(e.key, e.path, "unknown field; %s", fix)
	}
}

func whyNoName(key string, names []string) string {
	switch {
	case strings.ContainsRune(key, '\u00a0'):
		return noBreakSpace
	case strings.HasPrefix(key, "//"):
		return slashComment
	case strings.Contains(key, ":"):
		return "this is no field's name; put a space after a key's colon"
	default:
		return "this is no field's name; " + useOneOf(names)
	}
}

func useOneOf(names []string) string {
	if len(names) == 0 {
		return "nothing goes here, so write {}"
	}
	return "use " + group.List(names, "or")
}

// pathsWithField returns where else the schema has a field of this name. Of several such paths, it returns those that
// share the longest start with the parent under which the key was written.
func (d *decoder) pathsWithField(key, parent string) (paths []string) {
	parents, mostShared := pathsTo(parent), 0
	var search func(message protoreflect.MessageDescriptor, path string, depth int)
	search = func(message protoreflect.MessageDescriptor, path string, depth int) {
		if field := findField(message, key); field != nil {
			shared := len(slices.DeleteFunc(pathsTo(path), func(p string) bool { return !slices.Contains(parents, p) }))
			if shared > mostShared {
				paths, mostShared = nil, shared
			}
			if shared == mostShared {
				paths = append(paths, join(path, string(field.Name())))
			}
		}
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			if !takesScalar(field) && !field.IsMap() && field.FullName() != StatusField && depth < maxSearchDepth {
				search(field.Message(), pathOfMessage(path, field, parents), depth+1)
			}
		}
	}
	search(d.schema, "", 0)
	// Short words such as name, type and id are all over the schema, so a match far away is a coincidence.
	if len(paths) > maxSuggestions || len(key) <= len("name") && mostShared >= 1 && len(parents)-mostShared > 2 {
		return nil
	}
	return paths
}

// pathOfMessage returns the path of a field's message. In a list, that is the item among parents, or else the first.
func pathOfMessage(path string, field protoreflect.FieldDescriptor, parents []string) string {
	path = join(path, string(field.Name()))
	if !field.IsList() {
		return path
	}
	if i := slices.Index(parents, path); i >= 0 && i+1 < len(parents) {
		return parents[i+1]
	}
	return path + "[0]"
}

// closestName returns the name that differs least from key, if at most two typing mistakes separate them.
func closestName(key string, names []string) (best string) {
	key = normalize(key)
	allowed := min(2, len(key)/3)
	for _, name := range names {
		if distance := edlib.OSADamerauLevenshteinDistance(key, normalize(name)); distance <= allowed {
			best, allowed = name, distance-1
		}
	}
	return best
}

// overlappingName returns the one name that contains key or is contained in it, such as fixed_node_count for node_count.
func overlappingName(key string, names []string) string {
	const shortest = 4
	key = normalize(key)
	overlapping := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		name = normalize(name)
		return min(len(name), len(key)) < shortest || !strings.Contains(name, key) && !strings.Contains(key, name)
	})
	if len(overlapping) != 1 {
		return ""
	}
	return overlapping[0]
}
