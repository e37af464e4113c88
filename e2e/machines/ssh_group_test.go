package machines_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
)

func groupOnRack(size int, os string) string {
	return fmt.Sprintf(`fixed_node_count: %d, strategy: {max_surge: 0, max_unavailable: 1}, maintenance: {policy: RESTART_IN_PLACE},
  template: {os: %s, resources: {platform: rack, preset: small}}`, size, os)
}

func TestSSHHostsJoinAreReusedAndRebootAndAChangedKeyIsRefused(t *testing.T) {
	t.Parallel()
	s, pool := sharedSite(t), startSSHPool(t, 3)
	changed := pool.containers[pool.config.GetHosts()[0].GetAddress()]
	// sshd reads its key again for each connection.
	s.shell(t, changed, "cat >/etc/ssh/host_key <<END\n"+newKeyPair(t).private+"END")
	settings, err := protojson.Marshal(pool.config)
	require.NoError(t, err)
	kubelet, err := json.Marshal(kubeletInContainer)
	require.NoError(t, err)
	d := s.installJoining(t, "kubelet_config_file: "+writeFile(t, "kubelet.yaml", string(kubelet)), fmt.Sprintf(`provider: {ssh: %s}
catalog:
  platforms: [{name: rack, presets: [{name: small, vcpus: 1, memory_gibibytes: 1}]}]
  images:
    - {kubernetes_version: %s, infra_version: 1, os: one, platforms: [rack]}
    - {kubernetes_version: %[2]s, infra_version: 1, os: two, platforms: [rack]}`, settings, pool.kubeletVersion(t)))

	d.converge(groupOnRack(2, "one"))
	before := d.hostsOfNodes()
	require.Len(t, before, 2)
	address := slices.Sorted(maps.Keys(before))[0]
	d.runOnHostNetwork(before[address])
	await(t, "the pod to answer", func() bool { return ask(address) == nil })

	d.converge(groupOnRack(2, "two"))
	after := d.hostsOfNodes()
	assert.ElementsMatch(t, slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	assert.NotEqual(t, before[address], after[address])
	assert.Error(t, ask(address))

	host := pool.containers[address]
	started := s.inspect(t, host).State.StartedAt
	d.run("maintain", after[address], "--timeout", waitTimeout)
	assert.NotEqual(t, started, s.inspect(t, host).State.StartedAt)
	assert.Equal(t, after, d.hostsOfNodes())

	d.run("scale", d.name, "3")
	await(t, "the group to name the changed key", func() bool { return strings.Contains(d.run("describe", d.name), "its host key has changed") })
	diagnosis, err := d.command("doctor", "--config", d.config).CombinedOutput()
	assert.Error(t, err)
	assert.Regexp(t, "ok    cluster e2e, join: .*\nwarn  cluster e2e, DNS: .*no DNS Service.*\nok    cluster e2e, join roles: .*\nFAIL  cluster e2e, provider ssh: .*its host key has changed", string(diagnosis))

	d.run("delete", d.name, "--timeout", waitTimeout)
	assert.Empty(t, d.nodes())
	assert.Empty(t, d.tokens())
	for _, host := range pool.containers {
		assert.Empty(t, s.shell(t, host, "test ! -e /etc/drover && ! pidof kubelet && ctr --namespace k8s.io containers list --quiet && (ls /var/lib/kubelet 2>/dev/null || true)"))
	}
}

func TestAnSSHGroupTakesTheZonesAndTypesThatThePoolHas(t *testing.T) {
	t.Parallel()
	s, pool := sharedSite(t), startSSHPool(t, 3)
	hosts := pool.config.GetHosts()
	hosts[0].Zone, hosts[0].Platform, hosts[0].Preset, hosts[1].Zone = "row-b", "blade", "large", "row-b"
	settings, err := protojson.Marshal(pool.config)
	require.NoError(t, err)
	kubelet, err := json.Marshal(kubeletInContainer)
	require.NoError(t, err)
	d := s.installJoining(t, "kubelet_config_file: "+writeFile(t, "kubelet.yaml", string(kubelet)), fmt.Sprintf(`provider: {ssh: %s}
catalog:
  platforms:
    - {name: rack, presets: [{name: small, vcpus: 1, memory_gibibytes: 1}]}
    - {name: blade, presets: [{name: large, vcpus: 2, memory_gibibytes: 2}]}
  images: [{kubernetes_version: %s, infra_version: 1, os: one, platforms: [rack, blade]}]`, settings, pool.kubeletVersion(t)))
	assertEveryHostHasItsNode := func() {
		nodes := d.nodes()
		require.Len(t, nodes, len(hosts))
		for _, node := range nodes {
			i := slices.IndexFunc(hosts, func(h *configv1.SshHost) bool {
				return strings.HasPrefix(node.Spec.ProviderID, "ssh://"+h.GetAddress()+":")
			})
			require.NotEqual(t, -1, i, node.Spec.ProviderID)
			assert.Subset(t, node.Labels, map[string]string{
				corev1.LabelTopologyZone: hosts[i].GetZone(), corev1.LabelInstanceTypeStable: hosts[i].GetPlatform(), kube.LabelPreset: hosts[i].GetPreset(),
			})
		}
	}

	d.converge(`fixed_node_count: 3, zones: [row-a, row-b, row-c], strategy: {max_surge: 0, max_unavailable: 1},
  template: {resources: {platform: rack, preset: small}, alternatives: [{platform: blade, preset: large}]}`)

	assertEveryHostHasItsNode()
	assert.Contains(t, d.run("describe", d.name), "the pool has no host of rack small in zone row-c")

	// Each host is the only one of its kind, so a successor has to find its predecessor's.
	before := d.nodes()
	d.run("rollout", "restart", d.name)
	d.run("rollout", "status", d.name, "--timeout", waitTimeout)

	assertEveryHostHasItsNode()
	for name := range d.nodes() {
		assert.NotContains(t, before, name)
	}
	d.run("delete", d.name, "--timeout", waitTimeout)
}

// hostsOfNodes returns the group's nodes by their hosts' addresses.
func (d *installation) hostsOfNodes() map[string]string {
	hosts := map[string]string{}
	for name, node := range d.nodes() {
		address, _, _ := strings.Cut(strings.TrimPrefix(node.Spec.ProviderID, "ssh://"), ":")
		hosts[address] = name
		assert.Equal(d.t, "row-a", node.Labels[corev1.LabelTopologyZone])
	}
	return hosts
}

// runOnHostNetwork starts a DaemonSet's pod. No drain removes that, so only the host's reset ends it.
func (d *installation) runOnHostNetwork(node string) {
	labels := map[string]string{"agent": d.name}
	_, err := d.plane.Client.AppsV1().DaemonSets(metav1.NamespaceDefault).Create(d.t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: d.name},
		Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec: corev1.PodSpec{
				NodeSelector: map[string]string{corev1.LabelHostname: node}, HostNetwork: true,
				Containers: []corev1.Container{{Name: "web", Image: webImage, ImagePullPolicy: corev1.PullNever}},
			},
		}},
	}, metav1.CreateOptions{})
	require.NoError(d.t, err)
}
