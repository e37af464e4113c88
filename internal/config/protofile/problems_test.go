package protofile_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/config/protofile"
)

func requireOneProblem(t *testing.T, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		t.Run(want, func(t *testing.T) {
			_, problems := problemsOf(t, text)
			require.Len(t, problems, 1)
			assert.Contains(t, problems.Error(), "g.yaml:"+want)
		})
	}
}

func TestUnknownFieldGetsTheWayOut(t *testing.T) {
	requireOneProblem(t, map[string]string{
		"sepc: {}":                                    "1:1 sepc: unknown field; did you mean spec?",
		"spec: {fixedNodeCont: 1}":                    "1:8 spec.fixedNodeCont: unknown field; did you mean fixed_node_count?",
		"spec: {node_count: 1}":                       "1:8 spec.node_count: unknown field; did you mean fixed_node_count?",
		"spec: {maxSurge: 1}":                         "1:8 spec.maxSurge: unknown field; move it to spec.strategy.max_surge",
		"name: a":                                     "1:1 name: unknown field; move it to metadata.name",
		"spec: {os: a}":                               "1:8 spec.os: unknown field; move it to spec.template.os",
		"spec: {template: {labels: {}}}":              "1:19 spec.template.labels: unknown field; move it to spec.template.metadata.labels",
		"spec: {template: {strategy: {}}}":            "1:19 spec.template.strategy: unknown field; move it to spec.strategy",
		"spec: {template: {taints: [{name: a}]}}":     "1:29 spec.template.taints[0].name: unknown field; use key, value or effect",
		"spec: {template: {preemptible: {on: true}}}": "1:33 spec.template.preemptible.on: unknown field; nothing goes here, so write {}",
		"x-unused: 1":                                 "1:1 x-unused: unknown field; use metadata, spec or status",
		"apiVersion: v1":                              "1:1 apiVersion: this is not a Kubernetes manifest",
		"kind: NodeGroup":                             "1:1 kind: this is not a Kubernetes manifest",
		"items: []\nspec: {}":                         "1:1: items must be a list, with nothing beside it",
		"spec: {zone:a}":                              "1:8 spec: this is no field's name; put a space after a key's colon",
		"spec: {description: this, that}":             "1:27 spec: this is no field's name; put a space after a key's colon, and quote a value that has a comma",
		"“spec”: {}":                                  "1:1: typographic quotes",
		"spec:\n\u00a0\u00a0zone: a":                  "2:1: there is a no-break space",
		"some words":                                  "1:1: it takes fields, not a single value",
	})
}

func TestContradictionsAreRefused(t *testing.T) {
	requireOneProblem(t, map[string]string{
		"spec:\n  fixedNodeCount: 1\n  fixed_node_count: 1": "3:3 spec.fixed_node_count: it is given twice, first as fixedNodeCount on line 2",
		"spec: {}\nspec: {}":                                                    "2:1 spec: it is given twice, first on line 1; keep one, or put a line with ---",
		`{"spec": {"zone": "a", "zone": "b"}}`:                                  "1:24 spec.zone: it is given twice",
		"metadata: {labels: {1: a, '1': b}}":                                    `1:27 metadata.labels["1"]: it is given twice`,
		"metadata: {labels: {a: }}":                                             `1:21 metadata.labels["a"]: with nothing after it, it could be empty or absent`,
		under("spec.template", "filesystems: [{device_name: a, mount_tag: a}]"): "3:36 spec.template.filesystems[0].mount_tag: it is given twice, first as device_name",
		"spec: {strategy: {max_surge: {count: 1, percent: 1}}}":                 "1:41 spec.strategy.max_surge.percent: count and percent are both given; keep exactly one",
		"spec: {<<: {fixed_node_count: 1}, autoscaling: {}}":                    "1:13 spec.fixed_node_count: autoscaling and fixed_node_count are both given; keep exactly one, and override",
		"spec: {<<: base}":                                                      "1:8 spec: << merges only mappings",
	})
}

func TestSyntaxErrorNamesItsLineAndCause(t *testing.T) {
	const head = "metadata:\n  name: a\nspec:\n  zone: a\n"
	requireOneProblem(t, map[string]string{
		head + "\tversion: 1\n  project: a\n":              "5:1: a line is indented with a tab",
		head + "  template:\n  \tos: a\n":                  "6:3: a line is indented with a tab",
		head + "  template:\n    os: a\n   taints: []":     "7:4: this is not valid YAML: did not find expected key; check the indentation",
		head + "  description: a: b\n  project: a\n":       "5:3: this is not valid YAML: mapping values are not allowed",
		head + "  description: “a: b”\n":                   "5:3: typographic quotes",
		head + "  description: \"a\n  project: a\n":        "5:3: this is not valid YAML: found unexpected end of stream; close the quote",
		head + "  strategy: {max_surge: 1\n  project: a\n": "5:3: this is not valid YAML: did not find expected ',' or '}'",
		head + "  template: *base\n":                       "5:3: an alias has no anchor above it",
		head + "  description: \x1b[0m\n":                  "5:3: this is not valid YAML: control characters are not allowed",
		head + "  description: caf\xe9\n":                  "5:19: this is not UTF-8 text",
		head + "  project:\u00a0a\n  version: 1\n":         "5:1: there is a no-break space",
		"metadata:\n  name:\u00a0a\n":                      "1:1 metadata: there is a no-break space",
		"```yaml\n" + head + "```\n":                       "1:1: this is a code fence",
		"// note\n{\n  \"spec\": {}\n}":                    "1:1: JSON has no comments",
		`{"spec": {}} "metadata": {}}`:                     "1:14: this value is outside any object",
		"s\x00p\x00":                                       "1:2: this is not UTF-8 text",
		"{}\n\n{\n \"spec\": {}\n \"metadata\": {}\n}":     "5:2: this is not valid JSON: an unexpected character after object key:value pair",
		"{\"spec\": {\n":                                   "1:11: the JSON ends too early",
		"{\"spec\": {}\n// note\n}":                        "2:1: JSON has no comments",
		"{\n// note\n\"spec\": {}\n}":                      "2:1: JSON has no comments",
	})
}

func TestDocumentsBeforeASyntaxErrorAreRead(t *testing.T) {
	documents, problems := problemsOf(t, "metadata: {name: a, nme: b}\n---\nspec: {zone: a}\n---\nspec:\n  zone: a: b\n")
	require.Len(t, documents, 2)
	require.Len(t, problems, 2)
	assert.Equal(t, []int{1, 6}, []int{problems[0].Line, problems[1].Line})
}

func TestAllProblemsComeAtOnceWithWhatCouldBeRead(t *testing.T) {
	documents, problems := problemsOf(t, `spec:
  zone: a
  autoscaling: many
  strategy: {max_surg: 2}
  os: b
  template:
    taints: [a, {key: k, effect: never}]
    metadata: {labels: {a.b/c: [], a: b}}
---
spec: {zone: b}
`)
	assert.Len(t, strings.Split(problems.Error(), "\n"), 6)
	first := documents[0]
	assert.Equal(t, "a", first.Message.GetSpec().GetZone())
	assert.Equal(t, "k", first.Message.GetSpec().GetTemplate().GetTaints()[1].GetKey())

	for _, echo := range []string{
		"", "spec", "spec.autoscaling.min_node_count", "spec.fixed_node_count", "spec.strategy", "spec.strategy.max_surge", "spec.template.os",
		"spec.template.taints[0].key", "spec.template.taints[1].effect", `spec.template.metadata.labels["a.b/c"]`,
	} {
		assert.True(t, first.HasProblem(echo), echo)
		assert.False(t, documents[1].HasProblem(echo), echo)
	}
	for _, sound := range []string{"metadata.name", "spec.zone", "spec.strategy.max_unavailable", "spec.template.taints[1].key", `spec.template.metadata.labels["a"]`} {
		assert.False(t, first.HasProblem(sound), sound)
	}
}

func TestFieldIsLocatedWhateverItsSpelling(t *testing.T) {
	documents, err := read(`spec: {}
---
spec:
  strategy: {maxSurge: 0, minReady: null}
  template:
    metadata:
      labels: {a: b, 'a.b/"c[': d}
    filesystems:
    - attachMode: ReadOnly
    - {attachMode: ReadOnly, deviceName: d}
`)
	require.NoError(t, err)
	for field, want := range map[string][2]int{
		"metadata.name":                              {3, 1},
		"spec.strategy.max_surge.count":              {4, 14},
		`spec.template.metadata.labels["a.b/\"c["]`:  {7, 22},
		`spec.template.metadata.labels["a.missing"]`: {7, 7},
		"spec.template.filesystems[0].mount_tag":     {9, 7},
		"spec.template.filesystems[1].mount_tag":     {10, 30},
		"spec.template.taints[0].key":                {5, 3},
	} {
		problem := documents[1].Problem(field, "wrong")
		assert.Equal(t, want, [2]int{problem.Line, problem.Column}, field)
	}
	assert.True(t, documents[1].Written("spec.strategy.max_surge"))
	assert.False(t, documents[1].Written("spec.strategy.min_ready"))
	assert.False(t, documents[1].Written("spec.zone"))
}

func TestNoMessageQuotesUserData(t *testing.T) {
	const key = "spec:\n  template:\n    cloud_init_user_data:"
	for name, text := range map[string]string{
		"a mapping":           key + "\n      hunter2: hunter2\n",
		"a list":              key + " [hunter2]\n",
		"not indented":        key + " |\n    #cloud-config\n    hunter2: a\n    hunter2b: [a]\n",
		"partly indented":     key + " |\n      a: b\n  hunter2: a\nhunter2: a\n---\nhunter2: a\n",
		"a stray line":        key + " |\n      a: b\n    hunter2\n    os: a\n",
		"cut at a comma":      "spec: {template: {cloud_init_user_data: a, hunter2}}",
		"taken for an alias":  key + " *hunter2\n",
		"taken for a tag":     key + " !hunter2 a\n",
		"used elsewhere":      key + " &a hunter2\n    max_pods: *a\n    *a : b\n",
		"used as a label key": key + " &a hunter2\n    metadata: {labels: {*a : []}}\n",
		"given twice":         key + " hunter2\n    cloudInitUserData: hunter2\n",
		"misspelled":          "spec: {template: {user_data: hunter2}}",
		"an open quote":       key + " \"hunter2\n",
		"a bad escape":        key + " \"\\hunter2\"\n",
		"typographic quotes":  key + " “hunter2”\n",
		"a tab":               key + " |\n\thunter2\n",
		"broken JSON":         `{"spec": {"template": {"cloud_init_user_data": "a"hunter2"}}}`,
	} {
		t.Run(name, func(t *testing.T) {
			_, problems := problemsOf(t, text)
			assert.NotContains(t, problems.Error(), "hunter")
			assert.NotContains(t, problems.Error(), "'h'")
		})
	}
}

func TestTypoAfterUserDataIsStillNamed(t *testing.T) {
	requireOneProblem(t, map[string]string{
		"spec: {template: {cloud_init_user_data: a, max_pod: 8}}": "1:44 spec.template.max_pod: unknown field; did you mean max_pods?",
	})
}

func TestProblemIsOnePrintableLine(t *testing.T) {
	problem := protofile.Problem{File: "a\nb", Line: 1, Column: 2, Field: strings.Repeat("é", 1000), Message: "\x1b[2J\u202e"}
	assert.Equal(t, `a\nb:1:2 `+strings.Repeat("é", 300)+`...: \x1b[2J\u202e`, problem.String())
}
