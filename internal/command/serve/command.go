package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/dial"
	"github.com/drover-project/drover/internal/config"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/platform/telemetry"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/store/status"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/services"
)

const firstPort = 7420

// gcPercentWithPods is for the services that hold every pod. Go's default would double a heap that hardly changes.
const gcPercentWithPods = 30

type flags struct {
	config, listen string
	dataDir        string
	allowEmptyLog  bool
	insecure       bool
	published      bool
	clusters       []string
}

// Command returns `drover serve`.
func Command(version string) *cobra.Command {
	var f flags
	command := &cobra.Command{
		Use:   "serve SERVICE|all --config FILE",
		Short: "Run one service, or all of them in one process",
		Long: "Run one service until SIGTERM: " + strings.Join(services.Names(), ", ") + ".\n" +
			"It answers /healthz, /readyz and /metrics, and waits for a dependency that isn't up yet.\n\n" +
			"`serve all` runs every service in one process. Without nats in the configuration it keeps the log in --data-dir,\n" +
			"and without redis it keeps the status counts in memory.",
		Example:   "  drover serve all --config drover.yaml --data-dir /var/lib/drover\n  drover serve scheduler --config drover.yaml",
		ValidArgs: append([]string{allName}, services.Names()...),
		Args: func(command *cobra.Command, args []string) error {
			if len(args) != 1 || !slices.Contains(command.ValidArgs, args[0]) {
				return fmt.Errorf("name one service: %s; or all, for every service in one process", strings.Join(services.Names(), ", "))
			}
			if command.Flag("data-dir").Changed && f.dataDir == "" {
				return errors.New("--data-dir is empty; give the path of a folder, or leave the flag out")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) error { return run(command.Context(), version, args[0], f) },
	}
	command.Flags().StringVar(&f.config, "config", "", "the configuration file, which all services share")
	command.Flags().StringVar(&f.listen, "listen", "", "the address to listen on (default 127.0.0.1:7420 for the api and for all, and the next ports for the others)")
	command.Flags().BoolVar(&f.insecure, "insecure-no-auth", false, "let the api listen beyond loopback without tokens")
	command.Flags().BoolVar(&f.published, "published-on-loopback", false, "for a container whose port is published on 127.0.0.1: let the api listen beyond loopback without tokens, and answer only to localhost")
	command.MarkFlagsMutuallyExclusive("insecure-no-auth", "published-on-loopback")
	command.Flags().StringArrayVar(&f.clusters, "cluster", nil, "work only in this cluster of the configuration; may be repeated (default: all)")
	command.Flags().StringVar(&f.dataDir, "data-dir", "", "for all, with a configuration without nats: the `folder` that keeps the log")
	command.Flags().BoolVar(&f.allowEmptyLog, "allow-empty-log", false, "start on a --data-dir without groups although a cluster has Nodes of this installation, because the log is lost")
	_ = command.MarkFlagRequired("config")
	_ = command.MarkFlagDirname("data-dir")
	AddLogFlags(command)
	return command
}

func run(ctx context.Context, version, name string, f flags) error {
	settings, err := config.Load(f.config)
	if err != nil {
		return err
	}
	if err := cmp.Or(keepClusters(settings, name, f.clusters), checkStores(settings, name, f)); err != nil {
		return err
	}
	p := &Process{Config: settings, Version: version, Services: []string{name}}
	if name == allName {
		p.Services = services.Names()
	}
	if os.Getenv("GOGC") == "" && slices.ContainsFunc(p.Services, func(name string) bool { return services.Named(name).HoldsPods }) {
		debug.SetGCPercent(gcPercentWithPods)
	}
	if p.Tracing, err = telemetry.Start(ctx, version, p.Services...); err != nil {
		return err
	}
	defer p.Tracing.Close()
	if services.AnyUses(p.Services, services.Kubernetes) {
		if p.Kube, err = connectClusters(settings, "drover-"+name, name == allName); err != nil {
			return err
		}
	}
	p.OpenProvider = p.openConfiguredProvider
	if services.AnyUses(p.Services, services.Redis) && config.HasRedis(settings) {
		openRedis, err := dial.RedisOpener(settings.GetRedis())
		if err != nil {
			return err
		}
		p.OpenStatus = func(logID string) (status.Store, error) { return openRedis(logID) }
	}
	// The port comes first, so that a second process with a mistyped --data-dir leaves no folder behind.
	if p.Listener, err = p.listen(f); err != nil {
		return err
	}
	defer p.Listener.Close()
	disconnect, err := p.connectNATS(ctx, name, f)
	if err != nil {
		return err
	}
	defer disconnect()

	slog.InfoContext(ctx, "starting", "service", name, "version", version, "listen", p.Listener.Addr().String())
	if err := p.Run(ctx); err != nil {
		return err
	}
	slog.InfoContext(ctx, "stopped", "service", name)
	return nil
}

func (p *Process) listen(f flags) (*Listener, error) {
	address := cmp.Or(f.listen, fmt.Sprintf("127.0.0.1:%d", firstPort+slices.Index(services.Names(), p.Services[0])))
	switch {
	case !p.runs(services.API):
		// It answers only for its health and its metrics.
		return Listen(address, nil, true)
	case f.published:
		return listenPublished(address, p.Config.GetApi())
	default:
		return Listen(address, p.Config.GetApi(), f.insecure)
	}
}

func (p *Process) openConfiguredProvider(ctx context.Context, cluster *configv1.Cluster) (provider.Provider, func(), error) {
	js, err := jetstream.New(p.NATS)
	if err != nil {
		return nil, nil, err
	}
	return providers.Open(ctx, providers.Site{
		Installation: p.Config.GetInstallation(), Config: cluster, Cluster: p.Kube[cluster.GetName()],
		JetStream: js, Replicas: int(p.Config.GetNats().GetReplicas()),
	})
}
