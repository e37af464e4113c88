package export_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/store/export"
	"github.com/drover-project/drover/internal/store/secrets"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// sample has four commits, so its file has six lines.
func sample(t *testing.T) *grouptest.History {
	spec := grouptest.Spec(1, nil)
	spec.Description = "größer 🐑 \x1b[2J\x7f\u009b\u202e\n<b>"
	h := grouptest.New(t, spec)
	h.Record("a", &v1.NodeRequested{Revision: 1})
	h.Boot(h.Requested()...)
	h.Record("", &v1.NodeGroupConverged{})
	return h
}

func fileOf(t *testing.T, h *grouptest.History) string {
	var file strings.Builder
	_, err := export.Write(&file, export.Header{Release: "v1.2.3"}, historyOf(h.Commits))
	require.NoError(t, err)
	return file.String()
}

func read(in io.Reader) (records []replay.Record, err error) {
	reader, err := export.NewReader(in)
	if err != nil {
		return nil, err
	}
	for record, err := range reader.Records() {
		if err != nil {
			return records, err
		}
		records = append(records, record)
	}
	return records, nil
}

func intact(h *grouptest.History, records []replay.Record) bool {
	return slices.EqualFunc(h.Commits, records, func(c *v1.Commit, r replay.Record) bool { return proto.Equal(c, r.Commit) && !r.Altered })
}

func TestAFileGivesItsCommitsHoweverItIsSaved(t *testing.T) {
	h := sample(t)
	file := fileOf(t, h)
	assert.Regexp(t, `^[ -~\n]+$`, file)
	crlf := strings.ReplaceAll(file, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for name, saved := range map[string]string{
		"plain": file, "byte order mark": "\ufeff" + file, "CRLF": crlf, "UTF-16": utf16, "no last newline": strings.TrimSpace(file),
		"blank lines":  strings.ReplaceAll(file, "\n", "\n \n"),
		"other layout": strings.NewReplacer(`\u00f6`, "ö", `":`, `": `, `"format":1,`, "", `,"events"`, `,"format":1,"events"`).Replace(file),
	} {
		records, err := read(strings.NewReader(saved))
		require.NoError(t, err, name)
		assert.True(t, intact(h, records), name)
	}
}

func TestAFileThatIsCutAnywhereIsRefusedAtThatLine(t *testing.T) {
	file := strings.TrimSpace(fileOf(t, sample(t)))
	for length := range len(file) {
		_, err := read(strings.NewReader(file[:length]))
		failure, ok := errors.AsType[*replay.LineError](err)
		require.True(t, ok, "cut at %d", length)
		require.Equal(t, 1+strings.Count(strings.TrimSpace(file[:length]), "\n"), failure.Line)
		if failure.Line > 1 {
			require.ErrorContains(t, err, "cut short")
		}
	}
}

func TestNoChangedByteChangesTheHistoryUnnoticed(t *testing.T) {
	h, dice := sample(t), rand.New(rand.NewPCG(1, 0))
	file := []byte(fileOf(t, h))
	for i := range file {
		damaged := slices.Clone(file)
		damaged[i] ^= 1 << dice.IntN(8)
		records, err := read(bytes.NewReader(damaged))
		noticed := err != nil || slices.ContainsFunc(records, func(r replay.Record) bool { return r.Altered })
		require.True(t, noticed || intact(h, records), "%s", damaged)
	}
}

func TestWhatIsWrongWithAFileIsNamedByItsLine(t *testing.T) {
	file := fileOf(t, sample(t))
	lines := func(order ...int) (text string) {
		for _, number := range order {
			text += strings.SplitAfter(file, "\n")[number-1]
		}
		return text
	}
	unchecked := func(commit string) string { return lines(1) + `{"commit":` + commit + "}\n" }
	for want, text := range map[string]string{
		"line 1: the file is empty":                                 "",
		"line 1: this is not the header":                            lines(2, 3, 4, 5, 6),
		"line 1: the file is compressed":                            "\x1f\x8b\x08",
		"line 1: the file is in UTF-16":                             "{\x00\"\x00",
		"line 1: the export is in format 3":                         `{"drover_export":3,"release":{}}`,
		"line 2: the commit is in format 2":                         unchecked(`{"format":2,"version":1}`),
		`line 2: this release can't read the commit ("unknown fiel`: unchecked(`{"events":[{"node_teleported":{}}]}`),
		"line 2: the closing line counts 0":                         lines(1) + `{"end":{}}`,
		"line 3: version 3 stands where version 2 belongs":          lines(1, 2, 4, 3, 5, 6),
		"line 3: the line is damaged":                               lines(1, 2) + "exported 4 commits\n",
		"line 4: version 2 stands where version 3 belongs":          lines(1, 2, 3, 3, 4, 5, 6),
		"line 4: the commit is damaged":                             strings.Replace(file, "node_ready", "node_reedy", 1),
		"line 5: the closing line counts 4 commits, and 3":          lines(1, 2, 3, 4, 6),
		"line 7: the file goes on after its closing line":           file + file,
	} {
		_, err := read(strings.NewReader(text))
		assert.ErrorContains(t, err, want)
	}
}

func TestAnOverlongLineIsRefusedBeforeItsEnd(t *testing.T) {
	header, _, _ := strings.Cut(fileOf(t, sample(t)), "\n")
	_, err := read(io.MultiReader(strings.NewReader(header+"\n"+strings.Repeat("[", export.MaxLineBytes+64<<10)), iotest.ErrReader(errors.New("read on"))))
	assert.ErrorContains(t, err, "line 2: the line is longer than 8 MiB")
}

func TestSecretsStayOut(t *testing.T) {
	const secret = "hunter2hunter2ab"
	h, id := sample(t), secrets.NewID()
	h.Edit(func(spec *v1.NodeGroupSpec) { spec.Template.CloudInitUserData = id })
	h.Edit(func(spec *v1.NodeGroupSpec) {
		spec.Template.CloudInitUserData, spec.Description = secret, "password="+secret
	})
	h.Record("", &v1.NodeGroupUpdated{Spec: h.Spec, Changes: []*v1.FieldChange{{Field: "spec.template.cloud_init_user_data", After: secret}}})
	for _, quoted := range []string{
		"Get https://admin:%s@example.com/v1: EOF", "Authorization: Bearer %s", "GET /?X-Amz-Signature=%s&a=b", `{"access_token": "%s"}`,
		"kubeadm join --token abcdef.%s failed", "eyJhbGciOiJub25lIn0.%s.c2ln is expired", "-----BEGIN OPENSSH PRIVATE KEY-----\n%s",
	} {
		h.Record("a", &v1.NodeStalled{Reason: strings.Replace(quoted, "%s", secret, 1)})
	}
	const harmless = "issue a bootstrap token: Post https://10.0.0.1:6443/api/v1/namespaces/kube-system/secrets: refused"
	h.Record("", &v1.TenancyFailed{Message: harmless})

	file := fileOf(t, h)
	assert.NotContains(t, file, secret)
	for _, kept := range []string{id, harmless, "https://admin:<redacted>@example.com/v1: EOF"} {
		assert.Contains(t, file, kept)
	}
	assert.Equal(t, secret, h.Spec.GetTemplate().GetCloudInitUserData(), "the caller's commits stay as they are")
}

func TestAFieldOfANewerServerIsNotDroppedInSilence(t *testing.T) {
	h := sample(t)
	h.Commits[1].GetEvents()[0].ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	_, err := export.Write(io.Discard, export.Header{}, historyOf(h.Commits))
	assert.ErrorContains(t, err, "version 2: it has a field of Event that this release does not know")
}

// historyOf yields commits as a file or a server would.
func historyOf(commits []*v1.Commit) replay.History {
	return func(yield func(replay.Record, error) bool) {
		for _, commit := range commits {
			if !yield(replay.Record{Commit: commit}, nil) {
				return
			}
		}
	}
}
