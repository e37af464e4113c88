package protofile

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// takesScalar reports whether a file may write the field's value as a single word or number.
func takesScalar(field protoreflect.FieldDescriptor) bool {
	return field.Message() == nil || slices.Contains([]string{durationType, timestampType, percentOrCountType}, typeOf(field))
}

// parseScalar reads the text as it was typed, whatever type YAML would give it, and returns an argument for
// protoreflect.ValueOf. An error continues a sentence that starts with the text.
func parseScalar(text string, field protoreflect.FieldDescriptor) (any, error) {
	switch typeOf(field) {
	case "string":
		return text, nil
	case "bool":
		return parseBool(text)
	case "enum":
		return parseEnum(text, field.Enum())
	case "int32":
		return parseInteger[int32](text)
	case "int64":
		return parseInteger[int64](text)
	case "double":
		return parseNumber(text)
	case "bytes":
		if data, err := base64.StdEncoding.DecodeString(text); err == nil {
			return data, nil
		}
		return nil, errors.New("is not base64; encode it")
	case durationType:
		duration, err := parseDuration(text)
		return duration.ProtoReflect(), err
	case timestampType:
		return parseTimestamp(text)
	case percentOrCountType:
		return parsePercentOrCount(text)
	default:
		return nil, fmt.Errorf("is for a field of type %s, which files can't set; remove it", field.Kind())
	}
}

func howToWrite(field protoreflect.FieldDescriptor) string {
	switch typeOf(field) {
	case durationType:
		return "write one such as 90s or 1d12h"
	case percentOrCountType:
		return "write a number or a percent, as in 3 or 25%"
	case "enum":
		return "use " + choicesOf(field.Enum())
	case "string":
		return "put it in quotes if the punctuation is part of it"
	default:
		return "write it straight after the colon"
	}
}

var safeToQuote = regexp.MustCompile(`^[^\n@]{0,40}$`)

// quoteIfSafe returns a value for an error message, unless it may be a secret: an anchored value, or a URL with a password.
func quoteIfSafe(node *yaml.Node) string {
	if node.Anchor != "" || !safeToQuote.MatchString(node.Value) {
		return "the value"
	}
	return strconv.Quote(node.Value)
}

// NumberPattern matches what a field of type double takes.
const NumberPattern = `[+-]?([0-9][0-9_]*\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?`

var plainNumber = regexp.MustCompile("^" + NumberPattern + "$")

func parseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(text), "_", ""), 64)
	if err != nil || !plainNumber.MatchString(strings.TrimSpace(text)) {
		return 0, errors.New("is no number; write one such as 0.25, with a point and without a currency")
	}
	return number, nil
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

func parseEnum(text string, enum protoreflect.EnumDescriptor) (protoreflect.EnumNumber, error) {
	name := normalize(strings.ReplaceAll(text, " ", ""))
	for i := range enum.Values().Len() {
		if value := enum.Values().Get(i); name == normalize(string(value.Name())) || text == strconv.Itoa(int(value.Number())) {
			return value.Number(), nil
		}
	}
	return 0, fmt.Errorf("is not one of its values; use %s", choicesOf(enum))
}

func choicesOf(enum protoreflect.EnumDescriptor) string {
	var names []string
	for i := range enum.Values().Len() {
		if name := string(enum.Values().Get(i).Name()); !strings.HasSuffix(name, "UNSPECIFIED") {
			names = append(names, name)
		}
	}
	return group.List(names, "or")
}

var (
	// 3.0 is accepted because programs write it for 3. 3.000 is not, because in many countries it means 3000.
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

func parsePercentOrCount(text string) (protoreflect.Message, error) {
	digits, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	number, err := parseInteger[int64](digits)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w, as in 3 or 25%%", err)
	case isPercent:
		return (&v1.PercentOrCount{Value: &v1.PercentOrCount_Percent{Percent: number}}).ProtoReflect(), nil
	default:
		return (&v1.PercentOrCount{Value: &v1.PercentOrCount_Count{Count: number}}).ProtoReflect(), nil
	}
}

func parseTimestamp(text string) (protoreflect.Message, error) {
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	// In YAML, a time without a zone is in UTC.
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateOnly} {
		if parsed, err := time.Parse(layout, text); err == nil && timestamppb.New(parsed).IsValid() {
			return timestamppb.New(parsed).ProtoReflect(), nil
		}
	}
	return nil, errors.New("is not a time; write one such as 2026-03-02T09:15:04Z")
}
