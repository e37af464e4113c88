package protofile_test

import (
	"io/fs"
	"os"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/config/protofile"
)

func FuzzRead(f *testing.F) {
	require.NoError(f, fs.WalkDir(os.DirFS("testdata/specs"), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			f.Add(spec(f, path))
		}
		return err
	}))
	for _, seed := range []string{
		"spec: &a {<<: *a}", "x-a: &a {zone: b}\nspec: {<<: [*a], zone: ~}", `{"items": [{}]}[{"spec": null}] 1`, "\xff\xfes\x00:\x00",
		"? [a]\n: !!set {b}", "status: {events: [{last_occurrence: {error: {details: [{value: YQ==}]}}}]}", "spec:\n\tzone: “a”", `{"a": "\`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		documents, err := read(text)
		if err != nil {
			var problems protofile.Problems
			require.ErrorAs(t, err, &problems)
			for _, problem := range problems {
				require.Positive(t, problem.Line)
				require.Positive(t, problem.Column)
				require.False(t, strings.ContainsFunc(problem.String(), unicode.IsControl))
			}
		}
		for _, d := range documents {
			requireReadBack(t, d.Message, []byte(marshal(t, d.Message)))
		}
	})
}
