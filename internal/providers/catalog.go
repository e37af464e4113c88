package providers

import (
	"context"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/rules/catalog"
	"github.com/drover-project/drover/pkg/provider"
)

// ListCatalog completes a cluster's catalog for a command that runs without the services. With provider.ErrNoPrices, the
// result is still of use.
func ListCatalog(ctx context.Context, config *configv1.Cluster) (catalog.Completed, error) {
	written := config.GetCatalog()
	if !KindOf(config).ListsCatalog || !catalog.NeedsListing(written) {
		return catalog.AsWritten(written), nil
	}
	opened, closeProvider, err := Open(ctx, Site{Config: config})
	if err != nil {
		return catalog.Completed{}, err
	}
	defer closeProvider()
	listing, err := opened.(provider.Cataloger).Catalog(ctx, catalog.ImagesToList(written))
	return catalog.Complete(written, listing), err
}
