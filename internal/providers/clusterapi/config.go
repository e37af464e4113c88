package clusterapi

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/drover-project/drover/internal/config/check"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

var clusterNameFormat = check.NewFormat(`^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$`, "the name of the Cluster object, as `kubectl get clusters` shows it")

// CheckConfig checks the cluster at this path of the configuration.
func CheckConfig(c *check.Checker, field string, cluster *configv1.Cluster) {
	settings, path := cluster.GetProvider().GetClusterApi(), field+".provider.cluster_api."
	c.Required(path+"namespace", settings.GetNamespace(), "give that of the Cluster object")
	if settings.GetNamespace() != "" {
		c.Namespace(path+"namespace", settings.GetNamespace())
	}
	c.Name(path+"cluster_name", settings.GetClusterName(), clusterNameFormat)
	if settings.GetInCluster() {
		const reason = "in_cluster says already how to reach the management cluster"
		c.Unsupported(path+"kubeconfig", settings.GetKubeconfig() != "", reason)
		c.Unsupported(path+"context", settings.GetContext() != "", reason)
	} else if settings.GetContext() != "" && ManagementAccess(cluster).Kubeconfig == "" {
		c.Add(path+"context", "there is no kubeconfig that holds it; set kubeconfig beside it")
	}

	for _, zone := range slices.Sorted(maps.Keys(settings.GetFailureDomains())) {
		entry := fmt.Sprintf("%sfailure_domains[%q]", path, zone)
		c.Name(entry, zone, check.LabelValue)
		c.Required(entry, settings.GetFailureDomains()[zone], "name one of the Cluster's failure domains")
	}

	if cluster.GetCatalog() == nil {
		c.Add(field+".catalog", "cluster_api needs it, because the built-in one names no template; list your platforms, and your images with a template as their id")
	}
	for i, image := range cluster.GetCatalog().GetImages() {
		checkImage(c, check.Item(field+".catalog.images", i)+".id", cluster.GetCatalog(), image)
	}
}

func checkImage(c *check.Checker, field string, catalog *v1.Catalog, image *v1.Image) {
	if image.GetId() == "" {
		c.Required(field, "", "name a template, such as VSphereMachineTemplate/worker-{preset}")
		return
	}
	users := map[templateRef]string{}
	for platform, preset := range typesOf(catalog, image) {
		ref, err := templateFor(image.GetId(), platform, preset)
		if err != nil {
			c.Add(field, "%v", err)
			return
		}
		if other, taken := users[ref]; taken {
			c.Add(field, "%s and %s/%s would both get the template %s, which has one size; put {platform} or {preset} in its name", other, platform, preset, ref.name)
			return
		}
		users[ref] = platform + "/" + preset
	}
}

// typesOf yields each platform that can boot the image, with each of its presets.
func typesOf(catalog *v1.Catalog, image *v1.Image) iter.Seq2[string, string] {
	return func(yield func(platform, preset string) bool) {
		for _, platform := range catalog.GetPlatforms() {
			for _, preset := range platform.GetPresets() {
				if slices.Contains(image.GetPlatforms(), platform.GetName()) && !yield(platform.GetName(), preset.GetName()) {
					return
				}
			}
		}
	}
}
