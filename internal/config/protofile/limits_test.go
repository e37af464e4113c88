package protofile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/config/protofile"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// doubling returns anchors that each use the one before twice.
func doubling(first, next string, levels int) string {
	text := "x-0: &a0 " + first + "\n"
	for i := 1; i <= levels; i++ {
		text += fmt.Sprintf("x-%d: &a%[1]d "+next+"\n", i, i-1)
	}
	return text
}

func TestFilePastALimitIsRefusedWhole(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"size":            {strings.Repeat("#", protofile.MaxFileBytes+1), "larger than 4 MiB"},
		"documents":       {strings.Repeat("---\nspec: {}\n", protofile.MaxDocuments+1), "more than 1000 documents"},
		"items":           {"[" + strings.Repeat("{},", protofile.MaxDocuments) + "{}]", "more than 1000 documents"},
		"nesting":         {"status: " + strings.Repeat("[", 40) + strings.Repeat("]", 40), "deeper than 32 levels"},
		"open brackets":   {"status: " + strings.Repeat("[", 20_000), "deeper than 32 levels"},
		"JSON nesting":    {strings.Repeat(`{"a":`, 20_000), "deeper than 32 levels"},
		"alias in itself": {"spec: &a {<<: *a}", "alias inside its own anchor"},
		"alias bomb":      {doubling("a", "[*a%[2]d, *a%[2]d]", 25), "aliases expanded"},
		"merge bomb":      {doubling("{}", "{<<: [*a%[2]d, *a%[2]d, *a%[2]d, *a%[2]d]}", 14), "aliases expanded"},
		"aliased text":    {doubling(strings.Repeat("a", 1<<20), "[*a%[2]d, *a%[2]d]", 5), "aliases expanded"},
		"tiny values":     {"{" + strings.Repeat("a,", 1<<20) + "}", "more than 400000 lines, commas"},
	} {
		t.Run(name, func(t *testing.T) {
			documents, problems := problemsOf(t, c.text)
			assert.Empty(t, documents)
			require.Len(t, problems, 1)
			assert.Contains(t, problems[0].Message, c.want)
		})
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestEndlessInputIsRefused(t *testing.T) {
	_, err := protofile.Read[*v1.NodeGroup]("-", endless{})
	require.ErrorContains(t, err, "larger than 4 MiB")
}

func fullFile(t testing.TB) string {
	text := strings.Repeat(spec(t, "training-gpu.typed.yaml"), protofile.MaxDocuments)
	return text + strings.Repeat("#", protofile.MaxFileBytes-len(text))
}

func TestFileAtTheLimitsIsRead(t *testing.T) {
	assert.Len(t, groupsOf(t, fullFile(t)), protofile.MaxDocuments)
}

func TestOnlyTheFirstProblemsAreShown(t *testing.T) {
	documents, problems := problemsOf(t, "metadata:\n"+strings.Repeat("  nme: a\n", 5000)+"spec: {fixed_node_count: x}\n---\nspec: {}\n")
	lines := strings.Split(problems.Error(), "\n")
	require.Len(t, lines, protofile.MaxProblemsShown+1)
	assert.Equal(t, "and 950 more; correct these first", lines[protofile.MaxProblemsShown])
	require.Len(t, documents, 1)
	assert.True(t, documents[0].HasProblem("spec.fixed_node_count"))
}

func BenchmarkReadFullFile(b *testing.B) {
	text := fullFile(b)
	b.ReportAllocs()
	for b.Loop() {
		groupsOf(b, text)
	}
}
