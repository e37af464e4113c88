package docker_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/testing/configtest"
)

func TestEachBrokenRuleOfDockerGetsOneProblem(t *testing.T) {
	file, err := os.ReadFile("../../../examples/docker/drover.yaml")
	require.NoError(t, err)
	example := string(file)
	_, catalog, _ := strings.Cut(example, "    catalog:")
	assert.Equal(t, "kind", configtest.MustLoad(t, example).GetClusters()[0].GetProvider().GetDocker().GetNetwork())
	configtest.MustLoad(t, configtest.Edit(example, "network: kind", "network: kind, pod_cidr: 10.244.0.0/16"))

	for _, c := range []struct{ from, to, want string }{
		{"unix://", "", "provider.docker.host: it is no Unix socket"},
		{"unix:///var/run/docker.sock", "tcp://engine:2375", "provider.docker.host: it is no Unix socket"},
		{", network: kind", "", "provider.docker.network: it is required"},
		{"network: kind", `network: "container:a"`, `provider.docker.network: "container:a" is not valid`},
		{"network: kind", "network: kind, pod_cidr: 10.244.0.1/16", `provider.docker.pod_cidr: "10.244.0.1/16" is no IPv4 range`},
		{"network: kind", `network: kind, pod_cidr: "fd00::/48"`, `provider.docker.pod_cidr: "fd00::/48" is no IPv4 range`},
		{"machines: {poll_interval: 2s}", "defaults: {subnet_id: a}", "defaults.subnet_id: containers are all in"},
		{"machines: {poll_interval: 2s}", "defaults: {boot_disk: {size_gibibytes: 64}}", "defaults.boot_disk: a container has no disk"},
		{`, id: "drover-node:1.34"`, "", "catalog.images[0].id: docker needs it"},
		{"vcpus: 2", "vcpus: 2, gpus: 1", "catalog.platforms[0].presets[1].gpus: docker gives its machines no GPUs"},
		{"    catalog:" + catalog, "", "catalog: docker needs one"},
	} {
		t.Run(c.want, func(t *testing.T) {
			problems := configtest.ProblemsOf(t, configtest.Edit(example, c.from, c.to))
			require.Len(t, problems, 1)
			assert.Contains(t, problems.Error(), "clusters[0]."+c.want)
		})
	}
}
