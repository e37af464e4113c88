package vm_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/pkg/provider"
)

func (r *rack) adopt(node provider.Node) provider.Machine {
	r.t.Helper()
	machine, err := r.Adopt(r.t.Context(), node, tinyTags)
	require.NoError(r.t, err)
	return machine
}

func TestLibvirtDeletesNoVolumeThatWasAttachedLater(t *testing.T) {
	r := newRack(t, 1)
	h := r.hosts[0]
	r.create(tinyRequest("a", ""))
	h.virsh(t, "vol-create-as", "default", "a-data.raw", "1M")
	h.virsh(t, "attach-disk", "a", r.file(0, "a-data.raw"), "vdc", "--persistent")
	r.delete("a")
	assert.Equal(t, []string{"a-data.raw"}, r.files(0))
}

func TestLibvirtLeavesAStrangerAndACloneAlone(t *testing.T) {
	r := newRack(t, 1)
	h := r.hosts[0]
	r.foreignDomain(0, "create", "stranger")
	assert.Zero(t, r.create(tinyRequest("stranger", "")).Tags)
	assert.ErrorContains(t, r.Delete(t.Context(), "stranger"), "neither made nor adopted")
	assert.ErrorContains(t, r.Restart(t.Context(), "stranger"), "neither made nor adopted")
	require.NoError(t, r.Release(t.Context(), "stranger"))
	assert.NotContains(t, h.virsh(t, "dumpxml", "stranger"), "drover")

	machine := r.create(tinyRequest("a", ""))
	clone := regexp.MustCompile(`<name>a</name>\s*<uuid>.*</uuid>`).ReplaceAllString(h.virsh(t, "dumpxml", "--inactive", "a"), "<name>clone</name>")
	h.virsh(t, "define", writeFile(t, t.TempDir(), "clone.xml", clone))
	assert.Equal(t, []provider.Machine{machine}, r.list())
	r.delete("a")
	assert.ElementsMatch(t, []string{"stranger", "clone"}, r.domains(0))
	assert.FileExists(t, r.file(0, "*-disk.qcow2"), "the clone uses it")
}

func TestLibvirtAdoptsWithoutDisturbingAndDeletesOnlyTheBootDisk(t *testing.T) {
	r := newRack(t, 2)
	h := r.hosts[1]
	r.foreignDomain(0, "define", "worker", "namesake.qcow2")
	node := r.existingNode(1, "worker", "boot.qcow2", "data.qcow2")
	node.SystemUUID = strings.ToUpper(node.SystemUUID)
	process := h.virsh(t, "domid", "vm-worker")

	r.relays[0].down.Store(true)
	_, err := r.Adopt(t.Context(), node, tinyTags)
	requirePassing(t, err)
	r.relays[0].down.Store(false)
	assert.Equal(t, r.adopt(node), r.get("worker"))
	assert.Equal(t, process, h.virsh(t, "domid", "vm-worker"))
	assert.Regexp(t, `(?s)theirs.*node="worker"`, h.virsh(t, "dumpxml", "vm-worker"))

	r.relays[0].down.Store(true)
	requirePassing(t, r.Delete(t.Context(), "worker"))
	assert.Contains(t, r.files(1), "boot.qcow2", "the other hypervisor might use it")
	r.relays[0].down.Store(false)
	r.delete("worker")
	assert.Empty(t, r.domains(1))
	assert.Equal(t, []string{"data.qcow2"}, r.files(1))

	require.Error(t, r.Delete(t.Context(), "worker"))
	assert.Equal(t, []string{"worker"}, r.domains(0))
}

func TestLibvirtKeepsAnAdoptedDiskThatMayStillBeNeeded(t *testing.T) {
	r := newRack(t, 2)
	h := r.hosts[0]
	defineOn := func(i int, name, file string) {
		r.foreignDomain(i, "define", name)
		r.hosts[i].virsh(t, "attach-disk", name, file, "vda", "--config", "--driver", "qemu", "--subdriver", "qcow2")
	}
	for _, test := range []struct {
		name string
		need func(disk string)
	}{
		{"attached", func(disk string) { defineOn(0, "sharer", disk) }},
		{"attached-elsewhere", func(disk string) { defineOn(1, "neighbour", disk) }},
		{"backing", func(disk string) {
			runTool(t, "qemu-img", "create", "-f", "qcow2", "-u", "-b", disk, "-F", "qcow2", filepath.Join(h.PoolDir, "overlay.qcow2"), "8M")
			r.hosts[1].virsh(t, "undefine", "neighbour")
		}},
		{"detached", func(string) { h.virsh(t, "detach-disk", "vm-detached", "vda", "--config") }},
		{"backing-outside-the-pools", func(disk string) {
			overlay := filepath.Join(t.TempDir(), "overlay.qcow2")
			runTool(t, "qemu-img", "create", "-f", "qcow2", "-u", "-b", disk, "-F", "qcow2", overlay, "8M")
			defineOn(0, "outsider", overlay)
		}},
	} {
		r.adopt(r.existingNode(0, test.name, test.name+".qcow2"))
		disk := r.file(0, test.name+".qcow2")
		test.need(disk)
		r.delete(test.name)
		assert.NotContains(t, r.domains(0), "vm-"+test.name)
		assert.FileExists(t, disk)
	}
}

func TestLibvirtAdoptsNothingThatIsTransientOrInDoubt(t *testing.T) {
	r := newRack(t, 2)
	requireRefused := func(node provider.Node, reason string) {
		t.Helper()
		_, err := r.Adopt(t.Context(), node, tinyTags)
		require.ErrorIs(t, err, provider.ErrNotFound)
		require.ErrorContains(t, err, reason)
	}
	requireRefused(provider.Node{Name: "a", SystemUUID: r.foreignDomain(0, "create", "transient")}, "transient")

	node := r.existingNode(0, "b")
	r.adopt(node)
	requireRefused(provider.Node{Name: "b", SystemUUID: r.foreignDomain(1, "define", "second-b")}, "another domain")

	// A migration may leave such a copy.
	r.hosts[1].virsh(t, "define", writeFile(t, t.TempDir(), "copy.xml", r.hosts[0].virsh(t, "dumpxml", "--inactive", "vm-b")))
	requireRefused(node, "2 domains")
	assert.False(t, r.get("b").Stopped)
	assert.Len(t, r.list(), 1)
	assert.ErrorContains(t, r.Delete(t.Context(), "b"), "is on both")
}
