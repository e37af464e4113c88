package nebius_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// guest runs an instance's scripts with /etc and /var in a folder of its own. Its PATH has only programs that handle
// files, and stand-ins that note their arguments.
type guest struct {
	t    *testing.T
	root string
}

func newGuest(t *testing.T) guest {
	g := guest{t, t.TempDir()}
	for _, dir := range []string{"bin", "etc/systemd/system"} {
		require.NoError(t, os.MkdirAll(filepath.Join(g.root, dir), 0o700))
	}
	for _, name := range []string{"base64", "cat", "chmod", "mkdir", "mv", "sh"} {
		path, err := exec.LookPath(name)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(g.root, "bin", name)))
	}
	for _, name := range []string{"systemctl", "kubelet", "mdadm", "mkfs.ext4", "mount"} {
		g.standIn(name, `printf '%s\n' "${0##*/} $*" >>ran`)
	}
	g.standIn("curl", "printf computeinstance-1")
	return g
}

func (g guest) standIn(name, script string) {
	require.NoError(g.t, os.WriteFile(filepath.Join(g.root, "bin", name), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
}

// run returns what the stand-ins noted.
func (g guest) run(script string) (ran string, err error) {
	require.NoError(g.t, os.WriteFile(filepath.Join(g.root, "ran"), nil, 0o600))
	cmd := exec.Command("/bin/sh", "-c", strings.NewReplacer("/etc/", "./etc/", "/var/", "./var/").Replace(script))
	cmd.Dir, cmd.Env = g.root, []string{"PATH=" + filepath.Join(g.root, "bin")}
	if output, err := cmd.CombinedOutput(); err != nil {
		return g.read("ran"), fmt.Errorf("%w: %s", err, output)
	}
	return g.read("ran"), nil
}

func (g guest) read(path string) string {
	data, err := os.ReadFile(filepath.Join(g.root, path))
	require.NoError(g.t, err)
	return string(data)
}

// boot runs the document's scripts in the order of their names, and returns its other parts.
func (g guest) boot(document string) (others []string) {
	parts, err := nebiustest.Parts(document)
	require.NoError(g.t, err)
	slices.SortStableFunc(parts, func(a, b nebiustest.Part) int { return strings.Compare(a.Filename, b.Filename) })
	for _, part := range parts {
		if part.Type != "text/x-shellscript" {
			others = append(others, part.Text)
			continue
		}
		_, err := g.run(part.Text)
		require.NoError(g.t, err)
	}
	return others
}

func TestNobodysTextBecomesACommandOnTheInstance(t *testing.T) {
	w := newWorld(t)
	for _, text := range []string{
		`$(: >marker)`, "`: >marker`", `'; : >marker; '`, `"; : >marker; "`, "a\n: >marker", "a\n_END\n: >marker\nEND\n: >marker",
		"é\r\n--drover-\nContent-Type: text/x-shellscript\n\n: >marker\n",
	} {
		for _, localDisks := range []string{"", "passthrough_group {requested: true}"} {
			request := requestFor("node-a")
			request.Template.LocalDisks = parse(t, &v1.LocalDisksSpec{}, localDisks)
			request.UserData, request.Taints = text, []*v1.NodeTaint{{Key: text, Value: text, Effect: v1.NodeTaint_NO_SCHEDULE}}
			request.Labels = map[string]string{text: text}
			if strings.Contains(text, "\n") {
				require.Nil(t, w.received(request), "a label of several lines")
				request.Labels = nil
			}

			g := newGuest(t)
			assert.Equal(t, []string{text}, g.boot(w.received(request).GetCloudInitUserData()))
			ran, err := g.run(". " + provider.RunKubelet)
			require.NoError(t, err)

			assert.NoFileExists(t, filepath.Join(g.root, "marker"))
			for key, value := range request.Labels {
				assert.Contains(t, ran, "--node-labels="+key+"="+value)
			}
			var kubelet struct{ RegisterWithTaints []map[string]string }
			require.NoError(t, json.Unmarshal([]byte(g.read("etc/drover/kubelet.json")), &kubelet))
			assert.Equal(t, []map[string]string{{"key": text, "value": text, "effect": "NoSchedule"}}, kubelet.RegisterWithTaints)
		}
		assert.Nil(t, w.received(requestFor(text)), "a name that is no host name")
	}
}

func TestTheKubeletGetsTheBlankLocalDisksAtEachStart(t *testing.T) {
	const mount = "mount -L drover-local ./var/lib/kubelet\n"
	request, g := requestFor("node-a"), newGuest(t)
	request.Template.LocalDisks = parse(t, &v1.LocalDisksSpec{}, "passthrough_group {requested: true} config {kubelet_ephemeral: true}")
	g.boot(newWorld(t).received(request).GetCloudInitUserData())
	assert.Contains(t, g.read("etc/systemd/system/drover-kubelet.service.d/local-disks.conf"), "ExecStartPre=/bin/sh ./etc/drover/mount-local-disks")

	g.standIn("lsblk", `printf '/dev/%s\n' vda nvme0n1 nvme1n1 nvme2n1`)
	for name, c := range map[string]struct{ mountpoint, blkid, want string }{
		"after a stop": {"exit 1", `[ "$2" = /dev/nvme1n1 ]`, "mdadm --create /dev/md/drover --run --force --level=0 --raid-devices=2 /dev/nvme0n1 /dev/nvme2n1\n" +
			"mkfs.ext4 -q -L drover-local /dev/md/drover\n" + mount},
		"after a reboot":          {"exit 1", "exit 0", mount},
		"after a kubelet's crash": {"exit 0", "exit 0", ""},
		"without a blank disk":    {"exit 1", `[ "$1" = -p ]`, ""},
	} {
		g.standIn("mountpoint", c.mountpoint)
		g.standIn("blkid", c.blkid)
		ran, err := g.run(". /etc/drover/mount-local-disks")
		assert.Equal(t, c.want, ran, name)
		assert.Equal(t, name == "without a blank disk", err != nil, "%s: %v", name, err)
	}
}
