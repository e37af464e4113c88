package admission

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const shownValueLength = 80

// diff lists the fields that differ, by path.
func diff(before, after *v1.NodeGroup) []*v1.FieldChange {
	old, next := leaves{}, leaves{}
	old.addMessage("", before.ProtoReflect())
	next.addMessage("", after.ProtoReflect())
	all := maps.Clone(old)
	maps.Copy(all, next)

	var changes []*v1.FieldChange
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if old[path] != next[path] {
			changes = append(changes, &v1.FieldChange{Field: strings.TrimPrefix(path, "."), Before: shorten(old[path]), After: shorten(next[path])})
		}
	}
	return changes
}

func shorten(value string) string {
	if runes := []rune(value); len(runes) > shownValueLength {
		return string(runes[:shownValueLength]) + "…"
	}
	return value
}

// leaves maps the path of each field that is set to its value, as a file would have it.
type leaves map[string]string

func (l leaves) addMessage(path string, message protoreflect.Message) {
	if slices.Contains(presenceMatters, message.Descriptor().FullName()) && proto.Size(message.Interface()) == 0 {
		l[path] = "{}"
	}
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		fieldPath := path + "." + string(field.Name())
		switch {
		case field.IsMap():
			value.Map().Range(func(key protoreflect.MapKey, value protoreflect.Value) bool {
				l.addValue(fieldPath+"["+strconv.Quote(key.String())+"]", field.MapValue(), value)
				return true
			})
		case field.IsList():
			for i := range value.List().Len() {
				l.addValue(fmt.Sprintf("%s[%d]", fieldPath, i), field, value.List().Get(i))
			}
		default:
			l.addValue(fieldPath, field, value)
		}
		return true
	})
}

func (l leaves) addValue(path string, field protoreflect.FieldDescriptor, value protoreflect.Value) {
	switch {
	case field.Enum() != nil:
		// A newer release may have stored a value that has no name here.
		l[path] = value.String()
		if named := field.Enum().Values().ByNumber(value.Enum()); named != nil {
			l[path] = string(named.Name())
		}
	case field.Kind() == protoreflect.StringKind:
		l[path] = strconv.Quote(value.String())
	case field.Message() == nil:
		l[path] = value.String()
	default:
		switch message := value.Message().Interface().(type) {
		case *durationpb.Duration:
			l[path] = message.AsDuration().String()
		case *structpb.Struct:
			l.addFreeForm(path, message.AsMap())
		case *v1.PercentOrCount:
			l[path] = strconv.FormatInt(message.GetCount(), 10)
			if _, ok := message.GetValue().(*v1.PercentOrCount_Percent); ok {
				l[path] = fmt.Sprintf("%d%%", message.GetPercent())
			}
		default:
			l.addMessage(path, value.Message())
		}
	}
}

func (l leaves) addFreeForm(path string, value any) {
	fields, hasFields := value.(map[string]any)
	for name, inner := range fields {
		l.addFreeForm(path+"."+name, inner)
	}
	if !hasFields {
		text, _ := json.Marshal(value)
		l[path] = string(text)
	}
}
