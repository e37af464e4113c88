package protofile_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/drover-project/drover/internal/config/protofile"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func spec(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", "specs", name))
	require.NoError(t, err)
	return string(data)
}

// asSaved runs a test on the sample files as each kind of editor saves them.
func asSaved(t *testing.T, test func(t *testing.T, spec func(name string) string)) {
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	for name, save := range map[string]func(string) string{
		"clean":         func(text string) string { return text },
		"BOM":           func(text string) string { return "\uFEFF" + text },
		"CRLF":          crlf,
		"BOM and CRLF":  func(text string) string { return "\uFEFF" + crlf(text) },
		"no final line": strings.TrimSpace,
		"UTF-16": func(text string) string {
			saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf(text))
			require.NoError(t, err)
			return saved
		},
	} {
		t.Run(name, func(t *testing.T) { test(t, func(name string) string { return save(spec(t, name)) }) })
	}
}

func TestTypedGroupEqualsTheFormalOne(t *testing.T) {
	want := groupsOf(t, spec(t, "training-gpu.yaml"))
	require.EqualValues(t, 4, want[0].GetSpec().GetFixedNodeCount())
	asSaved(t, func(t *testing.T, spec func(string) string) {
		requireSame(t, want, groupsOf(t, spec("training-gpu.yaml")))

		typed := groupsOf(t, spec("training-gpu.typed.yaml"))
		disk := typed[0].GetSpec().GetTemplate().GetBootDisk()
		require.EqualValues(t, int64(512<<30), disk.GetSizeBytes())
		disk.Size = &v1.DiskSpec_SizeGibibytes{SizeGibibytes: 512}
		requireSame(t, want, typed)
	})
}

func TestTwoGroupsKeepTheirVersionAndZeroSize(t *testing.T) {
	asSaved(t, func(t *testing.T, spec func(string) string) {
		groups := groupsOf(t, spec("two-groups.yaml"))
		require.Len(t, groups, 2)
		assert.Equal(t, "1.30", groups[0].GetSpec().GetVersion())
		assert.Equal(t, &v1.NodeGroupSpec_FixedNodeCount{}, groups[1].GetSpec().GetSize())
		assert.NotNil(t, groups[1].GetSpec().GetTemplate().GetPreemptible())
	})
}

func TestExportIsReadWhole(t *testing.T) {
	asSaved(t, func(t *testing.T, spec func(string) string) {
		group := groupsOf(t, spec("exported.json"))[0]
		assert.EqualValues(t, 2, group.GetSpec().GetFixedNodeCount())
		assert.EqualValues(t, 7, group.GetMetadata().GetResourceVersion())
		assert.Equal(t, "2026-08-11 15:40:00 +0000 UTC", group.GetMetadata().GetUpdatedAt().AsTime().String())
		assert.Equal(t, v1.NodeGroupStatus_RUNNING, group.GetStatus().GetState())
	})
}

func TestRefusedSamplesGetTheirMessage(t *testing.T) {
	asSaved(t, func(t *testing.T, spec func(string) string) {
		for name, want := range map[string]string{
			"bare-timeout": `g.yaml:5:14 spec.strategy.drain_timeout: "30" needs a unit; add ns, us, µs, ms, s, m, h or d, as in 30s or 1d12h`,
			"both-sizes":   "g.yaml:5:3 spec.autoscaling: fixed_node_count and autoscaling are both given; keep exactly one",
			"typo":         "g.yaml:5:14 spec.strategy.max_surg: unknown field; did you mean max_surge?",
		} {
			_, err := read(spec("refused/" + name + ".yaml"))
			assert.EqualError(t, err, want)
		}
	})
}

func TestSamplesThatTheServerRefusesAreReadAndLocated(t *testing.T) {
	asSaved(t, func(t *testing.T, spec func(string) string) {
		for name, want := range map[string]string{
			"negative-timeout": "5:14 spec.strategy.drain_timeout",
			"no-room":          "5:3 spec.strategy",
			"no-size":          "3:1 spec.fixed_node_count",
			"no-ssh-key":       "7:5 spec.template.cloud_init_user_data",
			"patch-version":    "4:3 spec.version",
			"wrong-os":         "8:5 spec.template.os",
		} {
			documents, err := read(spec("refused/" + name + ".yaml"))
			require.NoError(t, err)
			assert.Equal(t, "g.yaml:"+want+": wrong", documents[0].Problem(strings.Fields(want)[1], "wrong").String())
		}
	})
}

func TestEveryFormOfListGivesTheSameDocuments(t *testing.T) {
	const a, b = `{"metadata": {"name": "a"}}`, `{"metadata": {"name": "b"}}`
	want := []*v1.NodeGroup{{Metadata: &v1.ResourceMetadata{Name: "a"}}, {Metadata: &v1.ResourceMetadata{Name: "b"}}}
	for name, text := range map[string]string{
		"documents":         "---\n# none\n---\nmetadata: {name: a}\n...\n---\nnull\n---\nmetadata: {name: b}\n---\n",
		"YAML list":         "- metadata: {name: a}\n-\n- metadata: {name: b}\n",
		"YAML items":        "items:\n- metadata: {name: a}\n- metadata: {name: b}\n",
		"JSON list":         "[" + a + "," + b + "]",
		"JSON page":         `{"items": [` + a + "," + b + `], "nextPageToken": "x"}`,
		"JSON lines":        a + "\n" + b + "\n",
		"JSON run together": a + b,
		"JSON pages":        `{"items": [` + a + `]}{"items": [` + b + `]}`,
		"JSON documents":    a + "\n---\n" + b,
		"JSON with tabs":    "[\n\t{\n\t\t\"metadata\":\t{\"name\": \"a\"}\n\t},\n\t" + b + "\n]",
		"trailing comma":    "[" + a + "," + b + ",]",
		"joined with BOMs":  "\uFEFFmetadata: {name: a}\r\n\uFEFF---\r\nmetadata: {name: b}\r\n",
	} {
		t.Run(name, func(t *testing.T) { requireSame(t, want, groupsOf(t, text)) })
	}
}

func TestEmptyFilesHaveNoDocuments(t *testing.T) {
	for _, text := range []string{"", "\uFEFF", " \n", "# nothing\n", "---\n---\n", "[]", `{"items": []}`, "items:\n"} {
		assert.Empty(t, groupsOf(t, text), text)
	}
}

func TestJSONEscapesAreRead(t *testing.T) {
	requireGroup(t, `spec {description: "a/b 😀\r\n"}`, `{"spec": {"description": "a\/b \ud83d\ude00\r\n"}}`)
}

func TestMergedFieldsYieldToOwnOnesInAnySpelling(t *testing.T) {
	requireGroup(t, `
		metadata {labels {key: "a" value: "1"} labels {key: "b" value: "3"}}
		spec {zone: "first" project: "p" autoscaling {max_node_count: 3} deletion_policy: ABANDON}`, `
x-labels: &labels {a: 1, b: 2, c: 3}
x-one: &one {zone: first, fixed_node_count: 2, deletion_policy: PREVENT}
x-two: &two {<<: {project: p}, zone: second}
metadata:
  labels: {<<: *labels, b: 3, c: null}
spec:
  deletionPolicy: abandon
  <<: [*one, *two]
  fixedNodeCount: null
  autoscaling: {max_node_count: 3}
`)
}

func TestAnchorsReachLaterDocuments(t *testing.T) {
	groups := groupsOf(t, "spec: &spec {zone: a}\n---\nspec: *spec\n")
	assert.Equal(t, "a", groups[1].GetSpec().GetZone())
}

func TestStatusIsNeverAnError(t *testing.T) {
	for _, status := range []string{"", "null", "Running", "[1]", "{}", "{state: NEW, foreign: {a: b}, node_count: x, node_count: 2, <<: 3}", "!tag x"} {
		assert.NotNil(t, groupsOf(t, "status: "+status)[0].GetStatus(), status)
	}
	assert.Nil(t, groupsOf(t, "spec: {}")[0].GetStatus())
}

func TestReadersErrorIsPassedOn(t *testing.T) {
	broken := errors.New("broken pipe")
	_, err := protofile.Read[*v1.NodeGroup]("g.yaml", iotest.ErrReader(broken))
	require.ErrorIs(t, err, broken)
}

func TestManualsExampleIsRead(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference.md")
	require.NoError(t, err)
	example := strings.TrimPrefix(strings.Split(string(page), "```")[1], "yaml\n")
	assert.Equal(t, "1.30", groupsOf(t, example)[0].GetSpec().GetVersion())

	_, problems := problemsOf(t, strings.Replace(example, "max_surge", "max_surg", 1))
	assert.Contains(t, string(page), strings.Replace(problems.Error(), "g.yaml", "workers.yaml", 1))
}
