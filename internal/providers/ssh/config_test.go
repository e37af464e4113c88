package ssh_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/testing/configtest"
)

func TestAnSSHPoolIsCheckedAgainstItselfAndItsCatalog(t *testing.T) {
	page, err := os.ReadFile("../../../docs/provider-ssh.md")
	require.NoError(t, err)
	example := configtest.Head + strings.TrimPrefix(strings.Split(string(page), "```")[1], "yaml\n")
	assert.Len(t, configtest.MustLoad(t, example).GetClusters()[0].GetProvider().GetSsh().GetHosts(), 2)

	example = strings.Replace(example, "    provider:", `    join: {api_server: "https://10.0.0.1:6443"}`+"\n    provider:", 1)
	for _, test := range []struct{ from, to, problem string }{
		{"10.0.1.12:2222", "10.0.1.11:22", "hosts[1].address: it is the same as"},
		{"10.0.1.12:2222", "root@10.0.1.12", "put the user in user"},
		{"preset: large, zone: row-b", "preset: huge", `hosts[1].preset: rack has no preset "huge"; use "large"`},
		{"known_hosts_file: known_hosts", "", "known_hosts_file: it is required"},
		{"https://10.0.0.1:6443", "10.0.0.1:6443", "join.api_server: it is no https URL"},
		{"    join:", "    defaults: {boot_disk: {size_gibibytes: 64}}\n    join:", "defaults.boot_disk: a host keeps the disk"},
		{"    join:", "    defaults: {subnet_id: a}\n    join:", "defaults.subnet_id: a host stays in the network"},
		{"join: {", "join: {kubelet_flags: [--node-ip 10.0.0.1], ", "join.kubelet_flags[0]: \"--node-ip 10.0.0.1\" is not one flag"},
		{"join: {", "join: {kubelet_flags: [--hostname-override=a], ", "join.kubelet_flags[0]: --hostname-override is Drover's own"},
	} {
		assert.ErrorContains(t, configtest.ProblemsOf(t, strings.Replace(example, test.from, test.to, 1)), test.problem)
	}
}
