package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
)

const (
	probeInterval = time.Second
	// longestLag is how long a process may take to catch up with the log, and still be ready.
	longestLag = 10 * time.Second
	// longestElection is past the time that NATS takes to choose a leader.
	longestElection = 15 * time.Second
)

// logProbe is the outcome of a process's last question to the log.
type logProbe struct{ failure atomic.Pointer[probeFailure] }

type probeFailure struct {
	err   error
	since time.Time
}

// failingFor returns the error of the last probe, if all have failed for so long.
func (l *logProbe) failingFor(least time.Duration) error {
	if failure := l.failure.Load(); failure != nil && time.Since(failure.since) >= least {
		return failure.err
	}
	return nil
}

func (l *logProbe) note(err error) {
	if err == nil {
		l.failure.Store(nil)
		return
	}
	failure := &probeFailure{err, time.Now()}
	if before := l.failure.Load(); before != nil {
		failure.since = before.since
	}
	l.failure.Store(failure)
}

// probeLog keeps asking for the log's head, because a server that is cut off from its peers says nothing by itself.
// The answers also keep the process's clock right.
func (p *Process) probeLog(ctx context.Context) {
	skewWarning := rate.Sometimes{Interval: time.Hour}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, longestLag)
		defer cancel()
		head, err := p.view.Head(ctx)
		if err != nil {
			p.probe.note(err)
			p.leaveServer(ctx, err)
			return
		}
		if skew := p.view.Skew(); skew.Abs() > group.TolerableSkew {
			skewWarning.Do(func() {
				slog.WarnContext(ctx, "this machine's clock differs from the log's, which Drover goes by; check the time service of both", "ahead", skew.Round(time.Second))
			})
		}
		if err = p.view.WaitFor(ctx, head.Last); err != nil {
			err = fmt.Errorf("this process is %d commits behind: %w", head.Last-min(head.Last, p.view.Position()), err)
		}
		p.probe.note(err)
	}, probeInterval)
}

// leaveServer connects to another NATS server, if the error may come from this one's being cut off.
func (p *Process) leaveServer(ctx context.Context, cause error) {
	notItsFault := errors.Is(cause, eventlog.ErrRestoring) || errors.Is(cause, eventlog.ErrReplaced) || errors.Is(cause, context.Canceled) ||
		p.opened.Load() && p.view.Err() != nil
	if notItsFault || !p.NATS.IsConnected() || len(p.NATS.Servers()) < 2 {
		return
	}
	p.natsState.leaving.Do(func() {
		slog.WarnContext(ctx, "moving to another NATS server", "from", p.NATS.ConnectedServerName(), "error", cause)
		_ = p.NATS.ForceReconnect()
	})
}
