package onboard

import (
	"cmp"
	"slices"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

func (f *providerFlags) defineClusterAPIFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.clusterAPI.Namespace, "cluster-api-namespace", "", "the `namespace` of the Cluster object (default: from the Nodes' annotations)")
	flags.StringVar(&f.clusterAPI.ClusterName, "cluster-api-name", "", "the `name` of the Cluster object (default: from the Nodes' annotations)")
	flags.StringVar(&f.clusterAPI.Kubeconfig, "cluster-api-kubeconfig", "", "the management cluster's kubeconfig `file` (default: the cluster's own)")
	flags.StringVar(&f.clusterAPI.Context, "cluster-api-context", "", "the management cluster's `context` in that kubeconfig")
}

func (d *configDraft) fillClusterAPI(cluster *configv1.Cluster) error {
	settings := &d.flags.clusterAPI
	settings.Namespace = cmp.Or(settings.GetNamespace(), commonAnnotation(d.cluster.nodes, "cluster.x-k8s.io/cluster-namespace"))
	settings.ClusterName = cmp.Or(settings.GetClusterName(), commonAnnotation(d.cluster.nodes, "cluster.x-k8s.io/cluster-name"))
	d.require("provider.cluster_api.namespace", "cluster-api-namespace", settings.GetNamespace() != "")
	d.require("provider.cluster_api.cluster_name", "cluster-api-name", settings.GetClusterName() != "")

	file := settings.GetKubeconfig()
	settings.Kubeconfig = d.existingFile("cluster-api-kubeconfig", file)
	if file != "" && settings.GetContext() == "" {
		// The context is written down, as the cluster's own is. A file that is yet to come has had its warning.
		if management, err := (kubeFlags{kubeconfig: file}).load(); err == nil {
			settings.Context = management.name
		}
	}
	if file == "" && settings.GetContext() == "" {
		d.warnf("the cluster is taken to be its own management cluster; if it isn't, set provider.cluster_api.kubeconfig (--cluster-api-kubeconfig)")
	}
	cluster.Provider = &configv1.Provider{Kind: &configv1.Provider_ClusterApi{ClusterApi: settings}}
	return nil
}

// commonAnnotation returns the value on which all Nodes that have the annotation agree, or "".
func commonAnnotation(nodes []*corev1.Node, key string) string {
	values := distinct(nodes, func(node *corev1.Node) string { return node.Annotations[key] })
	if values = slices.DeleteFunc(values, func(value string) bool { return value == "" }); len(values) == 1 {
		return values[0]
	}
	return ""
}
