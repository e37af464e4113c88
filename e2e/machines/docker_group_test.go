package machines_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/volume"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
)

const newNodeImage = "drover-node:new"

func groupOn(os string) string {
	return fmt.Sprintf(`fixed_node_count: 3, strategy: {max_surge: 2}, template: {
  os: %s, max_pods: 17, resources: {platform: container, preset: small},
  system_labels: {node-role.kubernetes.io/worker: "", node-restriction.kubernetes.io/pci: "true"}, kubelet: {kubeReserved: {cpu: 100m}},
  metadata: {labels: {team: web}}, taints: [{key: dedicated, value: web, effect: NO_SCHEDULE}]}`, os)
}

func (s *site) installOnDocker(t *testing.T) *installation {
	d := s.install(t, fmt.Sprintf(`provider: {docker: {host: %q, network: %s, pod_cidr: %s}}
catalog:
  platforms: [{name: container, presets: [{name: small, vcpus: 1, memory_gibibytes: 1}]}]
  images:
    - {kubernetes_version: 1.34.3, infra_version: 1, os: old, platforms: [container], id: %[4]q}
    - {kubernetes_version: 1.34.3, infra_version: 1, os: new, platforms: [container], id: %[5]q}
    - {kubernetes_version: 1.33.1, infra_version: 1, os: old, platforms: [container], id: %[4]q}`,
		engineHost, nodeNetwork, testbed.PodCIDR, nodeImage, newNodeImage))
	t.Cleanup(func() {
		for _, name := range d.containers() {
			s.showLogIfFailed(t, name)
		}
	})
	return d
}

func TestStatusShowsWhyAContainerDoesNotJoin(t *testing.T) {
	t.Parallel()
	for want, spec := range map[string]string{
		"the machine has Kubernetes v1.34.3, and the group wants 1.33": `version: "1.33", template: {`,
		"imageGCHighThresholdPercent":                                  `version: "1.34", template: {kubelet: {imageGCHighThresholdPercent: 500}, `,
	} {
		d := sharedSite(t).installOnDocker(t)
		d.run("apply", "-f", writeFile(t, "group.yaml", fmt.Sprintf(
			"{metadata: {name: %s}, spec: {fixed_node_count: 1, %s os: old, resources: {platform: container, preset: small}}}}", d.name, spec)))
		await(t, "status to say "+want, func() bool { return strings.Contains(d.run("describe", d.name), want) })
		d.run("delete", d.name, "--wait", "--timeout", waitTimeout)
		assert.Empty(t, d.containers())
	}
}

func TestDockerGroupServesThroughARollAndAKillAndLeavesNothing(t *testing.T) {
	t.Parallel()
	s := sharedSite(t)
	s.buildImage(t, newNodeImage, nodeImage, files{"/etc/os-release": []byte("PRETTY_NAME=new\n")})
	d := s.installOnDocker(t)
	report, err := d.command("doctor", "--config", d.config).CombinedOutput()
	require.NoError(t, err, "%s", report)

	d.converge(groupOn("old"))
	old := d.assertJoined(nodeImage)
	assert.Regexp(t, "warn  cluster e2e, DNS: kube-system had no DNS Service", string(report))
	assert.Contains(t, d.run("describe", d.name), "when 3 nodes joined, kube-system had no DNS Service")
	d.deployWeb(3)
	d.assertPodsReachEachOther()

	seen := d.askDuring(func() {
		d.converge(groupOn("new"))
		d.awaitWeb(3)
	})
	rolled := d.assertJoined(newNodeImage)
	t.Logf("Answers by node: %v", seen.answersByNode)
	assert.Empty(t, seen.failures)
	assert.Equal(t, 2, seen.fewestReady, "the budget lets one pod go at a time")
	assert.Subset(t, slices.Collect(maps.Keys(seen.answersByNode)), old)
	for _, pod := range d.awaitWeb(3) {
		assert.Equal(t, "new", d.nodes()[pod.Spec.NodeName].Status.NodeInfo.OSImage)
		assert.Contains(t, seen.answersByNode, pod.Spec.NodeName)
	}

	killed := d.awaitWeb(3)[0].Spec.NodeName
	_, err = s.engine.ContainerKill(t.Context(), killed, client.ContainerKillOptions{})
	require.NoError(t, err)
	await(t, "the killed container to go", func() bool { return !slices.Contains(d.containers(), killed) })
	d.run("rollout", "status", d.name, "--timeout", waitTimeout)
	repaired := d.assertJoined(newNodeImage)
	assert.Subset(t, append(repaired, killed), rolled, "the others stay")
	assert.Contains(t, d.run("events", d.name, "--type", "MachineLost"), killed)

	require.NoError(t, s.plane.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault).Delete(t.Context(), d.name, metav1.DeleteOptions{}))
	d.run("delete", d.name, "--wait", "--timeout", waitTimeout)
	assert.Empty(t, d.containers())
	assert.Empty(t, s.volumes(t, "dev.drover.installation="+d.name))
	assert.Empty(t, d.nodes())
	assert.Empty(t, d.tokens())
}

// assertJoined checks that the group is three Nodes as Drover asked for them, and returns their names.
func (d *installation) assertJoined(image string) []string {
	t := d.t
	t.Helper()
	nodes, known := d.nodes(), d.run("nodes", d.name, "-o", "json")
	names := slices.Sorted(maps.Keys(nodes))
	require.Len(t, names, 3)
	assert.ElementsMatch(t, names, d.containers())
	assert.Len(t, d.volumes(t, "dev.drover.installation="+d.name), 3)
	for name, node := range nodes {
		assert.Contains(t, known, `"docker://`+name+`"`)
		assert.Equal(t, "docker://"+name, node.Spec.ProviderID)
		assert.Subset(t, node.Labels, map[string]string{"team": "web", kube.LabelPreset: "small", corev1.LabelInstanceTypeStable: "container"})
		assert.Subset(t, node.Labels, map[string]string{"node-role.kubernetes.io/worker": "", "node-restriction.kubernetes.io/pci": "true"})
		assert.Contains(t, node.Spec.Taints, corev1.Taint{Key: "dedicated", Value: "web", Effect: corev1.TaintEffectNoSchedule})
		offers := node.Status.Allocatable
		assert.Equal(t, []int64{900, 1 << 30, 17}, []int64{offers.Cpu().MilliValue(), offers.Memory().Value(), offers.Pods().Value()})
		found := d.inspect(t, name)
		assert.Equal(t, image, found.Config.Image)
		assert.Equal(t, []int64{1e9, 1 << 30}, []int64{found.HostConfig.NanoCPUs, found.HostConfig.Memory})
		assert.Regexp(t, "^"+d.name, name, "tokens finds a node by this")
	}
	await(t, "the tokens of joined nodes to go", func() bool { return len(d.tokens()) == 0 })
	return names
}

func (d *installation) assertPodsReachEachOther() {
	pods := d.awaitWeb(3)
	from, to := pods[0], pods[1]
	require.NotEqual(d.t, from.Spec.NodeName, to.Spec.NodeName)
	_, id, _ := strings.Cut(from.Status.ContainerStatuses[0].ContainerID, "://")
	script := fmt.Sprintf("ctr -n k8s.io tasks exec --exec-id ask %s /bin/busybox timeout 20 /bin/busybox wget -q -O - http://%s:8080/", id, to.Status.PodIP)
	assert.Equal(d.t, "ok", d.shell(d.t, from.Spec.NodeName, script))
}

// containers returns the names of the installation's containers, running or not.
func (d *installation) containers() (names []string) {
	list, err := d.engine.ContainerList(context.Background(), client.ContainerListOptions{
		All: true, Filters: client.Filters{}.Add("label", "dev.drover.installation="+d.name),
	})
	require.NoError(d.t, err)
	for _, item := range list.Items {
		names = append(names, item.Labels["dev.drover.node"])
	}
	return names
}

func (s *site) volumes(t *testing.T, label string) []volume.Volume {
	list, err := s.engine.VolumeList(t.Context(), client.VolumeListOptions{Filters: client.Filters{}.Add("label", label)})
	require.NoError(t, err)
	return list.Items
}
