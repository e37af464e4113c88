package onboard

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// node returns a Node of 4 CPUs and 16 GiB. A trait is a label as key=value, or a taint as key=value:Effect.
func node(name string, traits ...string) *corev1.Node {
	n := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux"}},
		Status: corev1.NodeStatus{
			Capacity:  corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("15990Mi"), "pods": resource.MustParse("110")},
			NodeInfo:  corev1.NodeSystemInfo{KubeletVersion: "v1.34.1", OSImage: "Ubuntu 24.04.1 LTS"},
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalDNS, Address: name + ".test"}},
		},
	}
	for _, trait := range traits {
		key, rest, _ := strings.Cut(trait, "=")
		if value, effect, isTaint := strings.Cut(rest, ":"); isTaint {
			n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)})
		} else {
			n.Labels[key] = value
		}
	}
	return n
}

func larger(n *corev1.Node) *corev1.Node {
	n.Status.Capacity["cpu"] = resource.MustParse("8")
	return n
}

func running(version string, n *corev1.Node) *corev1.Node {
	n.Status.NodeInfo.KubeletVersion = version
	return n
}

func clusterOf(nodes ...*corev1.Node) *cluster {
	return &cluster{version: utilversion.MustParseGeneric("1.34.2"), nodes: nodes}
}

func membersOf(drafts []*groupDraft) map[string]string {
	members := map[string]string{}
	for _, d := range drafts {
		members[d.name] = strings.Join(distinct(d.nodes, nameOf), " ")
	}
	return members
}

func TestADraftHasWhatItsNodesShareAndTheUserOwns(t *testing.T) {
	shared := []string{
		"karpenter.sh/nodepool=Batch_Jobs", "karpenter.sh/capacity-type=spot", "team=data", "node-role.kubernetes.io/worker=", "kueue.x-k8s.io/flavor=a",
		"topology.kubernetes.io/zone=north", "node.kubernetes.io/instance-type=m5.xlarge", "beta.kubernetes.io/arch=amd64",
		"feature.node.kubernetes.io/cpu-pstate=true", "topology.ebs.csi.aws.com/zone=north",
		"dedicated=batch:NoSchedule", "node.kubernetes.io/unschedulable=:NoSchedule", "node.cilium.io/agent-not-ready=:NoExecute",
	}
	drafts := draftGroups(clusterOf(node("a", append(shared, "rack=1", "id=a")...), node("b", append(shared, "rack=2", "id=b")...)), nil)

	require.Len(t, drafts, 1)
	text, err := drafts[0].document()
	require.NoError(t, err)
	assert.Equal(t, `# 2 Nodes: a, b
# Warning: its Nodes are in the pool Batch_Jobs of Karpenter. Stop that from managing them first, without deleting them, or the two will fight.
# New nodes won't have the label karpenter.sh/nodepool, so change the pods that select it.
# New nodes won't have these labels, which differ from Node to Node: id, rack
metadata:
  name: batch-jobs
spec:
  version: "1.34"
  fixed_node_count: 2
  template:
    metadata:
      labels:
        team: data
    taints:
      - key: dedicated
        value: batch
        effect: NO_SCHEDULE
    resources:
      platform: m5.xlarge
      preset: 4vcpu-16gb
    max_pods: 110
    system_labels:
      kueue.x-k8s.io/flavor: a
      node-role.kubernetes.io/worker: ""
  zone: north
  adopt:
    node_selector:
      karpenter.sh/nodepool: Batch_Jobs
`, text)

	alone := draftGroups(clusterOf(node("a", "id=a", "team=data")), nil)[0]
	assert.Equal(t, map[string]string{"team": "data"}, alone.group.GetSpec().GetTemplate().GetMetadata().GetLabels())
}

func TestNodesAreGroupedByPoolOrElseByWhatATemplateSays(t *testing.T) {
	const zone = "topology.kubernetes.io/zone="
	released, ofClusterAPI := node("released"), node("capi")
	released.Annotations = map[string]string{kube.AnnotationReleased: ""}
	ofClusterAPI.Annotations = map[string]string{annotationClusterAPIOwner: "md-0-x7k2p"}
	c := clusterOf(
		node("cp1", rolePrefix+"control-plane="), node("cp2", rolePrefix+"master=:NoSchedule"), node("cp3", rolePrefix+"controlplane=true"),
		node("cp4", rolePrefix+"etcd=true"), node("windows", "kubernetes.io/os=windows"), released, ofClusterAPI,
		node("ours", "drover.dev/node-group-id=x", "drover.dev/node-group=ingress"),
		node("e1", "eks.amazonaws.com/nodegroup=web", zone+"a"), node("e2", "eks.amazonaws.com/nodegroup=web", zone+"b", "debug=:NoSchedule"),
		larger(node("e3", "eks.amazonaws.com/nodegroup=web", zone+"a")),
		node("i1", rolePrefix+"ingress="), node("w1", zone+"a"), node("w2", zone+"a", "node.kubernetes.io/unreachable=:NoExecute"),
		node("w3", zone+"b"), node("w4", zone+"b", "dedicated=:NoSchedule"),
	)

	assert.Equal(t, map[string]string{
		"md-0-x7k2p": "capi", "web-4vcpu-16gb": "e1 e2", "web-8vcpu-16gb": "e3", "ingress-2": "i1", "workers-a": "w1 w2", "workers-b": "w3", "workers-b-2": "w4",
	}, membersOf(draftGroups(c, nil)))
}

func TestEachSelectorMatchesExactlyItsNodesOnceItsCommandHasRun(t *testing.T) {
	traits := []string{
		"team=a", "team=b", "disk=ssd", rolePrefix + "worker=", rolePrefix + "control-plane=", "topology.kubernetes.io/zone=a",
		"agentpool=one", "agentpool=two", "dedicated=:NoSchedule", "drover.dev/node-group-id=x", "drover.dev/preset=old", labelAdopt + "=workers",
	}
	var byLabels, byCommand int
	for seed := range uint64(300) {
		random, c := rand.New(rand.NewPCG(seed, 0)), clusterOf()
		for i := range 1 + random.IntN(20) {
			var own []string
			for _, trait := range traits {
				if random.IntN(6) == 0 {
					own = append(own, trait)
				}
			}
			c.nodes = append(c.nodes, node(fmt.Sprintf("n%02d", i), own...))
		}
		drafts := draftGroups(c, nil)
		for _, d := range drafts {
			if strings.Contains(strings.Join(d.comments, ""), "kubectl label --overwrite nodes "+strings.Join(distinct(d.nodes, nameOf), " ")+" ") {
				byCommand++
				for _, n := range d.nodes {
					maps.Copy(n.Labels, d.group.GetSpec().GetAdopt().GetNodeSelector())
				}
			} else {
				byLabels++
			}
		}
		var drafted []*corev1.Node
		for _, d := range drafts {
			matched := matching(c.nodes, d.group.GetSpec().GetAdopt().GetNodeSelector())
			require.Equal(t, distinct(d.nodes, nameOf), distinct(matched, nameOf), "seed %d, group %s", seed, d.name)
			require.NotContains(t, d.group.GetSpec().GetAdopt().GetNodeSelector(), "drover.dev/preset")
			drafted = append(drafted, d.nodes...)
		}
		require.ElementsMatch(t, c.workers(), drafted, "seed %d", seed)
		require.Len(t, membersOf(drafts), len(drafts), "seed %d: the names differ", seed)
	}
	assert.NotZero(t, byLabels)
	assert.NotZero(t, byCommand)
}

func TestDraftsFitTheConfiguration(t *testing.T) {
	c := clusterOf(running("v1.32.4", node("a", "topology.kubernetes.io/zone=north")))
	settings := &configv1.Cluster{Name: "lab", Catalog: &v1.Catalog{
		Platforms: []*v1.Platform{{Name: "rack", Presets: []*v1.Preset{{Name: "tiny", Vcpus: 1, MemoryGibibytes: 1}, {Name: "small", Vcpus: 4, MemoryGibibytes: 16}}}},
		Images:    []*v1.Image{{KubernetesVersion: "1.33.0", Platforms: []string{"rack"}}, {KubernetesVersion: "1.35.0", Platforms: []string{"rack"}}},
	}}
	settings.Provider = &configv1.Provider{Kind: &configv1.Provider_Docker{}}
	d := draftGroups(c, settings)[0]
	assert.Equal(t, "lab", d.group.GetMetadata().GetParentId())
	assert.Equal(t, "rack/small", d.size.String())
	assert.Equal(t, "1.33", d.group.GetSpec().GetVersion())
	assert.Equal(t, []string{"its Nodes run Kubernetes 1.32, and their successors will run 1.33."}, d.warnings)
	assert.Empty(t, d.group.GetSpec().GetZone())
	assert.Equal(t, map[string]string{corev1.LabelTopologyZone: "north"}, d.group.GetSpec().GetTemplate().GetSystemLabels())

	assert.Contains(t, draftGroups(clusterOf(larger(node("a"))), settings)[0].warnings[0], "the catalog has no size like cpu/8vcpu-16gb")

	pool := &configv1.SshProvider{Hosts: []*configv1.SshHost{{Address: "a.test:22", Platform: "rack", Preset: "tiny", Zone: "north"}}}
	settings.Provider = &configv1.Provider{Kind: &configv1.Provider_Ssh{Ssh: pool}}
	d = draftGroups(c, settings)[0]
	assert.Equal(t, "rack/tiny", d.size.String())
	assert.Equal(t, "north", d.group.GetSpec().GetZone())
	assert.EqualValues(t, 1, d.group.GetSpec().GetStrategy().GetMaxUnavailable().GetCount())

	pool.Hosts = append(pool.Hosts, &configv1.SshHost{Address: "spare.test", Platform: "rack", Preset: "tiny", Zone: "north"})
	assert.Nil(t, draftGroups(c, settings)[0].group.GetSpec().GetStrategy())
}

func TestAPresetOfAnotherArchitectureReplacesNoNode(t *testing.T) {
	platform := func(name, architecture string) *v1.Platform {
		return &v1.Platform{Name: name, Presets: []*v1.Preset{{Name: "4vcpu-16gb", Vcpus: 4, MemoryGibibytes: 16, Architecture: architecture}}}
	}
	settings := clusterConfig{&configv1.Cluster{Catalog: &v1.Catalog{Platforms: []*v1.Platform{platform("intel", ""), platform("ampere", "arm64")}}}}
	assert.Equal(t, "ampere", settings.sizeOf(node("a", "kubernetes.io/arch=arm64")).platform)

	misnamed := settings.sizeOf(node("a", "kubernetes.io/arch=arm64", "node.kubernetes.io/instance-type=intel"))
	assert.Contains(t, settings.whyNoReplacement(misnamed, ""), "its Nodes are arm64")
}

func TestMemoryIsRoundedToWhatWasBought(t *testing.T) {
	for capacity, want := range map[string]int32{"0": 1, "1963Mi": 2, "15990Mi": 16, "16Gi": 16, "64300Mi": 64, "201500Mi": 200, "503Gi": 512, "1574Gi": 1600} {
		assert.Equal(t, want, nominalGibibytes(new(resource.MustParse(capacity)).Value()), capacity)
	}
}

func TestOnlyAMachineSetUnderClusterAPIIsLeftToDroverToTakeOver(t *testing.T) {
	clusterAPI := &configv1.Provider{Kind: &configv1.Provider_ClusterApi{ClusterApi: &configv1.ClusterApiProvider{}}}
	for _, c := range []struct {
		provider        *configv1.Provider
		ownerKind, want string
	}{
		{clusterAPI, "MachineSet", "Drover takes their Machines out of it"},
		{clusterAPI, "MachinePool", "Stop that from managing them first"},
		{&configv1.Provider{Kind: &configv1.Provider_Aws{Aws: &configv1.AwsProvider{}}}, "MachineSet", "Stop that from managing them first"},
	} {
		n := node("a")
		n.Annotations = map[string]string{"cluster.x-k8s.io/owner-name": "md-0", "cluster.x-k8s.io/owner-kind": c.ownerKind}
		d := draftGroups(clusterOf(n), &configv1.Cluster{Provider: c.provider})[0]
		assert.Contains(t, strings.Join(d.warnings, "\n"), "the pool md-0 of Cluster API. "+c.want)
	}
}
