package serve

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"
)

// repeatWarning is the least time between two log lines about one trouble that goes on.
const repeatWarning = 30 * time.Second

// natsState remembers why NATS can't be reached. The client itself forgets that between two attempts.
type natsState struct {
	failure atomic.Pointer[error]
	// leaving limits how often the process moves to another server.
	leaving rate.Sometimes
}

// reconnectOptions makes dial.NATS return at once, and connect for as long as it takes.
func (l *natsState) reconnectOptions() []nats.Option {
	warning := &rate.Sometimes{Interval: repeatWarning}
	return []nats.Option{
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond), nats.PingInterval(5 * time.Second),
		// A commit that waited in a buffer would arrive long after its writer gave up on it.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { l.failure.Store(&err) }),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			l.failure.Store(&err)
			warning.Do(func() { slog.Warn("NATS can't be reached", "error", err) })
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if !errors.Is(err, nats.ErrAuthorization) {
				slog.Warn("NATS reports an error", "error", err)
			}
		}),
	}
}

func (l *natsState) check(conn *nats.Conn) error {
	switch failure := l.failure.Load(); {
	case conn.IsConnected():
		return nil
	case failure == nil || *failure == nil:
		return errors.New("not connected to NATS")
	default:
		return fmt.Errorf("not connected to NATS: %w", *failure)
	}
}
