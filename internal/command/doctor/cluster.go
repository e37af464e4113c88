package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/rules/admission"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/services"
)

// catalogTimeout is long, since a cloud's prices come in many pages.
const catalogTimeout = 2 * time.Minute

func (d *doctor) checkCluster(ctx context.Context, config *configv1.Cluster) {
	if !services.AnyUses(d.services, services.Kubernetes) {
		return
	}
	subject := "cluster " + config.GetName()
	options := kubeOptions(config)
	var (
		cluster  kube.Cluster
		reviewer kube.Reviewer
	)
	reached := d.check(ctx, subject, func(ctx context.Context) (_ string, err error) {
		if cluster, err = kube.Connect(options); err != nil {
			return "", err
		}
		if reviewer, err = kube.NewReviewer(options); err != nil {
			return "", err
		}
		return describeVersion(ctx, cluster, config)
	})
	if reached {
		d.checkPermissions(ctx, subject, reviewer, config)
		if !d.checkIdentity(ctx, subject, cluster, config) {
			// Opening a provider may register simulated Nodes.
			return
		}
		d.checkClocks(ctx, subject, cluster)
	}
	if !services.AnyUses(d.services, services.Provider) {
		return
	}
	if providers.HasKubelets(config) && reached {
		d.checkJoin(ctx, subject, cluster.(kube.JoinReader), config)
		d.check(ctx, subject+", join roles", func(ctx context.Context) (string, error) { return reviewJoinRoles(ctx, reviewer) })
	}
	d.checkManagementCluster(ctx, subject, config)
	if cluster != nil && d.js != nil {
		answers := d.check(ctx, subject+", provider "+providers.Traits(config).Name, func(ctx context.Context) (string, error) { return d.tryProvider(ctx, cluster, config) })
		if answers && catalog.NeedsListing(config.GetCatalog()) {
			d.checkWithin(ctx, catalogTimeout, subject+", catalog", func(ctx context.Context) (string, error) { return describeCatalog(ctx, config) })
		}
	}
}

func describeVersion(ctx context.Context, cluster kube.Cluster, config *configv1.Cluster) (string, error) {
	version, err := cluster.Version(ctx)
	if err != nil {
		return "", fmt.Errorf("%w; check its kubeconfig", err)
	}
	if !slices.ContainsFunc(config.GetCatalog().GetImages(), func(image *v1.Image) bool { return admission.CanJoin(catalog.Minor(image), version) }) {
		return "", warn("no image of the catalog can join Kubernetes %s; add one of that version, or of up to three minor versions before it", version)
	}
	return "Kubernetes " + version, nil
}

func (d *doctor) checkPermissions(ctx context.Context, subject string, reviewer kube.Reviewer, config *configv1.Cluster) {
	for _, service := range d.services {
		if needed := Role(service, config, false); len(needed) > 0 {
			d.check(ctx, subject+", "+service, func(ctx context.Context) (string, error) {
				missing, err := missingPermissions(ctx, reviewer, nil, needed)
				if missing != "" {
					err = fmt.Errorf("it may not %s; grant that to the kubeconfig's user", missing)
				}
				return "it has its permissions", err
			})
		}
	}
	if services.AnyUses(d.services, services.Provider) {
		d.check(ctx, subject+", sole tenancy", func(ctx context.Context) (string, error) {
			missing, err := missingPermissions(ctx, reviewer, nil, chartRules("soleTenancy", metav1.NamespaceAll))
			if missing != "" {
				err = warn("a group with a project would get no machine, because the provisioner may not %s", missing)
			}
			return "the provisioner may keep its policies", err
		})
	}
}

func missingPermissions(ctx context.Context, reviewer kube.Reviewer, groups []string, needed []kube.Permission) (string, error) {
	var missing []string
	for _, permission := range needed {
		allowed, err := reviewer.Allows(ctx, groups, permission)
		if err != nil {
			return "", err
		}
		if !allowed {
			missing = append(missing, permission.String())
		}
	}
	return strings.Join(missing, ", "), nil
}

func (d *doctor) tryProvider(ctx context.Context, cluster kube.Cluster, config *configv1.Cluster) (string, error) {
	installation := d.config.GetInstallation()
	opened, closeProvider, err := providers.Open(ctx, providers.Site{
		Installation: installation, Config: config, Cluster: cluster, JetStream: d.js, Replicas: int(d.config.GetNats().GetReplicas()),
	})
	if err != nil {
		return "", err
	}
	defer closeProvider()
	machines, err := opened.List(ctx, installation, config.GetName())
	if checker, ok := opened.(interface{ Check(context.Context) error }); ok && err == nil {
		err = checker.Check(ctx)
	}
	if err == nil {
		err = d.checkListed(config.GetName(), machines)
	}
	return fmt.Sprintf("it answers, and has %d of this cluster's machines", len(machines)), err
}

func describeCatalog(ctx context.Context, config *configv1.Cluster) (string, error) {
	offer, err := providers.ListCatalog(ctx, config)
	switch {
	case err != nil && !errors.Is(err, provider.ErrNoPrices):
		return "", err
	case len(offer.Gaps) > 0:
		return "", fmt.Errorf("%s; correct catalog.images", strings.Join(offer.Gaps, "\n"))
	case err != nil:
		return "", warn("%v; without them, offerings are compared by their sizes", err)
	default:
		return fmt.Sprintf("its images can boot %d platforms", len(offer.Catalog.GetPlatforms())), nil
	}
}
