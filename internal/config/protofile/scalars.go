package protofile

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// parser reads a scalar as it was typed, whatever YAML would make of it. An error continues a sentence that starts
// with the value. Where the value is a message, the parser may fill in empty.
type parser func(text string, empty protoreflect.Value) (protoreflect.Value, error)

func typeOf(field protoreflect.FieldDescriptor) protoreflect.FullName {
	if field.Message() == nil {
		return ""
	}
	return field.Message().FullName()
}

// parserOf returns nil for a message that has no short form.
func parserOf(field protoreflect.FieldDescriptor) parser {
	switch typeOf(field) {
	case "":
		return func(text string, _ protoreflect.Value) (protoreflect.Value, error) { return parseScalar(text, field) }
	case durationType:
		return parseDuration
	case timestampType:
		return parseTimestamp
	case percentOrCountType:
		return parsePercentOrCount
	default:
		return nil
	}
}

func exampleOf(field protoreflect.FieldDescriptor) string {
	switch {
	case typeOf(field) == durationType:
		return "write one such as 90s or 1d12h"
	case typeOf(field) == percentOrCountType:
		return "write a number or a percent, as in 3 or 25%"
	case field.Enum() != nil:
		return "use " + choicesOf(field.Enum())
	case field.Kind() == protoreflect.StringKind:
		return "put it in quotes if the punctuation is part of it"
	default:
		return "write it straight after the colon"
	}
}

var safeToQuote = regexp.MustCompile(`^[^\n@]{0,40}$`)

// quoted returns a value for a message. One that may be a secret too, through its anchor or as a URL, is left out.
func quoted(node *yaml.Node) string {
	if node.Anchor != "" || !safeToQuote.MatchString(node.Value) {
		return "the value"
	}
	return strconv.Quote(node.Value)
}

func parseScalar(text string, field protoreflect.FieldDescriptor) (protoreflect.Value, error) {
	switch field.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(text), nil
	case protoreflect.BoolKind:
		value, err := parseBool(text)
		return protoreflect.ValueOfBool(value), err
	case protoreflect.EnumKind:
		return parseEnum(text, field.Enum())
	case protoreflect.Int32Kind:
		value, err := parseInteger[int32](text)
		return protoreflect.ValueOfInt32(value), err
	case protoreflect.Int64Kind:
		value, err := parseInteger[int64](text)
		return protoreflect.ValueOfInt64(value), err
	case protoreflect.BytesKind:
		value, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			err = errors.New("is not base64; encode it")
		}
		return protoreflect.ValueOfBytes(value), err
	default:
		return protoreflect.Value{}, fmt.Errorf("is for a field of type %s, which files can't set; remove it", field.Kind())
	}
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	default:
		return false, errors.New("is neither true nor false; use one of them")
	}
}

func parseEnum(text string, enum protoreflect.EnumDescriptor) (protoreflect.Value, error) {
	name := fold(strings.ReplaceAll(text, " ", ""))
	for i := range enum.Values().Len() {
		if value := enum.Values().Get(i); name == fold(string(value.Name())) || text == strconv.Itoa(int(value.Number())) {
			return protoreflect.ValueOfEnum(value.Number()), nil
		}
	}
	return protoreflect.Value{}, fmt.Errorf("is not one of its values; use %s", choicesOf(enum))
}

func choicesOf(enum protoreflect.EnumDescriptor) string {
	var names []string
	for i := range enum.Values().Len() {
		if name := string(enum.Values().Get(i).Name()); !strings.HasSuffix(name, "UNSPECIFIED") {
			names = append(names, name)
		}
	}
	return listOf(names, "or")
}

var (
	// Programs write 3.0 for 3. With three zeros it may be three thousand.
	wholeNumber = regexp.MustCompile(`^([+-]?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:_\d{3})+))(?:\.00?)?$`)
	leadingZero = regexp.MustCompile(`^[+-]?0\d+$`)
)

func parseInteger[T int32 | int64](text string) (T, error) {
	text = strings.TrimSpace(text)
	if leadingZero.MatchString(text) {
		return 0, errors.New("could be octal or decimal; write it without the leading zero")
	}
	parts := wholeNumber.FindStringSubmatch(text)
	if parts == nil {
		return 0, errors.New("is not a plain whole number; write only digits, with no unit, fraction, exponent or separator")
	}
	value, err := strconv.ParseInt(parts[1], 0, 64)
	if err != nil || int64(T(value)) != value {
		return 0, errors.New("is out of range; use a number with fewer digits")
	}
	return T(value), nil
}

func parsePercentOrCount(text string, empty protoreflect.Value) (protoreflect.Value, error) {
	member := protoreflect.Name("count")
	digits, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	if isPercent {
		member = "percent"
	}
	number, err := parseInteger[int64](digits)
	if err != nil {
		return empty, fmt.Errorf("%w, as in 3 or 25%%", err)
	}
	message := empty.Message()
	message.Set(message.Descriptor().Fields().ByName(member), protoreflect.ValueOfInt64(number))
	return empty, nil
}

func parseTimestamp(text string, empty protoreflect.Value) (protoreflect.Value, error) {
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	// In YAML, a time without a zone is in UTC.
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateOnly} {
		if parsed, err := time.Parse(layout, text); err == nil && timestamppb.New(parsed).IsValid() {
			return protoreflect.ValueOfMessage(timestamppb.New(parsed).ProtoReflect()), nil
		}
	}
	return empty, errors.New("is not a time; write one such as 2026-03-02T09:15:04Z")
}
