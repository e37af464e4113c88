package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/drover-project/drover/internal/engine/view"
)

type worldKey struct{}

// Context tells failOnError which world a log line comes from.
func (w *world) Context() context.Context { return context.WithValue(w.T.Context(), worldKey{}, w) }

// failOnError fails the scenario in which a service logs an error, such as a decision that the fold refuses.
type failOnError struct{ attrs []slog.Attr }

func (failOnError) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }

func (h failOnError) WithAttrs(attrs []slog.Attr) slog.Handler {
	return failOnError{slices.Concat(h.attrs, attrs)}
}

func (h failOnError) WithGroup(string) slog.Handler { return h }

func (h failOnError) Handle(ctx context.Context, record slog.Record) error {
	line := fmt.Sprint(record.Message, " ", h.attrs)
	for attr := range record.Attrs {
		// The goroutines of a process that crashes hear of it one after the other.
		if err, _ := attr.Value.Any().(error); errors.Is(err, errLostReply) || errors.Is(err, context.Canceled) {
			return nil
		}
		line += " " + attr.String()
	}
	w, ok := ctx.Value(worldKey{}).(*world)
	if !ok {
		panic(line)
	}
	if !w.Failed() {
		w.Error(line)
	}
	return nil
}

// watchForHotLoops panics where commits never end, because virtual time would stand still until the tests time out.
func watchForHotLoops(test string) func(*view.Entry) {
	var (
		mu      sync.Mutex
		instant time.Time
		commits int
	)
	return func(entry *view.Entry) {
		mu.Lock()
		defer mu.Unlock()
		if now := time.Now(); !now.Equal(instant) {
			instant, commits = now, 0
		}
		if commits++; commits == 2000 {
			// The view would recover from a panic on its own goroutine.
			go panic(fmt.Sprint(test, ": the commits of ", entry.Group.Name, " never end; it waits for ", entry.Group.Waits()))
		}
	}
}
