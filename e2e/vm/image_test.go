package vm_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

const (
	// busyboxImage is on every guest. It has no entrypoint, and its programs include sh, httpd, wget and nslookup.
	busyboxImage = "drover.test/busybox:1"
	// baseVolume is the name that addBaseImage gives to the guests' disk.
	baseVolume = "base.qcow2"
)

// imageFile returns the path of a file that scripts/build-vm-image.sh made.
func imageFile(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(testbed.Root(t), ".tools", "vm", "image", name)
	require.FileExists(t, path, "run `make vm`, which builds the guests' image")
	return path
}

func readImageFile(t testing.TB, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(imageFile(t, name))
	require.NoError(t, err)
	return content
}

// addBaseImage puts the guests' disk into the pool "default", and returns the volume's name.
// It is a qcow2 image of just over 6 GiB, so an overlay on it must be at least as large.
func (h *hypervisor) addBaseImage(t testing.TB) string {
	t.Helper()
	// This is a copy and not a link, so that no test can damage the original.
	runTool(t, "cp", "--reflink=auto", imageFile(t, "disk.qcow2"), filepath.Join(h.PoolDir, baseVolume))
	h.virsh(t, "pool-refresh", "default")
	return baseVolume
}
