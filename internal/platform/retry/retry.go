// Package retry waits for a dependency that isn't up yet.
package retry

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Permanent marks an error that waiting can't cure.
func Permanent(err error) error { return backoff.Permanent(err) }

// Until calls try until it succeeds, fails for good, or ctx ends. It says in the log what it waits for.
func Until[T any](ctx context.Context, what string, try func() (T, error)) (T, error) {
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = 100*time.Millisecond, 5*time.Second
	// Without jitter, a seed fixes the whole of a simulated run.
	pace.RandomizationFactor = 0
	return backoff.Retry(ctx, try, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { slog.WarnContext(ctx, "waiting for "+what, "error", err) }))
}
