package admin_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/command/admin"
	"github.com/drover-project/drover/internal/command/cli"
	"github.com/drover-project/drover/internal/testing/natstest"
)

func pipe(t *testing.T, line, stdin string) (stdout string, err error) {
	var out, notes bytes.Buffer
	root := cli.New("test", admin.BackupCommand(), admin.RestoreCommand())
	root.SetArgs(append(strings.Fields(line), "--config", "drover.yaml"))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&notes)
	err = root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestBackupsGoThroughFilesAndPipes(t *testing.T) {
	testdata, err := filepath.Abs("../../store/backup/testdata")
	require.NoError(t, err)
	sample, err := os.ReadFile(filepath.Join(testdata, "format-1.backup"))
	require.NoError(t, err)
	t.Chdir(t.TempDir())
	newNATS := func() {
		require.NoError(t, os.WriteFile("drover.yaml", fmt.Appendf(nil, `{installation: sample, nats: {url: %q}, redis: {url: "redis://127.0.0.1"},
			secrets: {key_files: [%q]}, clusters: [{name: dev, provider: {sim: {state_dir: m}}}]}`,
			natstest.Start(t, 1).Connect().Conn().ConnectedUrl(), filepath.Join(testdata, "sample.key")), 0o600))
	}
	must := func(line, stdin string) string {
		stdout, err := pipe(t, line, stdin)
		require.NoError(t, err, line)
		return stdout
	}

	newNATS()
	require.NoError(t, os.WriteFile("good", sample, 0o644))
	assert.Contains(t, must("restore good --dry-run", ""), "would restore 1 group, 7 commits and 1 secret")
	for line, want := range map[string]string{
		"backup good": "nothing to back up", "backup .": "not a plain file", "backup missing/file": "no such file",
		"restore -": "standard input: the backup is empty", "restore .": "is a directory", "restore drover.yaml": "no file of `drover backup`",
	} {
		_, err := pipe(t, line, "")
		require.ErrorContains(t, err, want, line)
	}
	left, err := os.ReadDir(".")
	require.NoError(t, err)
	assert.Len(t, left, 2, "a failed backup leaves no file")

	assert.Regexp(t, `(?s)^restored 1 group.*dev +web +1 +1 +1\n.*drover rollout resume`, must("restore good", ""))
	assert.Empty(t, must("backup good", ""))
	info, err := os.Stat("good")
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	piped := must("backup -", "")

	newNATS()
	assert.Contains(t, must("restore -", piped), "8 commits")
	newNATS()
	t.Setenv("TMPDIR", "a-container-has-none")
	assert.Contains(t, must("restore -", piped), "8 commits")
}
