package serve

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
)

// AddLogFlags gives a command --log-level and --log-format, and sets up the process's logger from them before it runs.
func AddLogFlags(command *cobra.Command) {
	levelName := command.Flags().String("log-level", "info", "debug, info, warn or error")
	format := command.Flags().String("log-format", "text", "text or json")
	command.PreRunE = func(command *cobra.Command, _ []string) error {
		var level slog.Level
		if level.UnmarshalText([]byte(*levelName)) != nil {
			return fmt.Errorf("--log-level %q is no level; use debug, info, warn or error", *levelName)
		}
		switch options := (&slog.HandlerOptions{Level: level}); *format {
		case "text":
			slog.SetDefault(slog.New(slog.NewTextHandler(command.ErrOrStderr(), options)))
		case "json":
			slog.SetDefault(slog.New(slog.NewJSONHandler(command.ErrOrStderr(), options)))
		default:
			return fmt.Errorf("--log-format %q is no format; use text or json", *format)
		}
		klog.SetSlogLogger(slog.Default())
		redis.SetLogger(redisLogger{})
		return nil
	}
}

// redisLogger is quiet, because each failure also comes back to the caller as an error.
type redisLogger struct{}

func (redisLogger) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}
