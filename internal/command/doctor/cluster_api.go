package doctor

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/clusterapi"
)

// ManagementRole returns what the provisioner must be allowed in the management cluster of a cluster_api provider.
func ManagementRole(settings *configv1.ClusterApiProvider) []kube.Permission {
	return slices.Concat(chartRules("clusterAPI", settings.GetNamespace()), chartRules("clusterAPIContracts", metav1.NamespaceAll))
}

func (d *doctor) checkManagementCluster(ctx context.Context, subject string, config *configv1.Cluster) {
	settings := config.GetProvider().GetClusterApi()
	if settings == nil {
		return
	}
	d.check(ctx, subject+", management cluster", func(ctx context.Context) (string, error) {
		reviewer, err := kube.NewReviewer(clusterapi.ManagementAccess(config))
		if err != nil {
			return "", err
		}
		missing, err := missingPermissions(ctx, reviewer, nil, ManagementRole(settings))
		if missing != "" {
			err = fmt.Errorf("the provisioner may not %s; bind the roles of deploy/cluster-api.yaml to its user", missing)
		}
		return "the provisioner has its permissions", err
	})
}
