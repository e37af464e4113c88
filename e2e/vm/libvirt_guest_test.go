package vm_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// bootSector returns a disk whose guest prints greeting to its serial console. At the power button, it prints farewell
// and powers off. The ACPI ports are those that SeaBIOS gives a q35 machine.
func bootSector(greeting, farewell string) string {
	disk := make([]byte, 1<<20)
	copy(disk, []byte{
		0xfa, 0xfc, 0x31, 0xc0, 0x8e, 0xd8, // cli; cld; xor ax, ax; mov ds, ax
		0xba, 0x02, 0x06, 0xb8, 0x00, 0x01, 0xef, // enable the power button
		0xbe, 0x80, 0x7c, 0xe8, 0x18, 0x00, // print the text at 0x80
		0xba, 0x00, 0x06, 0xed, 0xf6, 0xc4, 0x01, 0x74, 0xfa, // wait for the button
		0xbe, 0x00, 0x7d, 0xe8, 0x09, 0x00, // print the text at 0x100
		0xba, 0x04, 0x06, 0xb8, 0x00, 0x20, 0xef, 0xeb, 0xfe, // power off
		0xba, 0xf8, 0x03, 0xac, 0x84, 0xc0, 0x74, 0x03, 0xee, 0xeb, 0xf8, 0xc3, // print: send bytes to COM1 up to a zero
	})
	copy(disk[0x80:], greeting)
	copy(disk[0x100:], farewell)
	copy(disk[510:], []byte{0x55, 0xaa})
	return string(disk)
}

func (r *rack) read(i int, pattern string) string {
	content, err := os.ReadFile(r.file(i, pattern))
	require.NoError(r.t, err)
	return string(content)
}

func TestLibvirtBootsFromTheBaseWatchesTheConsoleAndRestartsGracefully(t *testing.T) {
	r := newRack(t, 1)
	r.options.ShutdownTimeout = time.Hour
	r.reopen()
	// The pool is not told of these files.
	raw := writeFile(t, r.hosts[0].PoolDir, "base.raw", bootSector("drover-join-failed: swap is on\r\n", "goodbye\r\n"))
	runTool(t, "qemu-img", "convert", "-O", "qcow2", raw, filepath.Join(r.hosts[0].PoolDir, "base <&>.qcow2"))

	for _, base := range []string{"base.raw", "base <&>.qcow2"} {
		request := tinyRequest("a", "")
		request.Image.Id = base
		r.create(request)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			failure, err := r.JoinFailure(t.Context(), "a")
			require.NoError(c, err)
			require.Equal(c, "swap is on", failure)
		}, 5*time.Minute, 100*time.Millisecond)

		require.NoError(t, r.Restart(t.Context(), "a"))
		assert.Contains(t, r.read(0, "*-console.log"), "goodbye")
		assert.Equal(t, "running", r.hosts[0].virsh(t, "domstate", "a"))
		r.delete("a")
	}
	assert.ElementsMatch(t, []string{"base.raw", "base <&>.qcow2"}, r.files(0))
}

func TestLibvirtReadsTheEndOfALongConsole(t *testing.T) {
	r := newRack(t, 1)
	r.create(tinyRequest("a", ""))
	failure, err := r.JoinFailure(t.Context(), "a")
	require.NoError(t, err)
	assert.Empty(t, failure)

	log := r.file(0, "*-console.log")
	require.NoError(t, os.WriteFile(log, []byte(strings.Repeat("drover-join-failed: old\n", 50000)+"drover-join-failed: new\nlogin: "), 0o600))
	failure, err = r.JoinFailure(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, "new", failure)

	// virtlogd rotates a log so.
	require.NoError(t, os.WriteFile(log+".0", nil, 0o600))
	r.delete("a")
	r.requireEmpty()
	_, err = r.JoinFailure(t.Context(), "a")
	assert.ErrorIs(t, err, provider.ErrNotFound)
}

func TestLibvirtGivesAMachineItsSizeAndKeepsItsSeedPrivate(t *testing.T) {
	r := newRack(t, 1)
	h, request := r.hosts[0], tinyRequest("a", "")
	request.Preset.Vcpus, request.Tags.GroupID = 2, `<"a" & 'b'>`
	request.Template.BootDisk = &v1.DiskSpec{Size: &v1.DiskSpec_SizeBytes{SizeBytes: 1 << 20}}
	require.ErrorIs(t, r.tryCreate(request), provider.ErrInvalid, "the base is larger")
	request.Template.BootDisk.Size = &v1.DiskSpec_SizeBytes{SizeBytes: 64 << 30}
	r.create(request)

	assert.Equal(t, request.Tags, r.get("a").Tags)
	assert.Regexp(t, `(?s)CPU\(s\): +2\n.*Max memory: +1048576 KiB.*Autostart: +enable`, h.virsh(t, "dominfo", "a"))
	assert.Regexp(t, `(?s)virtual size: 64 GiB.*backing file: \S+/blank.raw`, runTool(t, "qemu-img", "info", "-U", r.file(0, "*-disk.qcow2")))
	assert.Contains(t, runTool(t, "ip", "link", "show", "master", h.Bridge), "vnet")
	assert.Regexp(t, `LABEL="CIDATA".*TYPE="vfat"`, runTool(t, "blkid", "--probe", r.file(0, "*-seed.img")))
	for _, name := range r.files(0) {
		info, err := os.Stat(filepath.Join(h.PoolDir, name))
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode(), name)
	}
}
