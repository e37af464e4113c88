package e2e_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/pkg/provider"
)

func TestAJoinTakesFromTheClusterWhatItsConfigurationLeavesOut(t *testing.T) {
	t.Parallel()
	d := &installation{t: t, dir: t.TempDir(), tenant: namedTenant(t, testbed.StartControlPlane(t))}
	d.user = &user{t: t, group: d.name}
	kubeconfig, configured := d.plane.Kubeconfig, provider.Join{APIServer: "https://configured:6443", CA: "configured"}
	discover := func(join provider.Join) (provider.Join, map[string]any, string, error) {
		cluster, err := kube.Connect(kube.Options{Kubeconfig: kubeconfig})
		require.NoError(t, err)
		join, warning, err := providers.DiscoverJoin(t.Context(), cluster.(kube.JoinReader), join)
		return join, provider.Request{Join: join}.KubeletConfig(nil), warning, err
	}
	create := func(namespace string, args ...string) {
		d.kubectl(append([]string{"create", "-n", namespace}, args...)...)
	}

	_, _, _, err := discover(provider.Join{})
	require.ErrorContains(t, err, "set join.api_server and join.ca_file")
	_, kubelet, warning, err := discover(configured)
	require.NoError(t, err)
	assert.Contains(t, warning, "no DNS Service")
	assert.NotContains(t, kubelet, "clusterDNS")

	create("kube-system", "service", "clusterip", "metrics", "--tcp=53")
	create("kube-system", "service", "clusterip", "coredns", "--tcp=53")
	address := d.kubectl("get", "-n", "kube-system", "service", "coredns", "-o", "jsonpath={.spec.clusterIP}")
	_, kubelet, warning, err = discover(configured)
	require.NoError(t, err)
	assert.Empty(t, warning)
	assert.Equal(t, fmt.Sprintf("[%s] cluster.local", address), fmt.Sprint(kubelet["clusterDNS"], " ", kubelet["clusterDomain"]))

	create("kube-public", "configmap", "cluster-info",
		`--from-literal=kubeconfig={apiVersion: v1, kind: Config, clusters: [{cluster: {server: "https://public:6443", certificate-authority-data: cHVibGlj}}]}`)
	create("kube-system", "configmap", "kubelet-config", `--from-literal=kubelet={clusterDNS: [169.254.20.10], clusterDomain: corp.test,
kubeReserved: {cpu: 100m, memory: 1Gi}, authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}}`)
	join, kubelet, _, err := discover(provider.Join{})
	require.NoError(t, err)
	assert.Equal(t, []string{"https://public:6443", "public"}, []string{join.APIServer, join.CA})
	assert.Subset(t, kubelet, map[string]any{
		"clusterDNS": []any{"169.254.20.10"}, "clusterDomain": "corp.test",
		"authentication": map[string]any{"x509": map[string]any{"clientCAFile": "/etc/drover/ca.crt"}},
	})

	join, kubelet, _, err = discover(provider.Join{APIServer: "https://near:6443", Kubelet: map[string]any{"kubeReserved": map[string]any{"cpu": "1"}}})
	require.NoError(t, err)
	assert.Equal(t, []string{"https://near:6443", "public"}, []string{join.APIServer, join.CA})
	assert.Equal(t, map[string]any{"cpu": "1", "memory": "1Gi"}, kubelet["kubeReserved"])

	kubeconfig = d.kubeconfigWith(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get"}})
	_, _, warning, err = discover(configured)
	require.NoError(t, err, "credentials from before the join read the cluster go on working")
	assert.Contains(t, warning, "was not allowed")
	configured.Kubelet = map[string]any{"clusterDNS": []string{address}}
	_, _, warning, err = discover(configured)
	require.NoError(t, err)
	assert.Empty(t, warning)
}
