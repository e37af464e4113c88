// Package doctor checks a configuration against everything that it names.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/cli"
	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/command/dial"
	"github.com/drover-project/drover/internal/config"
	"github.com/drover-project/drover/internal/engine/view"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/services"
)

const checkTimeout = 30 * time.Second

// Command returns `drover doctor`.
func Command() *cobra.Command {
	var (
		file       string
		monitoring []string
	)
	d := &doctor{}
	command := &cobra.Command{
		Use:   "doctor --config FILE",
		Short: "Check a configuration against the log, Redis, the clusters and the providers",
		Long: "Check that the services could work with this configuration, from this machine and with these credentials.\n" +
			"It makes no machine, and changes nothing in the log or a cluster. It exits 1 if a check fails.",
		Example: "  drover doctor --config drover.yaml\n  drover doctor --config drover.yaml --service drainer\n  drover doctor --config drover.yaml --data-dir /var/lib/drover",
		Args:    cli.Takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) (err error) {
			for _, service := range d.services {
				if !slices.Contains(services.Names(), service) {
					return fmt.Errorf("--service %q is no service; use one of %s", service, strings.Join(services.Names(), ", "))
				}
			}
			if d.config, err = config.Load(file); err != nil {
				return err
			}
			if d.dataDir != "" {
				if err := dial.CheckDataDir(d.config, d.dataDir); err != nil {
					return err
				}
			}
			if d.monitoring, err = parseMonitoring(monitoring); err != nil {
				return err
			}
			if len(monitoring) > 0 && config.EmbedsNATS(d.config) {
				return errors.New("--nats-monitoring is for the servers of nats.url, and the configuration has none; leave out the flag")
			}
			d.out = screen.NewPrinter(command.OutOrStdout())
			return d.run(command.Context())
		},
	}
	command.Flags().StringVar(&file, "config", "", "the configuration file")
	command.Flags().StringSliceVar(&d.services, "service", services.Names(), "check only what this service needs; may be repeated")
	command.Flags().StringVar(&d.dataDir, "data-dir", "", dial.DataDirUsage)
	command.Flags().StringSliceVar(&monitoring, "nats-monitoring", nil, "the monitoring `URL` of a NATS server, such as http://nats-0:8222, to check that it syncs every write; may be repeated")
	_ = command.MarkFlagRequired("config")
	_ = command.RegisterFlagCompletionFunc("service", cobra.FixedCompletions(services.Names(), cobra.ShellCompDirectiveNoFileComp))
	return command
}

type doctor struct {
	config   *configv1.Config
	dataDir  string
	services []string
	out      *screen.Printer
	failures int
	// js is nil if NATS can't be reached.
	js         jetstream.JetStream
	monitoring []*url.URL
	// marks is by cluster.
	marks map[string]kube.LogMark
	// view is nil unless the log could be read. It no longer follows the log.
	view *view.View
}

// warning is an error that is printed, but does not fail the check.
type warning struct{ error }

func warn(format string, args ...any) error { return warning{fmt.Errorf(format, args...)} }

func (d *doctor) run(ctx context.Context) error {
	d.checkFiles(ctx)
	d.readMarks(ctx)
	disconnect := d.checkLog(ctx)
	defer disconnect()
	d.checkReplicas(ctx)
	d.checkRedis(ctx)
	for _, cluster := range d.config.GetClusters() {
		d.checkCluster(ctx, cluster)
	}
	if d.failures > 0 {
		return fmt.Errorf("%d of the checks failed", d.failures)
	}
	return d.out.Err()
}

// check runs one probe and prints its result. It returns false if that is a failure.
func (d *doctor) check(ctx context.Context, subject string, probe func(context.Context) (string, error)) bool {
	return d.checkWithin(ctx, checkTimeout, subject, probe)
}

func (d *doctor) checkWithin(ctx context.Context, timeout time.Duration, subject string, probe func(context.Context) (string, error)) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	finding, err := probe(ctx)
	verdict := "ok"
	if _, isWarning := errors.AsType[warning](err); isWarning {
		verdict, finding = "warn", err.Error()
	} else if err != nil {
		verdict, finding = "FAIL", err.Error()
		d.failures++
	}
	for line := range strings.Lines(finding) {
		d.out.Linef("%-4s  %s: %s", verdict, subject, strings.TrimSpace(line))
	}
	return verdict != "FAIL"
}
