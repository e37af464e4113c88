package serve

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/config"
	configv1 "github.com/drover-project/drover/internal/config/v1"
	"github.com/drover-project/drover/internal/dial"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/status"
	"github.com/drover-project/drover/internal/telemetry"
	"github.com/drover-project/drover/pkg/provider"
)

const firstPort = 7420

// gcPercentWithPods is for the services that cache every pod. Go's default would double a heap that hardly changes.
const gcPercentWithPods = 35

type flags struct {
	config, listen string
	insecure       bool
	published      bool
	clusters       []string
}

// Command returns `drover serve`.
func Command(version string) *cobra.Command {
	var f flags
	command := &cobra.Command{
		Use:   "serve SERVICE --config FILE",
		Short: "Run one service",
		Long: "Run one service until SIGTERM: " + strings.Join(Services, ", ") + ".\n" +
			"It answers /healthz, /readyz and /metrics, and waits for a dependency that isn't up yet.",
		Example:   "  drover serve scheduler --config drover.yaml",
		ValidArgs: Services,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || !slices.Contains(Services, args[0]) {
				return fmt.Errorf("name one service: %s", strings.Join(Services, ", "))
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error { return run(command.Context(), version, args[0], f) },
	}
	command.Flags().StringVar(&f.config, "config", "", "the configuration file, which all services share")
	command.Flags().StringVar(&f.listen, "listen", "", "the address to listen on (default 127.0.0.1:7420 for the api, and the next ports for the others)")
	command.Flags().BoolVar(&f.insecure, "insecure-no-auth", false, "let the api listen beyond loopback without tokens")
	command.Flags().BoolVar(&f.published, "published-on-loopback", false, "for a container whose port is published on 127.0.0.1: let the api listen beyond loopback without tokens, and answer only to localhost")
	command.MarkFlagsMutuallyExclusive("insecure-no-auth", "published-on-loopback")
	command.Flags().StringArrayVar(&f.clusters, "cluster", nil, "work only in this cluster of the configuration; may be repeated (default: all)")
	_ = command.MarkFlagRequired("config")
	AddLogFlags(command)
	return command
}

func run(ctx context.Context, version, service string, f flags) error {
	settings, err := config.Load(f.config)
	if err != nil {
		return err
	}
	if err := keepClusters(settings, service, f.clusters); err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" && (service == drainerName || service == autoscalerName) {
		debug.SetGCPercent(gcPercentWithPods)
	}
	p := &Process{Config: settings, Version: version, Services: []string{service}}
	if p.Tracing, err = telemetry.Start(ctx, version, service); err != nil {
		return err
	}
	defer p.Tracing.Close()
	if usesKubernetes(service) {
		if p.Kube, err = connectClusters(settings, "drover-"+service); err != nil {
			return err
		}
	}
	p.OpenProvider = func(ctx context.Context, cluster *configv1.Cluster) (provider.Provider, func(), error) {
		js, err := jetstream.New(p.NATS)
		if err != nil {
			return nil, nil, err
		}
		return providers.Open(ctx, providers.Site{
			Config: cluster, Cluster: p.Kube[cluster.GetName()],
			JetStream: js, Replicas: int(settings.GetNats().GetReplicas()),
		})
	}
	if p.usesStatus() {
		openRedis, err := dial.RedisOpener(settings.GetRedis())
		if err != nil {
			return err
		}
		p.OpenStatus = func(logID string) (status.Store, error) { return openRedis(logID) }
	}
	if p.NATS, err = dial.NATS(settings.GetNats(), "drover-"+service, p.link.keepTrying()...); err != nil {
		return err
	}
	defer p.NATS.Close()

	address := cmp.Or(f.listen, fmt.Sprintf("127.0.0.1:%d", firstPort+slices.Index(Services, service)))
	switch {
	case service == apiName && f.published:
		p.Door, err = openPublishedDoor(address, settings.GetApi())
	case service == apiName:
		p.Door, err = OpenDoor(address, settings.GetApi(), f.insecure)
	default:
		// It answers only for its health and its metrics.
		p.Door, err = OpenDoor(address, nil, true)
	}
	if err != nil {
		return err
	}
	slog.InfoContext(ctx, "starting", "service", service, "version", version, "listen", p.Door.Addr().String())
	if err := p.Run(ctx); err != nil {
		return err
	}
	slog.InfoContext(ctx, "stopped", "service", service)
	return nil
}
