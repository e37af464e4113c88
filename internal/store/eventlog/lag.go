package eventlog

import (
	"context"
	"fmt"
	"time"
)

// Lag is how far a reader is behind the log.
type Lag struct {
	Commits uint64
	// Since is when the first of them was stored, by the clock of NATS. It is zero if there are none.
	Since time.Time
}

// LagOf asks the server, so it works even if the reader's consumer is stuck. It reads the position after the head, so that
// a reader that keeps up with a growing log has no lag.
func (l *Log) LagOf(ctx context.Context, position func() uint64) (Lag, error) {
	head, err := l.Head(ctx)
	folded := position()
	if err != nil || head <= folded {
		return Lag{}, err
	}
	oldest, err := l.stream.GetMsg(ctx, folded+1)
	if err != nil {
		return Lag{}, fmt.Errorf("read sequence %d of the log: %w", folded+1, err)
	}
	return Lag{Commits: head - folded, Since: oldest.Time}, nil
}
