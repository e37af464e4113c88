package serve

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/services"
)

// keepClusters leaves only the named clusters in the settings, or all if none is named. A process then needs the
// credentials of no other.
func keepClusters(settings *configv1.Config, service string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	if service == allName {
		return errors.New("`serve all` includes the api, which answers for every cluster; leave out --cluster")
	}
	if service == services.API {
		return errors.New("the api answers for every cluster; leave out --cluster, and limit its tokens instead")
	}
	var known []string
	for _, cluster := range settings.GetClusters() {
		known = append(known, cluster.GetName())
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("--cluster %q is not in the configuration; use one of %s", name, strings.Join(known, ", "))
		}
	}
	settings.Clusters = slices.DeleteFunc(settings.Clusters, func(cluster *configv1.Cluster) bool { return !slices.Contains(names, cluster.GetName()) })
	return nil
}

func connectClusters(settings *configv1.Config, userAgent string, shareInformers bool) (map[string]kube.Cluster, error) {
	clusters := map[string]kube.Cluster{}
	for _, c := range settings.GetClusters() {
		cluster, err := kube.Connect(kube.Options{
			Kubeconfig: c.GetKubeconfig(), Context: c.GetContext(), UserAgent: userAgent, RequestsPerSecond: int(c.GetRequestsPerSecond()),
			ShareInformers: shareInformers,
		})
		if err != nil {
			return nil, fmt.Errorf("cluster %s: %w", c.GetName(), err)
		}
		clusters[c.GetName()] = cluster
	}
	return clusters, nil
}
