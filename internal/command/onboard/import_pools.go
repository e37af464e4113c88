package onboard

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
)

// poolLabel is a label by which another tool keeps its pools apart.
type poolLabel struct{ key, manager string }

var poolLabels = []poolLabel{
	{"karpenter.sh/nodepool", "Karpenter"},
	{"karpenter.sh/provisioner-name", "Karpenter"},
	{"cluster.x-k8s.io/deployment-name", "Cluster API"},
	{"topology.cluster.x-k8s.io/deployment-name", "Cluster API"},
	{"cluster.x-k8s.io/pool-name", "Cluster API"},
	{"kops.k8s.io/instancegroup", "kOps"},
	{"eks.amazonaws.com/nodegroup", "EKS"},
	{"alpha.eksctl.io/nodegroup-name", "EKS"},
	{"cloud.google.com/gke-nodepool", "GKE"},
	{"kubernetes.azure.com/agentpool", "AKS"},
	{"agentpool", "AKS"},
	{"nebius.com/node-group-id", "Nebius"},
}

// These name a Node's MachineSet or MachinePool. By default Cluster API puts no pool label on a Node.
const (
	annotationClusterAPIOwner     = "cluster.x-k8s.io/owner-name"
	annotationClusterAPIOwnerKind = "cluster.x-k8s.io/owner-kind"
)

// pool is another tool's group of Nodes. Its zero value is none.
type pool struct {
	poolLabel

	name string
}

func poolOf(node *corev1.Node) pool {
	for _, label := range poolLabels {
		if name := node.Labels[label.key]; name != "" {
			return pool{label, name}
		}
	}
	// An annotation can hold any text, and this one ends up in comments.
	if name := cleanName(node.Annotations[annotationClusterAPIOwner], ""); name != "" {
		return pool{poolLabel{manager: "Cluster API"}, name}
	}
	return pool{}
}

func rolesOf(node *corev1.Node) (roles []string) {
	for _, key := range slices.Sorted(maps.Keys(node.Labels)) {
		if role, isRole := strings.CutPrefix(key, rolePrefix); isRole {
			roles = append(roles, role)
		}
	}
	return roles
}

// partition sorts Nodes into those that one template can describe. A pool of several sizes is split, because a group has
// one size, and would replace a large machine with a small one.
func partition(nodes []*corev1.Node, sizeOf func(*corev1.Node) size) [][]*corev1.Node {
	sets := map[string][]*corev1.Node{}
	for _, node := range nodes {
		key := fmt.Sprint(poolOf(node), sizeOf(node).String())
		if poolOf(node) == (pool{}) {
			key += fmt.Sprintf("%q %q %q", zoneOf(node), rolesOf(node), slices.Sorted(maps.Keys(permanentTaints(node))))
		}
		sets[key] = append(sets[key], node)
	}
	return slices.SortedFunc(maps.Values(sets), func(a, b []*corev1.Node) int { return strings.Compare(a[0].Name, b[0].Name) })
}

// nameGroups names each draft after its pool or its roles, and adds the size and the zone if names would collide.
// It avoids the names of Drover's groups in the cluster, because applying the draft would overwrite such a group.
func nameGroups(drafts []*groupDraft, c *cluster) {
	for _, d := range drafts {
		d.name = cleanName(poolOf(d.nodes[0]).name, cleanName(strings.Join(rolesOf(d.nodes[0]), "-"), "workers"))
	}
	disambiguate(drafts, func(d *groupDraft) string { return d.size.preset })
	disambiguate(drafts, func(d *groupDraft) string { return d.size.platform })
	disambiguate(drafts, func(d *groupDraft) string { return commonZone(d.nodes) })
	taken := map[string]bool{}
	for _, node := range c.nodes {
		taken[node.Labels[kube.LabelGroup]] = true
	}
	for _, d := range drafts {
		const longest = 54
		stem := strings.TrimRight(d.name[:min(len(d.name), longest)], "-")
		d.name = stem
		for n := 2; taken[d.name]; n++ {
			d.name = fmt.Sprintf("%s-%d", stem, n)
		}
		taken[d.name] = true
	}
}

func disambiguate(drafts []*groupDraft, detail func(*groupDraft) string) {
	byName := map[string][]*groupDraft{}
	for _, d := range drafts {
		byName[d.name] = append(byName[d.name], d)
	}
	for _, same := range byName {
		if slices.ContainsFunc(same, func(d *groupDraft) bool { return detail(d) != detail(same[0]) }) {
			for _, d := range same {
				d.name = strings.TrimSuffix(d.name+"-"+cleanName(detail(d), ""), "-")
			}
		}
	}
}
