package protofile

import (
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/structpb"
)

// decoder walks the nodes of one file along the schema.
type decoder struct {
	file     string
	schema   protoreflect.MessageDescriptor
	problems Problems

	// source is that of the document being read.
	source *source
	// lenient is set inside status, where nothing is a problem.
	lenient bool
	// lastSecret is the path of the last field read, if that is a secret. Unknown keys after it may be its text.
	lastSecret string
	// secrets must not become keys of a map through an alias, because paths hold those.
	secrets map[*yaml.Node]bool
}

func (d *decoder) gaveUp() bool { return len(d.problems) >= maxProblems }

func (d *decoder) refuse(r *refusal) {
	if r != nil {
		d.report(r.at, "", r.message)
	}
}

func (d *decoder) report(at place, field, message string) {
	if !d.lenient && !d.gaveUp() {
		d.problems = append(d.problems, Problem{File: d.file, Line: at.line, Column: at.column, Field: field, Message: message})
	}
}

// blame marks a field as not read the way that the user meant it.
func (d *decoder) blame(field string) {
	if !d.lenient && !d.gaveUp() {
		d.source.blame(field)
	}
}

func (d *decoder) fail(at place, field, format string, args ...any) {
	d.blame(field)
	d.report(at, field, fmt.Sprintf(format, args...))
}

func (d *decoder) mention(path string, at place, value *yaml.Node) {
	d.source.written[path] = mention{at: at, hasValue: !isNull(value)}
}

func (d *decoder) document(root *yaml.Node, message protoreflect.Message) *source {
	d.source = newSource(d.file)
	d.mention("", placeOf(root), root)
	d.message(resolve(root), placeOf(root), "", message)
	if d.gaveUp() {
		d.source.blame("")
	}
	return d.source
}

// message fills in a message from a mapping, and reports whether the node was one.
func (d *decoder) message(node *yaml.Node, at place, path string, message protoreflect.Message) bool {
	descriptor := message.Descriptor()
	if node.Kind != yaml.MappingNode {
		d.fail(at, path, "%s", notMapping(node, "fields", "write each as `name: value`, from among "+listOf(fieldNames(descriptor.Fields()), "and")))
		return false
	}
	identity := func(key string) string {
		if field := findField(descriptor, key); field != nil {
			return string(field.Name())
		}
		return key
	}
	given := map[protoreflect.FieldDescriptor]entry{}
	chosen := map[protoreflect.OneofDescriptor]protoreflect.FieldDescriptor{}
	for _, e := range d.entries(node, path, identity) {
		field := findField(descriptor, e.key.Value)
		if field == nil {
			d.unknown(e, path, descriptor)
			continue
		}
		fieldPath := join(path, string(field.Name()))
		if d.lastSecret = ""; isSecret(field) {
			d.lastSecret = fieldPath
			d.secrets[e.value] = true
		}
		if first, twice := given[field]; twice {
			d.givenTwice(first, e, fieldPath, path == "")
			continue
		}
		given[field] = e
		d.mention(fieldPath, e.at, e.value)

		oneof := field.ContainingOneof()
		if oneof != nil && !isNull(e.value) {
			if rival := chosen[oneof]; rival != nil {
				d.bothGiven(e, path, rival, field)
				continue
			}
			chosen[oneof] = field
		}
		d.field(e, fieldPath, message, field)
		if oneof != nil && d.source.faulty[fieldPath] {
			// The choice now looks as if it had not been made.
			for _, name := range fieldNames(oneof.Fields()) {
				d.blame(join(path, name))
			}
		}
	}
	return true
}

func (d *decoder) givenTwice(first, second entry, path string, topLevel bool) {
	spelling, wayOut := "", "keep one"
	if first.key.Value != second.key.Value {
		spelling = " as " + first.key.Value
	}
	if topLevel {
		wayOut += ", or put a line with --- between documents"
	}
	d.fail(second.at, path, "it is given twice, first%s on line %d; %s", spelling, first.at.line, wayOut)
}

func (d *decoder) bothGiven(second entry, path string, rival, field protoreflect.FieldDescriptor) {
	wayOut := ""
	if second.merged {
		wayOut = ", and override a merged one with null"
	}
	d.blame(join(path, string(rival.Name())))
	d.fail(second.at, join(path, string(field.Name())), "%s and %s are both given; keep exactly one%s", rival.Name(), field.Name(), wayOut)
}

func (d *decoder) field(e entry, path string, message protoreflect.Message, field protoreflect.FieldDescriptor) {
	switch {
	case field.FullName() == StatusField:
		d.lenient = true
		d.message(e.value, e.at, path, message.Mutable(field).Message())
		d.lenient = false
	case isSwitch(field) && isBlank(e.value):
		d.fail(e.at, path, "with nothing after it, it could mean on or off; write {} to turn it on, or remove it")
	case isNull(e.value):
	case isSwitch(field) && e.value.Kind != yaml.MappingNode:
		if on, err := parseBool(e.value.Value); err != nil {
			d.fail(e.at, path, "it is only on or off; write {} to turn it on, or remove it")
		} else if on {
			message.Mutable(field)
		}
	case field.IsMap():
		d.mapping(e, path, field, message.Mutable(field).Map())
	case field.IsList():
		d.list(e, path, field, message.Mutable(field).List())
	default:
		if value, ok := d.value(e.value, e.at, path, field, message.NewField(field)); ok {
			message.Set(field, value)
		}
	}
}

func (d *decoder) list(e entry, path string, field protoreflect.FieldDescriptor, list protoreflect.List) {
	if e.value.Kind != yaml.SequenceNode {
		d.fail(e.at, path, "it takes a list, not %s; start each item with `- `, or put them in [ ]", kindOf(e.value))
		return
	}
	for _, written := range e.value.Content {
		item := resolve(written)
		if isNull(item) {
			continue
		}
		itemPath := fmt.Sprintf("%s[%d]", path, list.Len())
		d.mention(itemPath, placeOf(written), item)
		value, ok := d.value(item, placeOf(written), itemPath, field, list.NewElement())
		if !ok {
			// The items after it keep their numbers.
			value = list.NewElement()
		}
		list.Append(value)
	}
}

// mapping reads a map. All maps of the schema have strings for keys.
func (d *decoder) mapping(e entry, path string, field protoreflect.FieldDescriptor, target protoreflect.Map) {
	if e.value.Kind != yaml.MappingNode {
		d.fail(e.at, path, "%s", notMapping(e.value, "keys with values", "write each as `key: value`"))
		return
	}
	given := map[string]entry{}
	for _, pair := range d.entries(e.value, path, func(key string) string { return key }) {
		key := pair.key.Value
		if pair.key.Kind != yaml.ScalarNode {
			d.fail(pair.at, path, "a key is %s; write each as `key: value`", kindOf(pair.key))
			continue
		}
		keyPath := path + "[" + strconv.Quote(key) + "]"
		if d.secrets[pair.key] {
			d.fail(pair.at, path, "a key is an alias of a secret; write the key itself")
			continue
		}
		if first, twice := given[key]; twice {
			d.givenTwice(first, pair, keyPath, false)
			continue
		}
		given[key] = pair
		d.mention(keyPath, pair.at, pair.value)
		switch {
		case mistyped(pair.key) != "":
			d.fail(pair.at, keyPath, "%s", mistyped(pair.key))
		case isBlank(pair.value):
			d.fail(pair.at, keyPath, `with nothing after it, it could be empty or absent; write "" for an empty value, or remove it`)
		case !isNull(pair.value):
			if value, ok := d.value(pair.value, pair.at, keyPath, field.MapValue(), target.NewValue()); ok {
				target.Set(protoreflect.ValueOfString(key).MapKey(), value)
			}
		}
	}
}

// value reads one value of a field. If that is a message, it fills in empty.
func (d *decoder) value(node *yaml.Node, at place, path string, field protoreflect.FieldDescriptor, empty protoreflect.Value) (protoreflect.Value, bool) {
	parse := parserOf(field)
	switch {
	case mistyped(node) != "":
		d.fail(at, path, "%s", mistyped(node))
	case typeOf(field) == freeFormType:
		return empty, d.freeFormFields(node, at, path, empty.Message().Interface().(*structpb.Struct))
	case parse == nil, node.Kind == yaml.MappingNode && typeOf(field) == percentOrCountType:
		return empty, d.message(node, at, path, empty.Message())
	case node.Kind != yaml.ScalarNode && isSecret(field):
		d.fail(at, path, "it takes text, not %s; put | after the colon, and indent the text below it", kindOf(node))
	case node.Kind != yaml.ScalarNode:
		d.fail(at, path, "it takes a single value, not %s; %s", kindOf(node), exampleOf(field))
	default:
		value, err := parse(node.Value, empty)
		if err == nil {
			return value, true
		}
		d.fail(at, path, "%s %v", quoted(node), err)
	}
	return empty, false
}
