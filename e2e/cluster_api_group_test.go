package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/command/doctor"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/services"
)

// capiGroup has its Nodes on another API server than the management cluster's.
func capiGroup(t *testing.T, management *testbed.ManagementCluster) {
	s := newCAPISite(t, management, newTenant(t, testbed.SharedControlPlane(t)))
	s.template("Toy", "large", "cpus: 8, lateID: true")
	s.template("Toy", "sold-out", "fail: the rack is full")
	old := s.deployment("old", 2)
	d := installOnClusterAPI(t, s)
	fileWith := func(preset, more string) string {
		return d.file(fmt.Sprintf(`{metadata: {name: %s}, spec: {fixed_node_count: 2, adopt: {node_selector: {pool: %[1]s}}, zones: [north, south],
  template: {resources: {platform: cpu, preset: %s}}, %s}}`, d.group, preset, more))
	}
	d.refused("spec.auto_repair.action: RESTART restarts machines", "apply", "-f", fileWith("small", "auto_repair: {action: RESTART}"))

	output, _ := d.doctor(nil)
	assert.Contains(t, output, "ok    cluster e2e, management cluster: ")
	assert.Contains(t, output, "ok    cluster e2e, provider cluster_api: ")
	output, _ = d.doctor([]string{"namespace: " + s.name, "namespace: default"}, "--service", "provisioner")
	assert.Contains(t, output, "FAIL  cluster e2e, management cluster: the provisioner may not get clusters.cluster.x-k8s.io in default")

	d.run("apply", "-f", fileWith("small", ""))
	d.awaitRollout()
	d.awaitEvents("MachineIdentified", 2)
	s.awaitReplicas("old", 0)
	s.assertNoneReplaced(2)
	assert.Equal(t, map[string]string{old[0].Name: old[0].ProviderID, old[1].Name: old[1].ProviderID}, d.providerIDs())
	s.delete("MachineDeployment", "old")
	d.deploy(2, 1)

	d.run("apply", "-f", fileWith("large", "strategy: {max_surge: 2}"))
	d.awaitRollout()
	d.awaitServing(workload, 2)
	rolled := d.nodeNames()
	assert.ElementsMatch(t, append([]string{"master"}, rolled...), s.hosts.Hosts())
	var zones []string
	for _, name := range rolled {
		assert.Equal(t, name, s.awaitNodeOf(name).Name, "Cluster API finds the Node")
		assert.Equal(t, "8", fieldOf(s.get("ToyMachine", name), "spec.cpus"))
		zones = append(zones, fieldOf(s.get("Machine", name), "spec.failureDomain"))
	}
	assert.ElementsMatch(t, []string{"north", "south"}, zones)

	d.run("apply", "-f", fileWith("sold-out", ""))
	assert.Equal(t, "JoinFailing", d.awaitWait("InstanceCreateFailed: the rack is full").GetCode())
	d.run("apply", "-f", fileWith("large", ""))
	d.awaitRollout()
	assert.ElementsMatch(t, rolled, d.nodeNames())
	s.assertNoneLeftBut(rolled...)
	assert.Empty(t, d.events("MachineLost"))

	d.kubectl("delete", "deployment,poddisruptionbudget", workload)
	d.run("delete", d.group, "--timeout", rolloutTimeout)
	s.assertNoneLeftBut()
	assert.Empty(t, d.kubeNodes())
	for _, name := range rolled {
		s.awaitNothingLeftOf(name)
	}
}

func (s *capiSite) assertNoneLeftBut(workers ...string) {
	s.t.Helper()
	for _, kind := range []string{"Machine", "ToyMachine"} {
		var names []string
		for _, o := range s.list(kind, "") {
			names = append(names, o.GetName())
		}
		assert.ElementsMatch(s.t, append([]string{"master"}, workers...), names, kind)
	}
}

func installOnClusterAPI(t *testing.T, s *capiSite) *installation {
	t.Helper()
	plane := s.workload.plane
	d := configure(t, s.workload, testbed.StartNATS(t), testbed.StartRedis(t))
	version, err := plane.Client.Discovery().ServerVersion()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(d.dir, "drover.yaml"), fmt.Appendf(nil, `
installation: %s
nats: {url: %q}
redis: {url: %q}
clusters:
  - name: %s
    kubeconfig: %q
    provider:
      cluster_api: {namespace: %[1]s, cluster_name: %[1]s, kubeconfig: %[6]q}
    join: {api_server: %q, ca_file: %q}
    machines: {poll_interval: 0.5s}
    catalog:
      platforms:
        - name: cpu
          presets:
            - {name: small, vcpus: 2, memory_gibibytes: 4}
            - {name: large, vcpus: 8, memory_gibibytes: 32}
            - {name: sold-out, vcpus: 16, memory_gibibytes: 64}
      images:
        - {kubernetes_version: %s.%s.0, infra_version: 1, os: linux, platforms: [cpu], id: "ToyMachineTemplate/{preset}"}
`, s.name, d.nats.URL, d.redis.URL, clusterName, plane.Kubeconfig, s.kubeconfig, plane.URL(), plane.CAFile(), version.Major, version.Minor), 0o600))
	d.bringUp()
	return d
}

func TestChartGrantsTheManagementRoleOnlyInItsOwnCluster(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cluster, settings string
		manages           bool
	}{
		"the cluster manages itself": {"", "", true},
		"it manages another":         {"kubeconfig: secret/prod/value,", "in_cluster: true", true},
		"another manages it":         {"", "kubeconfig: secret/management/value", false},
		"another manages itself":     {"kubeconfig: secret/prod/value,", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			m := renderChart(t, fmt.Sprintf(`{soleTenancy: false, config: {installation: acme, clusters: [{name: prod, %s
  provider: {cluster_api: {namespace: fleet, cluster_name: prod, %s}},
  catalog: {platforms: [{name: cpu, presets: [{name: small, vcpus: 1, memory_gibibytes: 1}]}],
    images: [{kubernetes_version: 1.34.1, infra_version: 1, os: linux, platforms: [cpu], id: "ToyMachineTemplate/{preset}"}]}}]}}`, c.cluster, c.settings))
			cluster := m.config(t).GetClusters()[0]
			for _, service := range services.Names() {
				var needed []kube.Permission
				if c.cluster == "" {
					needed = doctor.Role(service, cluster, false)
				}
				if c.manages && service == "provisioner" {
					needed = append(needed, doctor.ManagementRole(cluster.GetProvider().GetClusterApi())...)
				}
				pod := m.pods()[service].Spec
				assert.ElementsMatch(t, needed, m.grantedTo(pod.ServiceAccountName), service)
				assert.Equal(t, new(len(needed) > 0), pod.AutomountServiceAccountToken, service)
				mounted := service == "provisioner" && cluster.GetProvider().GetClusterApi().GetKubeconfig() != ""
				assert.Equal(t, mounted, slices.Contains(secretsOf(m.pods()[service]), "management/value"), service)
			}
		})
	}
}
