package eventlog

import (
	"context"
	"fmt"
	"time"
)

// Lag is how far a reader is behind the log.
type Lag struct {
	Commits uint64
	// Age is how long ago the first of them was stored.
	Age time.Duration
}

// LagOf asks the server, so it works even if the reader's consumer is stuck. It reads the position after the head, so that
// a reader that keeps up with a growing log has no lag.
func (l *Log) LagOf(ctx context.Context, position func() uint64) (Lag, error) {
	head, err := l.Head(ctx)
	folded := position()
	if err != nil || head.Last <= folded {
		return Lag{}, err
	}
	oldest, err := l.stream.GetMsg(ctx, folded+1)
	if err != nil {
		return Lag{}, fmt.Errorf("read sequence %d of the log: %w", folded+1, err)
	}
	return Lag{Commits: head.Last - folded, Age: max(0, head.Time.Sub(oldest.Time))}, nil
}
