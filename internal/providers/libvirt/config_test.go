package libvirt_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/testing/configtest"
)

func TestHypervisorsAreCheckedWithTheirCatalog(t *testing.T) {
	page, err := os.ReadFile("../../../docs/provider-libvirt.md")
	require.NoError(t, err)
	example := configtest.Head + strings.TrimPrefix(strings.Split(string(page), "```")[1], "yaml\n")
	assert.Len(t, configtest.MustLoad(t, example).GetClusters()[0].GetProvider().GetLibvirt().GetHypervisors(), 2)

	for _, test := range []struct{ from, to, problem string }{
		{"drover@kvm-2", "other@KVM-1", "hypervisors[1].uri: it is the same as"},
		{"qemu+ssh://drover@kvm-2", "qemu+tcp://kvm-2", "hypervisors[1].uri: qemu+tcp would send"},
		{"vcpus: 64, ", "", "hypervisors[0].vcpus: it must be 1 or more"},
		{"memory_gibibytes: 240", "memory_gibibytes: -1", "hypervisors[0].memory_gibibytes: it must be 1 or more"},
		{"bridge: br0", "bridge: br0, network: default", "hypervisors[0].bridge: a machine has one interface"},
		{"bridge: br0", "bridge: a/b", `hypervisors[0].bridge: "a/b" is not valid`},
		{"zone: rack-a", "zone: rack a", `hypervisors[0].zone: "rack a" is not valid`},
		{"id: node-1.34.qcow2", "id: /images/node.qcow2", "and not its path"},
		{", id: node-1.34.qcow2", "", "images[0].id: it is required"},
		{"memory_gibibytes: 16", "memory_gibibytes: 16, architecture: arm64", "architecture: libvirt makes only amd64 machines"},
		{"memory_gibibytes: 16", "memory_gibibytes: 16, gpus: 1", "gpus: libvirt gives its machines no GPUs"},
		{"    catalog:", "    defaults: {boot_disk: {type: NETWORK_SSD}}\n    catalog:", "defaults.boot_disk.type: a disk is a file"},
		{"    catalog:", "    defaults: {boot_disk: {block_size_bytes: 4096}}\n    catalog:", "block_size_bytes: a disk has the block size"},
		{"    catalog:", "    defaults: {subnet_id: a}\n    catalog:", "defaults.subnet_id: a machine is in the network"},
	} {
		assert.ErrorContains(t, configtest.ProblemsOf(t, strings.Replace(example, test.from, test.to, 1)), test.problem)
	}
	withoutCatalog, _, _ := strings.Cut(example, "    catalog:")
	assert.ErrorContains(t, configtest.ProblemsOf(t, withoutCatalog), "catalog: libvirt needs one")
}
