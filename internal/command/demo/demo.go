// Package demo is `drover demo`: a whole rollout and a burst of pods on the real services, driven through the API.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/command/dev"
	"github.com/drover-project/drover/pkg/client"
)

const (
	bootTime = 2 * time.Second
	timeout  = 3 * time.Minute
)

// Command returns the demo command.
func Command() *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch Drover roll new GPU drivers through a simulated cluster, and autoscale it",
		Long: `Start Drover's services with a simulated cluster, create a GPU group, put a
workload with a disruption budget on it, change its drivers, and measure the rollout.
Then send a burst of pods that scales a second group from zero and back.
Last, roll a third under a service of one replica, and watch a bad image roll back.

It takes about 30 seconds, needs nothing installed, and leaves nothing behind.`,
		Example:           "  drover demo",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// The services' routine logs would drown the demo's output.
			slog.SetDefault(slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelError})))
			// A closed pipe, as after `| head`, would otherwise end the process before it has cleaned up.
			signal.Ignore(syscall.SIGPIPE)
			err := run(cmd.Context(), cmd.OutOrStdout(), bootTime)
			if err != nil && cmd.Context().Err() != nil {
				return errors.New("the demo was interrupted")
			}
			return err
		},
	}
}

func run(ctx context.Context, out io.Writer, bootTime time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	folder, err := os.MkdirTemp("", "drover-demo-")
	if err != nil {
		return fmt.Errorf("the demo needs a temporary folder: %w; set TMPDIR to one that you can write to", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()

	server, err := dev.Start(ctx, dev.Options{Listen: "127.0.0.1:0", DataDir: folder, BootTime: bootTime})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	api, err := client.New(server.URL())
	if err != nil {
		return err
	}

	s := &scenario{api: api, live: screen.NewLive(out), bootTime: bootTime}
	defer s.live.Draw(nil)
	s.live.Linef("Drover is running at %s, on a simulated cluster whose machines boot in %s.", server.URL(), bootTime)
	for _, step := range []func(context.Context) error{s.createGroup, s.addWorkload, s.changeDrivers, s.scaleOut, s.scaleIn, s.rollUnderService, s.rollBadImage, s.report} {
		s.live.Linef("")
		if err := cmp.Or(step(ctx), s.live.Err()); err != nil {
			return err
		}
	}
	return nil
}
