package onboard

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// systemDomains are those whose labels the kubelet or a controller sets, with their subdomains. In a template they
// would go stale, or make another tool take a new Node for its own.
var systemDomains = []string{
	"drover.dev", "beta.kubernetes.io", "node.kubernetes.io", "volumes.kubernetes.io", "storage.kubernetes.io", "cloudprovider.kubernetes.io",
	"karpenter.sh", "karpenter.k8s.aws", "karpenter.azure.com", "cluster.x-k8s.io", "kops.k8s.io",
	"eks.amazonaws.com", "eksctl.io", "k8s.aws", "k8s.amazonaws.com", "vpc.amazonaws.com", "cloud.google.com", "gke.io", "kubernetes.azure.com", "nebius.com",
	"nvidia.com", "kubevirt.io", "k3s.io", "rke2.io", "cattle.io", "hetzner.cloud", "kwok.x-k8s.io",
}

// usersDomains are those under systemDomains that are meant for a user's own labels.
var usersDomains = []string{"node.cluster.x-k8s.io"}

var systemKeys = []string{
	corev1.LabelHostname, corev1.LabelOSStable, corev1.LabelArchStable, corev1.LabelTopologyZone,
	"agentpool", "storageprofile", "storagetier", "k8s.io/cloud-provider-aws",
}

func inDomains(key string, domains []string) bool {
	domain, _, hasDomain := strings.Cut(key, "/")
	return hasDomain && slices.ContainsFunc(domains, func(listed string) bool { return domain == listed || strings.HasSuffix(domain, "."+listed) })
}

// isSystemLabel reports whether a label is not the user's to set.
func isSystemLabel(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	ofCSIDriver := slices.Contains(strings.Split(domain, "."), "csi") && domain != key
	return slices.Contains(systemKeys, key) || ofCSIDriver || inDomains(key, systemDomains) && !inDomains(key, usersDomains)
}

// labelsForNewNodes returns the user's labels that all Nodes share, and the keys of those that are only some Nodes' own.
func labelsForNewNodes(nodes []*corev1.Node) (shared map[string]string, perNode []string) {
	shared, perNode = common(nodes, func(node *corev1.Node) map[string]string {
		labels := maps.Clone(node.Labels)
		maps.DeleteFunc(labels, func(key, _ string) bool { return isSystemLabel(key) })
		return labels
	})
	// With a single Node there is nothing to compare, so a label counts as per-Node if it holds the Node's name or address.
	for _, key := range slices.Sorted(maps.Keys(shared)) {
		if value := shared[key]; len(nodes) == 1 && value != "" && (value == nodes[0].Name || isAt(nodes[0], value)) {
			delete(shared, key)
			perNode = append(perNode, key)
		}
	}
	return shared, perNode
}

// common returns the entries that all Nodes have.
func common[V comparable](nodes []*corev1.Node, entries func(*corev1.Node) map[string]V) (shared map[string]V, others []string) {
	shared = maps.Clone(entries(nodes[0]))
	seen := map[string]bool{}
	for _, node := range nodes {
		own := entries(node)
		maps.DeleteFunc(shared, func(key string, value V) bool { ownValue, has := own[key]; return !has || ownValue != value })
		for key := range own {
			seen[key] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(seen)) {
		if _, isShared := shared[key]; !isShared {
			others = append(others, key)
		}
	}
	return shared, others
}

// transientTaints are key prefixes of taints that reflect a Node's current state. A new node that registered with one would keep it.
var transientTaints = []string{
	"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "drover.dev/", "karpenter.sh/", "node.cluster.x-k8s.io/",
	"ToBeDeletedByClusterAutoscaler", "DeletionCandidateOfClusterAutoscaler",
	"startup-taint.cluster-autoscaler.kubernetes.io/", "status-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/",
	"weave.works/kured", "aws-node-termination-handler/", "cloud.google.com/impending-node-termination",
}

// permanentTaints returns a Node's taints by their text.
func permanentTaints(node *corev1.Node) map[string]corev1.Taint {
	taints := map[string]corev1.Taint{}
	for _, taint := range node.Spec.Taints {
		// Network plugins and CSI drivers remove a taint with this ending once their agent runs.
		transient := strings.HasSuffix(taint.Key, "/agent-not-ready") ||
			slices.ContainsFunc(transientTaints, func(start string) bool { return strings.HasPrefix(taint.Key, start) })
		if !transient {
			taints[taint.ToString()] = corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect}
		}
	}
	return taints
}
