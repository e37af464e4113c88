package libvirt

import (
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"libvirt.org/go/libvirtxml"

	"github.com/drover-project/drover/pkg/provider"
)

func parseDomain(t *testing.T, inner string) *libvirtxml.Domain {
	definition := &libvirtxml.Domain{}
	require.NoError(t, definition.Unmarshal("<domain>"+inner+"</domain>"))
	return definition
}

// Running machines have this record, so every later release must read it.
func TestTheRecordOfTheFirstReleaseIsRead(t *testing.T) {
	r, err := recordOf(parseDomain(t, `<uuid>id</uuid><metadata>
		<other:machine xmlns:other="https://example.com" uuid="id" node="theirs"/>
		<drover:machine xmlns:drover="https://github.com/drover-project/drover" uuid="id" node="a"
			installation="test" cluster="one" group="g" revision="3" pool="default" volume-prefix="a-1234"/>
	</metadata>`))
	require.NoError(t, err)
	assert.Equal(t, "a", r.Node)
	assert.Equal(t, provider.Tags{Installation: "test", Cluster: "one", GroupID: "g", Revision: 3}, r.tags())
	for name, own := range map[string]bool{
		"a-1234-disk.qcow2": true, "a-1234-seed.img": true, "a-1234-console.log": true, "a-1234-console.log.2": true,
		"a-1234-disk.qcow2.backup": false, "a-1234-console.log.saved": false, "a-1234-data.qcow2": false, "a-5678-disk.qcow2": false,
	} {
		assert.Equal(t, own, r.ownsVolume(name), name)
	}
	assert.False(t, record{}.ownsVolume("-disk.qcow2"))
}

func TestASystemUUIDMatchesInEitherByteOrder(t *testing.T) {
	definition := &libvirtxml.Domain{UUID: "00112233-4455-6677-8899-aabbccddeeff"}
	assert.True(t, hasSystemUUID(definition, uuid.MustParse("00112233-4455-6677-8899-AABBCCDDEEFF")))
	assert.True(t, hasSystemUUID(definition, uuid.MustParse("33221100-5544-7766-8899-aabbccddeeff")))
	assert.False(t, hasSystemUUID(definition, uuid.MustParse("33221100-5544-7766-9988-aabbccddeeff")))
}

func TestOnlyADiskThatTheDomainCertainlyBootsFromIsItsBootDisk(t *testing.T) {
	disk := func(file, bus, more string) string {
		return `<disk type="file" device="disk"><source file="` + file + `"/><target bus="` + bus + `"/>` + more + `</disk>`
	}
	const fromDisk, first, second = `<boot dev="hd"/>`, `<boot order="1"/>`, `<boot order="2"/>`
	a, b := disk("/a", "virtio", ""), disk("/b", "virtio", "")
	for name, test := range map[string]struct{ os, devices, want string }{
		"the first":            {fromDisk, a + b, "/a"},
		"after a CD-ROM":       {`<boot dev="cdrom"/>` + fromDisk, `<disk type="file" device="cdrom"><target bus="sata"/></disk>` + a, "/a"},
		"by order":             {"", disk("/a", "virtio", second) + disk("/b", "sata", first), "/b"},
		"two buses":            {fromDisk, a + disk("/b", "sata", ""), ""},
		"network":              {`<boot dev="network"/>` + fromDisk, a, ""},
		"network, by order":    {"", disk("/a", "virtio", second) + `<interface type="user">` + first + `</interface>`, ""},
		"a kernel of the host": {`<kernel>/vmlinuz</kernel>` + fromDisk, a, ""},
		"shared":               {fromDisk, disk("/a", "virtio", "<shareable/>") + b, ""},
		"read-only":            {fromDisk, disk("/a", "virtio", "<readonly/>") + b, ""},
		"no disk":              {fromDisk, "", ""},
	} {
		file, err := new(host).bootDiskPath(parseDomain(t, "<os>"+test.os+"</os><devices>"+test.devices+"</devices>"))
		require.NoError(t, err)
		assert.Equal(t, test.want, file, name)
	}
}
