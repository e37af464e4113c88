package serve

import (
	"context"

	configv1 "github.com/drover-project/drover/internal/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/sim"
	"github.com/drover-project/drover/pkg/provider"
)

func traitsOf(*configv1.Cluster) provider.Traits { return sim.Traits }

func openProvider(ctx context.Context, config *configv1.Cluster, cluster kube.Cluster) (provider.Provider, func(), error) {
	settings := config.GetProvider().GetSim()
	opened, err := sim.Open(ctx, sim.Options{Dir: settings.GetStateDir(), Cluster: cluster, BootTime: settings.GetBootTime().AsDuration()})
	if err != nil {
		return nil, nil, err
	}
	return opened, opened.Close, nil
}
