package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
)

// labelProviderID is missing from the instances of earlier releases.
const labelProviderID = "drover-provider-id"

func TestANebiusGroupIsCreatedRolledPreemptedAndDeleted(t *testing.T) {
	t.Parallel()
	cluster := newTenant(t, testbed.SharedControlPlane(t))
	cloud := nebiustest.Start(t, nebiustest.Options{Boot: func(instance *computev1.Instance) {
		assert.NoError(t, cluster.join(instance))
	}})
	d := installOnNebius(t, cluster, cloud)
	converge := func(preset string) []string {
		d.run("apply", "-f", d.file(fmt.Sprintf(`
metadata: {name: %s}
spec:
  fixed_node_count: 2
  strategy: {max_surge: 2}
  template:
    resources: {platform: %s, preset: %s}
    preemptible: {}
    metadata: {labels: {team: red}}
    taints: [{key: cheap, effect: NO_SCHEDULE}]
`, d.group, nebiustest.Platform, preset)))
		d.awaitRollout()
		names := d.nodeNames()
		require.Len(t, names, 2)
		assert.ElementsMatch(t, names, cloud.Names())
		assert.Equal(t, d.providerIDs(), d.servingNodes())
		for _, name := range names {
			assert.Equal(t, preset, cloud.Instance(name).GetSpec().GetResources().GetPreset())
			assert.Equal(t, "nebius://"+cloud.Instance(name).GetMetadata().GetId(), d.kubeNode(name).Spec.ProviderID)
			assert.Equal(t, "red", d.kubeNode(name).Labels["team"])
			d.awaitTaints(name, "cheap:NoSchedule")
		}
		return names
	}

	first := converge(nebiustest.Presets[0])
	cloud.RevokeTokens()
	cloud.Inject("InstanceService/Create", nebiustest.Fault{LoseReply: true},
		nebiustest.Fault{Fail: nebiustest.NoCapacity(), Leave: computev1.InstanceStatus_STOPPED})
	rolled := converge(nebiustest.Presets[1])
	assert.False(t, slices.ContainsFunc(first, func(name string) bool { return slices.Contains(rolled, name) }))

	cloud.Preempt(rolled[0])
	awaitTrue(t, "the preempted instance to be deleted", func() bool { return cloud.Instance(rolled[0]) == nil })
	assert.Contains(t, converge(nebiustest.Presets[1]), rolled[1])
	lost := d.onlyEvent("MachineLost")
	assert.Equal(t, rolled[0], lost.GetNode())
	assert.True(t, lost.GetEvent().GetMachineLost().GetPreempted())

	d.run("delete", d.group, "--timeout", rolloutTimeout)
	assert.Empty(t, cloud.Names())
	assert.Empty(t, d.kubeNodes())
	tokens, err := d.client.CoreV1().Secrets(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{LabelSelector: kube.LabelJoinToken})
	require.NoError(t, err)
	for _, token := range tokens.Items {
		assert.NotContains(t, token.Labels[kube.LabelJoinToken], d.group)
	}
}

func TestANebiusGroupFallsBackToAnotherPlatformWithItsOwnImageAndReturns(t *testing.T) {
	t.Parallel()
	cluster := newTenant(t, testbed.SharedControlPlane(t))
	cloud := nebiustest.Start(t, nebiustest.Options{Boot: func(instance *computev1.Instance) {
		assert.NoError(t, cluster.join(instance))
	}})
	d := installOnNebius(t, cluster, cloud)
	fileWith := func(more string) string {
		return d.file(fmt.Sprintf(`
metadata: {name: %s}
spec:
  fixed_node_count: 1
  %s
  template:
    resources: {platform: cpu-d3, preset: 4vcpu-16gb}
    preemptible: {}
    boot_disk: {size_gibibytes: 100}
    alternatives:
      - {platform: cpu-e2, preset: withdrawn, preemptible: false}
      - {platform: cpu-e2, preset: 8vcpu-32gb, preemptible: false}
`, d.group, more))
	}
	assertInstance := func(want group.Offering, image string) {
		d.awaitFleet(fleet{want: 1})
		require.Equal(t, d.nodeNames(), cloud.Names())
		spec := cloud.Instance(d.nodeNames()[0]).GetSpec()
		assert.Equal(t, want, group.Offering{Platform: spec.GetResources().GetPlatform(), Preset: spec.GetResources().GetPreset(), Preemptible: spec.GetPreemptible() != nil})
		assert.Equal(t, want.Preemptible, spec.GetRecoveryPolicy() == computev1.InstanceRecoveryPolicy_FAIL, "only Drover may bring a preempted machine back")
		assert.Equal(t, image, spec.GetBootDisk().GetManagedDisk().GetSpec().GetSourceImageId())
		assert.EqualValues(t, 100<<30, spec.GetBootDisk().GetManagedDisk().GetSpec().GetSizeBytes())
	}
	d.refused("spec.zones: the cluster's provider, nebius, does not honour zones", "apply", "-f", fileWith("zones: [a, b]"))

	cloud.SellOut(func(spec *computev1.InstanceSpec) bool { return spec.GetPreemptible() != nil })
	d.run("apply", "-f", fileWith(""))

	assertInstance(group.Offering{Platform: "cpu-e2", Preset: "8vcpu-32gb"}, nebiustest.OtherImage)
	d.awaitWait("cpu-e2/withdrawn: the provider calls it invalid")

	cloud.SellOut(nil)

	assertInstance(group.Offering{Platform: "cpu-d3", Preset: "4vcpu-16gb", Preemptible: true}, nebiustest.Image)
}

func TestNebiusNodesWithTheEarlierProviderIDStayBesideNewOnes(t *testing.T) {
	t.Parallel()
	cluster := newTenant(t, testbed.SharedControlPlane(t))
	var upgraded atomic.Bool
	cloud := nebiustest.Start(t, nebiustest.Options{
		Created: func(instance *computev1.Instance) {
			if !upgraded.Load() {
				delete(instance.GetMetadata().GetLabels(), labelProviderID)
			}
		},
		Boot: func(instance *computev1.Instance) { assert.NoError(t, cluster.join(instance)) },
	})
	d := installOnNebius(t, cluster, cloud)
	converge := func(nodes int) {
		d.run("apply", "-f", d.file(fmt.Sprintf(
			"{metadata: {name: %s}, spec: {fixed_node_count: %d, template: {resources: {platform: cpu-d3, preset: 4vcpu-16gb}}}}", d.group, nodes)))
		d.awaitRollout()
	}
	converge(1)
	earlier := d.nodeNames()[0]

	upgraded.Store(true)
	d.restartWith("provisioner")
	converge(2)
	listed := len(cloud.Calls("InstanceService/List"))
	awaitTrue(t, "several lists of the machines", func() bool { return len(cloud.Calls("InstanceService/List")) > listed+8 })

	later := slices.DeleteFunc(d.nodeNames(), func(name string) bool { return name == earlier })[0]
	want := map[string]string{earlier: "nebius://" + nebiustest.Project + "/" + earlier, later: "nebius://" + cloud.Instance(later).GetMetadata().GetId()}
	assert.Equal(t, want, d.providerIDs())
	assert.Equal(t, want, d.servingNodes())
	assert.Empty(t, d.events("MachineLost"))
	assert.Empty(t, d.events("NodeOutdated"))
	assert.Empty(t, cloud.Calls("InstanceService/Delete"))
}

func installOnNebius(t *testing.T, cluster *tenant, cloud *nebiustest.Server) *installation {
	t.Helper()
	d := configure(t, cluster, testbed.StartNATS(t), testbed.StartRedis(t))
	admin, err := clientcmd.BuildConfigFromFlags("", cluster.plane.Kubeconfig)
	require.NoError(t, err)
	version, err := cluster.client.Discovery().ServerVersion()
	require.NoError(t, err)
	release := version.Major + "." + version.Minor + ".0"
	require.NoError(t, os.WriteFile(filepath.Join(d.dir, "ca.crt"), admin.CAData, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(d.dir, "drover.yaml"), fmt.Appendf(nil, `
installation: %s
nats: {url: %q}
redis: {url: %q}
clusters:
  - name: %s
    kubeconfig: %q
    provider:
      nebius: {project_id: %s, endpoint: %q, credentials_file: %q}
    join: {api_server: %q, ca_file: ca.crt}
    defaults: {subnet_id: %s}
    machines: {poll_interval: 0.5s}
    rollout: {out_of_stock_delay: 5s}
    catalog:
      platforms:
        - name: cpu-d3
          presets: [{name: 4vcpu-16gb, vcpus: 4, memory_gibibytes: 16}, {name: 8vcpu-32gb, vcpus: 8, memory_gibibytes: 32}]
        - name: cpu-e2
          presets: [{name: 8vcpu-32gb, vcpus: 8, memory_gibibytes: 32}, {name: withdrawn, vcpus: 4, memory_gibibytes: 16}]
      images:
        - {kubernetes_version: %s, infra_version: 1, os: ubuntu24.04, platforms: [cpu-d3], id: %s}
        - {kubernetes_version: %s, infra_version: 1, os: ubuntu24.04, platforms: [cpu-e2], id: %s}
`, cluster.name, d.nats.URL, d.redis.URL, clusterName, cluster.plane.Kubeconfig,
		nebiustest.Project, cloud.URL, cloud.NewKey(t).CredentialsFile,
		admin.Host, nebiustest.Subnet, release, nebiustest.Image, release, nebiustest.OtherImage), 0o600))
	d.bringUp()
	return d
}

// join registers the Node of an instance. The provider's own tests run the command that finds the provider ID.
func (c *tenant) join(instance *computev1.Instance) error {
	providerID := "nebius://" + instance.GetMetadata().GetId()
	if instance.GetMetadata().GetLabels()[labelProviderID] == "" {
		providerID = "nebius://" + nebiustest.Project + "/" + instance.GetMetadata().GetName()
	}
	return c.boot(instance.GetSpec().GetCloudInitUserData(), providerID)
}
