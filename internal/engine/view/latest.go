package view

import (
	"context"
	"sync/atomic"
	"time"
)

// staleAfter is how long catching up may take before what it arrives at counts as old again.
const staleAfter = 25 * time.Millisecond

// Latest returns a group's entry as the log has it now. Sync alone leaves a view that lags as far behind as it was.
func (v *View) Latest(ctx context.Context, id string) (*Entry, error) {
	for {
		head, err := v.heads.next(ctx, v.head)
		if err != nil {
			return nil, err
		}
		if err := v.WaitFor(ctx, head.sequence); err != nil {
			return nil, err
		}
		if time.Since(head.answeredAt) < staleAfter {
			return v.Get(id), nil
		}
	}
}

// sharedHead has one request for the log's head answer all who were waiting when it was sent.
type sharedHead struct {
	sent atomic.Uint64
	// lock is a lock, and guards last.
	lock chan struct{}
	last answer
}

type answer struct {
	request, sequence uint64
	answeredAt        time.Time
	err               error
}

func (s *sharedHead) next(ctx context.Context, ask func(context.Context) (uint64, error)) (answer, error) {
	tooEarly := s.sent.Load()
	select {
	case s.lock <- struct{}{}:
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
	defer func() { <-s.lock }()
	if s.last.request <= tooEarly {
		request := s.sent.Add(1)
		sequence, err := ask(ctx)
		if ctx.Err() != nil {
			return answer{}, ctx.Err()
		}
		s.last = answer{request, sequence, time.Now(), err}
	}
	return s.last, s.last.err
}
