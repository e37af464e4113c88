package nebius_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// The tables' source is in testdata/README.md. The API's tests hold the messages that come from drover.v1 to theirs.
func TestEachFieldOfOurProtobufIsARowOfTheNebiusTables(t *testing.T) {
	rows, messages := map[string]bool{}, map[string]bool{}
	for _, file := range []string{"compute-fields.tsv", "more-fields.tsv"} {
		data, err := os.ReadFile("testdata/" + file)
		require.NoError(t, err)
		for row := range strings.SplitSeq(string(data), "\n") {
			message, _, _ := strings.Cut(row, "\t")
			rows[row], messages[message] = true, true
		}
	}

	checked := 0
	var check func(protoreflect.MessageDescriptors)
	check = func(ours protoreflect.MessageDescriptors) {
		for i := range ours.Len() {
			message := ours.Get(i)
			assert.True(t, messages[string(message.FullName())], message.FullName())
			for j := range message.Fields().Len() {
				row := rowOf(message.Fields().Get(j))
				assert.True(t, rows[row], row)
				checked++
			}
			check(message.Messages())
		}
	}
	for _, name := range []protoreflect.FullName{"nebius.compute.v1", "nebius.common.v1"} {
		before := checked
		protoregistry.GlobalFiles.RangeFilesByPackage(name, func(file protoreflect.FileDescriptor) bool {
			check(file.Messages())
			return true
		})
		assert.Greater(t, checked, before, name)
	}
}

func rowOf(field protoreflect.FieldDescriptor) string {
	kind, oneof := field.Kind().String(), ""
	if message := field.Message(); message != nil {
		kind = strings.Replace(string(message.FullName()), "drover.v1.", "nebius.common.v1.", 1)
	} else if enum := field.Enum(); enum != nil {
		var values []string
		for i := range enum.Values().Len() {
			values = append(values, fmt.Sprintf("%s=%d", enum.Values().Get(i).Name(), enum.Values().Get(i).Number()))
		}
		kind = "enum(" + strings.Join(values, " ") + ")"
	}
	if field.IsList() {
		kind = "repeated " + kind
	}
	if field.ContainingOneof() != nil {
		oneof = string(field.ContainingOneof().Name())
	}
	return fmt.Sprintf("%s\t%d\t%s\t%s\t%s", field.Parent().FullName(), field.Number(), field.Name(), kind, oneof)
}
