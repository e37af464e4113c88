// Package kubelet knows what the kubelet accepts: the fields of its configuration, its flags and its labels.
// It does no I/O.
package kubelet

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/kubelet/config/v1beta1"
)

// ReportFunc receives a problem and its path below the checked value, such as .kubeReserved.cpu.
type ReportFunc func(path, format string, args ...any)

// OwnFields are those of KubeletConfiguration that Drover sets for each node, with what to do instead.
var OwnFields = map[string]string{
	"providerID":         "remove it",
	"registerWithTaints": "use the group's template.taints",
	"maxPods":            "use the group's template.max_pods",
}

// choices has the values of the fields that take only a few.
var choices = map[string][]string{
	"cgroupDriver": {"systemd", "cgroupfs"}, "cpuManagerPolicy": {"none", "static"}, "memoryManagerPolicy": {"None", "Static"},
	"topologyManagerPolicy": {"none", "best-effort", "restricted", "single-numa-node"}, "topologyManagerScope": {"container", "pod"},
}

// Normalize returns the fields as a kubelet reads them: in camelCase, and with values of the right types. It takes any
// case style, 1 for "1" and yes for true, as the rest of a group's file does. It returns nil if none is set.
func Normalize(written map[string]any, report ReportFunc) map[string]any {
	fields, _ := normalize("", written, reflect.TypeFor[v1beta1.KubeletConfiguration](), report).(map[string]any)
	for name, want := range map[string]string{"apiVersion": v1beta1.SchemeGroupVersion.String(), "kind": "KubeletConfiguration"} {
		if value, set := fields[name]; set && value != want {
			report("."+name, "%.40q is not %s; remove it", value, want)
		}
		delete(fields, name)
	}
	for _, name := range slices.Sorted(maps.Keys(OwnFields)) {
		if _, set := fields[name]; set {
			report("."+name, "Drover sets it for each node; %s", OwnFields[name])
		}
	}
	if fields["registerNode"] == false {
		report(".registerNode", "no node would ever join; remove it")
	}
	for _, name := range slices.Sorted(maps.Keys(choices)) {
		if value, set := fields[name].(string); set && !slices.Contains(choices[name], value) {
			report("."+name, "the kubelet does not know %.40q; use one of %s", value, strings.Join(choices[name], ", "))
		}
	}
	checkAmounts(fields, report)
	if len(fields) == 0 {
		return nil
	}
	return fields
}

// A quantity with such an exponent takes minutes to parse.
var longExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

// normalize returns nil for a value that is unset or wrong.
func normalize(path string, value any, want reflect.Type, report ReportFunc) any {
	for want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	object, isObject := value.(map[string]any)
	list, isList := value.([]any)
	_, parsesItself := reflect.New(want).Interface().(json.Unmarshaler)
	switch kind := want.Kind(); {
	case value == nil:
		return nil
	case parsesItself:
		text, _ := json.Marshal(value)
		if longExponent.Match(text) || json.Unmarshal(text, reflect.New(want).Interface()) != nil {
			report(path, "%.40s is no %s; write it as the kubelet's reference does, with its unit", text, strings.ToLower(want.Name()))
			return nil
		}
		return value
	case kind == reflect.Struct && isObject, kind == reflect.Map && isObject:
		return normalizeObject(path, object, want, report)
	case kind == reflect.Struct, kind == reflect.Map:
		report(path, "it takes fields; write each as `name: value`")
	case kind == reflect.Slice && isList:
		items := []any{}
		for i, item := range list {
			if item = normalize(fmt.Sprintf("%s[%d]", path, i), item, want.Elem(), report); item != nil {
				items = append(items, item)
			}
		}
		return items
	case kind == reflect.Slice:
		report(path, "it takes a list; put the items in [ ]")
	case isObject || isList:
		report(path, "it takes a single value; write it straight after the colon")
	default:
		return normalizeScalar(path, value, want, report)
	}
	return nil
}

func normalizeObject(path string, object map[string]any, want reflect.Type, report ReportFunc) any {
	fields := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		name, kind := findField(want, key)
		if kind == nil {
			report(path+"."+key, "KubeletConfiguration has no such field; see its reference at kubernetes.io")
			continue
		}
		if _, twice := fields[name]; twice {
			report(path+"."+key, "it is given twice; keep one")
		}
		if value := normalize(path+"."+key, object[key], kind, report); value != nil {
			fields[name] = value
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return fields
}

var separators = strings.NewReplacer("_", "", "-", "")

// findField returns the JSON name and the type of the field that a key spells, or no type.
func findField(object reflect.Type, key string) (string, reflect.Type) {
	if object.Kind() == reflect.Map {
		return key, object.Elem()
	}
	for _, field := range reflect.VisibleFields(object) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" && strings.EqualFold(name, separators.Replace(key)) {
			return name, field.Type
		}
	}
	return "", nil
}

var (
	booleans = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
	// A leading zero could mean octal.
	plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d{0,14})(\.\d+)?$`)
)

func normalizeScalar(path string, value any, want reflect.Type, report ReportFunc) any {
	text := fmt.Sprint(value)
	if number, isNumber := value.(float64); isNumber {
		text = strconv.FormatFloat(number, 'f', -1, 64)
	}
	switch want.Kind() {
	case reflect.String:
		return text
	case reflect.Bool:
		if on, known := booleans[strings.ToLower(text)]; known {
			return on
		}
		report(path, "%.40q is neither true nor false; use one of them", text)
	default:
		number, _ := strconv.ParseFloat(text, 64)
		if plainNumber.MatchString(text) && json.Unmarshal(strconv.AppendFloat(nil, number, 'f', -1, 64), reflect.New(want).Interface()) == nil {
			return number
		}
		report(path, "%.40q is no %s; write only digits, with no unit", text, want.Kind())
	}
	return nil
}
