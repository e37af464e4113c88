package protofile_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"
	"pgregory.net/rapid"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/drover-project/drover/internal/config/protofile"
	"github.com/drover-project/drover/internal/testing/seeded"
)

func TestJSONBecomesBlockStyleInTheSameOrder(t *testing.T) {
	data, err := protofile.JSONToYAML([]byte(`{"z": [1, true, null, {}], "count": "3", "y": "two words", "a": "one\ntwo\n"}`))
	require.NoError(t, err)
	assert.Equal(t, "z:\n  - 1\n  - true\n  - null\n  - {}\ncount: \"3\"\n\"y\": two words\na: |\n  one\n  two\n", string(data))

	_, err = protofile.JSONToYAML([]byte(`{"z": `))
	require.ErrorContains(t, err, "not one JSON object")
}

// kubectl reads YAML 1.1, in which on, 010 and 1:30 are not text unless they are quoted.
func TestKubectlReadsBackWhatIsWritten(t *testing.T) {
	lookalike := rapid.SampledFrom([]string{"on", "Off", "y", "NULL", "1.30", "010", "0o17", "0x1F", "1e3", "1_000", "1:30", ".inf", "2026-03-02", "=", ""})
	seeded.Check(t, 500, func(t *rapid.T) {
		text := rapid.OneOf(lookalike, awkwardText).Draw(t, "text")
		fields := map[string]any{"text": text, "list": []any{text, nil, 1e6, false, []any{}}, "key " + text: map[string]any{}}
		want, err := json.Marshal(fields)
		require.NoError(t, err)
		fromJSON, err := protofile.JSONToYAML(want)
		require.NoError(t, err)
		message, err := structpb.NewStruct(fields)
		require.NoError(t, err)

		for _, written := range []string{string(fromJSON), marshal(t, message)} {
			got, err := kubeyaml.YAMLToJSON([]byte(written))
			require.NoError(t, err, written)
			require.JSONEq(t, string(want), string(got), written)
		}
	})
}
