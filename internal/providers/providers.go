// Package providers opens the provider that a cluster's configuration names.
package providers

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/docker"
	"github.com/drover-project/drover/internal/providers/libvirt"
	"github.com/drover-project/drover/internal/providers/nebius"
	"github.com/drover-project/drover/internal/providers/sim"
	"github.com/drover-project/drover/internal/providers/ssh"
	"github.com/drover-project/drover/pkg/provider"
)

// Site is what a provider may need.
type Site struct {
	// Config has its defaults filled in.
	Config  *configv1.Cluster
	Cluster kube.Cluster
	// JetStream keeps what a provider has to remember, in so many replicas.
	JetStream jetstream.JetStream
	Replicas  int
}

// kind is one provider. Its open reads the files that the configuration names, and waits for no machine or cloud.
type kind struct {
	traits provider.Traits
	open   func(context.Context, Site) (provider.Provider, error)
}

func kindOf(config *configv1.Cluster) kind {
	switch config.GetProvider().GetKind().(type) {
	case *configv1.Provider_Docker:
		return kind{docker.Traits, openDocker}
	case *configv1.Provider_Libvirt:
		return kind{libvirt.Traits, openLibvirt}
	case *configv1.Provider_Nebius:
		return kind{nebius.Traits, openNebius}
	case *configv1.Provider_Ssh:
		return kind{ssh.Traits, openSSH}
	default:
		return kind{sim.Traits, openSim}
	}
}

// Traits returns what the api has to know of a cluster's provider.
func Traits(config *configv1.Cluster) provider.Traits { return kindOf(config).traits }

// Open returns a cluster's provider, and what closes it.
func Open(ctx context.Context, site Site) (provider.Provider, func(), error) {
	opened, err := kindOf(site.Config).open(ctx, site)
	if err != nil {
		return nil, nil, err
	}
	if closer, ok := opened.(interface{ Close() }); ok {
		return opened, closer.Close, nil
	}
	return opened, func() {}, nil
}

func openDocker(_ context.Context, site Site) (provider.Provider, error) {
	return docker.Open(site.Config.GetProvider().GetDocker(), site.Config.GetCatalog())
}

func openLibvirt(_ context.Context, site Site) (provider.Provider, error) {
	return libvirt.Open(libvirt.Options{
		Config: site.Config.GetProvider().GetLibvirt(), Catalog: site.Config.GetCatalog(),
		Cluster: site.Config.GetName(), JetStream: site.JetStream, Replicas: site.Replicas,
	})
}

func openNebius(_ context.Context, site Site) (provider.Provider, error) {
	return nebius.Open(site.Config.GetProvider().GetNebius(), site.Config.GetCatalog())
}

func openSim(ctx context.Context, site Site) (provider.Provider, error) {
	settings := site.Config.GetProvider().GetSim()
	return sim.Open(ctx, sim.Options{Dir: settings.GetStateDir(), Cluster: site.Cluster, BootTime: settings.GetBootTime().AsDuration()})
}

func openSSH(_ context.Context, site Site) (provider.Provider, error) {
	return ssh.Open(ssh.Options{Config: site.Config.GetProvider().GetSsh(), Pool: site.Config.GetName(), JetStream: site.JetStream, Replicas: site.Replicas})
}
