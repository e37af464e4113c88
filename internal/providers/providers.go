// Package providers holds the table of all providers, and what the services need in order to use any of them.
package providers

import (
	"context"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/config/check"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/aws"
	"github.com/drover-project/drover/internal/providers/claimstore"
	"github.com/drover-project/drover/internal/providers/clusterapi"
	"github.com/drover-project/drover/internal/providers/docker"
	"github.com/drover-project/drover/internal/providers/libvirt"
	"github.com/drover-project/drover/internal/providers/nebius"
	"github.com/drover-project/drover/internal/providers/sim"
	"github.com/drover-project/drover/internal/providers/ssh"
	"github.com/drover-project/drover/pkg/provider"
)

// Kind is all that the rest of Drover knows about one provider.
type Kind struct {
	Traits provider.Traits
	// Simulated is set if the machines have no real kubelets, so that the provider registers their Nodes itself.
	Simulated bool
	// NoGPUs is set if no preset of the catalog may have GPUs.
	NoGPUs bool
	// OnlyAMD64 is set if no preset may have another architecture.
	OnlyAMD64 bool
	// OwnsHosts is set if the capacity that a deleted machine frees goes to nobody else.
	OwnsHosts bool
	// ListsCatalog is set if it is a provider.Cataloger, so that a catalog may name only images.
	ListsCatalog bool
	// CheckConfig checks the cluster at this path of the configuration.
	CheckConfig func(c *check.Checker, field string, cluster *configv1.Cluster)
	// Defaults holds the provider's default settings, if it has any.
	Defaults *configv1.Provider

	// stream is where the provider keeps its claims in NATS, if it has any.
	stream *claimstore.Stream
	// open reads the files that the configuration names, and waits for no machine or cloud.
	open func(context.Context, Site) (provider.Provider, error)
}

// Kinds has a row for each field of the oneof Provider.kind in config.proto, by the field's name.
var Kinds = map[string]Kind{
	"aws": {
		Traits: aws.Traits, CheckConfig: aws.CheckConfig, Defaults: aws.Defaults, ListsCatalog: true,
		open: func(ctx context.Context, s Site) (provider.Provider, error) {
			return aws.Open(ctx, aws.Options{
				Config: s.Config.GetProvider().GetAws(), Installation: s.Installation, Cluster: s.Config.GetName(), Images: s.Config.GetCatalog().GetImages(),
				HasCloudController: slices.Contains(s.Config.GetJoin().GetKubeletFlags(), "--cloud-provider=external"),
			})
		},
	},
	"cluster_api": {
		Traits: clusterapi.Traits, CheckConfig: clusterapi.CheckConfig,
		open: func(_ context.Context, s Site) (provider.Provider, error) { return clusterapi.Open(s.Config) },
	},
	"docker": {
		Traits: docker.Traits, CheckConfig: docker.CheckConfig, NoGPUs: true,
		open: func(_ context.Context, s Site) (provider.Provider, error) {
			return docker.Open(s.Config.GetProvider().GetDocker(), s.Config.GetCatalog())
		},
	},
	"libvirt": {
		Traits: libvirt.Traits, CheckConfig: libvirt.CheckConfig, NoGPUs: true, OnlyAMD64: true, OwnsHosts: true, stream: libvirt.Stream,
		open: func(_ context.Context, s Site) (provider.Provider, error) {
			return libvirt.Open(libvirt.Options{
				Config: s.Config.GetProvider().GetLibvirt(), Catalog: s.Config.GetCatalog(),
				Cluster: s.Config.GetName(), JetStream: s.JetStream, Replicas: s.Replicas,
			})
		},
	},
	"nebius": {
		Traits: nebius.Traits, CheckConfig: nebius.CheckConfig, ListsCatalog: true, Defaults: nebius.Defaults,
		open: func(_ context.Context, s Site) (provider.Provider, error) {
			return nebius.Open(s.Config.GetProvider().GetNebius(), s.Config.GetCatalog())
		},
	},
	"sim": {
		Traits: sim.Traits, CheckConfig: sim.CheckConfig, Defaults: sim.Defaults, Simulated: true,
		open: func(ctx context.Context, s Site) (provider.Provider, error) {
			settings := s.Config.GetProvider().GetSim()
			return sim.Open(ctx, sim.Options{Dir: settings.GetStateDir(), Cluster: s.Cluster, BootTime: settings.GetBootTime().AsDuration()})
		},
	},
	"ssh": {
		Traits: ssh.Traits, CheckConfig: ssh.CheckConfig, OwnsHosts: true, stream: ssh.Stream,
		open: func(_ context.Context, s Site) (provider.Provider, error) {
			return ssh.Open(ssh.Options{Config: s.Config.GetProvider().GetSsh(), Pool: s.Config.GetName(), JetStream: s.JetStream, Replicas: s.Replicas})
		},
	},
}

// KindOf returns the row of a cluster's provider. A cluster without one, which only `drover dev` has, is simulated.
// A provider that has no row gets one that fails the configuration's check, and fails to open.
func KindOf(config *configv1.Cluster) Kind {
	settings := config.GetProvider().ProtoReflect()
	field := settings.WhichOneof(settings.Descriptor().Oneofs().ByName("kind"))
	if field == nil {
		return Kinds["sim"]
	}
	name := string(field.Name())
	if kind, ok := Kinds[name]; ok {
		return kind
	}
	err := fmt.Errorf("this build of Drover has no provider %s; use another", name)
	return Kind{
		Traits:      provider.Traits{Name: name},
		CheckConfig: func(c *check.Checker, field string, _ *configv1.Cluster) { c.Add(field+".provider", "%v", err) },
		open:        func(context.Context, Site) (provider.Provider, error) { return nil, err },
	}
}

// Traits returns what the api has to know of a cluster's provider.
func Traits(config *configv1.Cluster) provider.Traits { return KindOf(config).Traits }

// HasKubelets reports whether a cluster's machines are real ones, which have to join it.
func HasKubelets(config *configv1.Cluster) bool { return !KindOf(config).Simulated }

// Site is what a provider may need in order to open.
type Site struct {
	Installation string
	// Config has its defaults filled in.
	Config  *configv1.Cluster
	Cluster kube.Cluster
	// JetStream stores the provider's claims, and Replicas is the number of copies.
	JetStream jetstream.JetStream
	Replicas  int
}

// Open returns a cluster's provider, and a function that closes it.
func Open(ctx context.Context, site Site) (provider.Provider, func(), error) {
	opened, err := KindOf(site.Config).open(ctx, site)
	if err != nil {
		return nil, nil, err
	}
	if closer, ok := opened.(interface{ Close() }); ok {
		return opened, closer.Close, nil
	}
	return opened, func() {}, nil
}
