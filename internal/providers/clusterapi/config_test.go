package clusterapi_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/config"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/clusterapi"
)

// load reads the manual's example, with one replacement.
func load(t *testing.T, old, replacement string) (*configv1.Cluster, error) {
	manual, err := os.ReadFile("../../../docs/provider-cluster-api.md")
	require.NoError(t, err)
	example := strings.TrimPrefix(strings.Split(string(manual), "```")[1], "yaml\n")
	require.Contains(t, example, old)
	file := filepath.Join(t.TempDir(), "drover.yaml")
	require.NoError(t, os.WriteFile(file, []byte("installation: acme\n"+strings.Replace(example, old, replacement, 1)), 0o600))
	loaded, err := config.Load(file)
	if err != nil {
		return nil, err
	}
	return loaded.GetClusters()[0], nil
}

const management = "kubeconfig: /etc/drover/management.kubeconfig"

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for _, c := range []struct{ old, replacement, want string }{
		{"namespace: fleet", "", "cluster_api.namespace: it is required"},
		{"namespace: fleet", "namespace: Fleet", "is no namespace"},
		{"cluster_name: prod", "", "cluster_api.cluster_name: it is required"},
		{management, management + "\n        in_cluster: true", "cluster_api.kubeconfig: in_cluster says already"},
		{"VSphereMachineTemplate/", "", "names no template"},
		{"VSphereMachineTemplate/", "VSphereMachine/", "names no template"},
		{"{preset}", "{size}", "is no name of a template"},
		{"-{preset}", "", "cpu/4vcpu-16gb and cpu/8vcpu-32gb would both get the template worker-1-34"},
	} {
		_, err := load(t, c.old, c.replacement)
		assert.ErrorContains(t, err, c.want)
	}
	_, err := load(t, "VSphereMachineTemplate/", "VSphereMachineTemplate.vmware.infrastructure.cluster.x-k8s.io/")
	assert.NoError(t, err)
}

func TestTheManagementClusterDefaultsToTheManagedOne(t *testing.T) {
	for settings, want := range map[string]kube.Options{
		management:         {Kubeconfig: "/etc/drover/management.kubeconfig"},
		"":                 {Kubeconfig: "/etc/drover/prod.kubeconfig"},
		"context: central": {Kubeconfig: "/etc/drover/prod.kubeconfig", Context: "central"},
		"in_cluster: true": {},
	} {
		cluster, err := load(t, management, settings)
		require.NoError(t, err)
		assert.Equal(t, want, clusterapi.ManagementAccess(cluster), settings)
	}
}
