package api

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// maxValues bounds a request's memory. Its size doesn't, because two bytes can decode to a hundred.
	maxValues = 250_000
	// maxDepth bounds the time to decode JSON, in which a nested Any is parsed again at each level.
	maxDepth = 32
)

var (
	errTooManyValues = fmt.Errorf("the request has more than %d fields and list items, which is the limit; send it in parts", maxValues)
	errTooDeep       = fmt.Errorf("the request's nesting is deeper than %d levels, which is the limit", maxDepth)
)

// jsonCodec writes the schema's snake_case names and zero counts, and refuses a field that it would otherwise ignore.
type jsonCodec string

func (c jsonCodec) Name() string { return string(c) }

func (jsonCodec) Marshal(message any) ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(message.(proto.Message))
}

func (jsonCodec) Unmarshal(data []byte, message any) error {
	if err := checkJSONLimits(data); err != nil {
		return err
	}
	if err := protojson.Unmarshal(data, message.(proto.Message)); err != nil {
		return fmt.Errorf("%.300s", err.Error())
	}
	return nil
}

// checkJSONLimits checks maxValues and maxDepth without decoding. The decoder reports malformed JSON later.
func checkJSONLimits(data []byte) error {
	values, depth, inString := 0, 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			inString = !inString
		case c == '\\':
			i++
		case inString:
		case c == ',':
			values++
		case c == '{' || c == '[':
			values++
			if depth++; depth > maxDepth {
				return errTooDeep
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	if values > maxValues {
		return errTooManyValues
	}
	return nil
}

// wireCodec is binary protobuf with the limit on values.
type wireCodec struct{}

func (wireCodec) Name() string { return "proto" }

func (wireCodec) Marshal(message any) ([]byte, error) { return proto.Marshal(message.(proto.Message)) }

func (wireCodec) Unmarshal(data []byte, message any) error {
	target := message.(proto.Message)
	if countValues(data, target.ProtoReflect().Descriptor()) > maxValues {
		return errTooManyValues
	}
	return proto.Unmarshal(data, target)
}

// countValues counts fields and list items up to the first malformed one, where the decoder stops too. The recursion is
// bounded because no request's schema contains itself.
func countValues(data []byte, schema protoreflect.MessageDescriptor) (count int) {
	for count <= maxValues {
		number, kind, length := protowire.ConsumeField(data)
		if length < 0 {
			break
		}
		count++
		if field := schema.Fields().ByNumber(number); field != nil && kind == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(data)
			content, _ := protowire.ConsumeBytes(data[tagLength:])
			if field.IsPacked() {
				count += len(content)
			} else if field.Message() != nil && !field.IsMap() {
				count += countValues(content, field.Message())
			}
		}
		data = data[length:]
	}
	return count
}
