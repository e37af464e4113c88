package view

import (
	"context"
	"sync/atomic"
	"time"
)

// staleAfter is how long catching up may take. After a longer wait the log may have grown, so Latest asks again.
const staleAfter = 25 * time.Millisecond

// Latest returns a group's entry at the head of the log. Sync is not enough for that: a view that lags by a minute is a
// minute behind again by the time it reaches the head that it asked for.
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

// sharedHead lets concurrent callers share one request for the log's head, if it was sent after they arrived.
type sharedHead struct {
	sent atomic.Uint64
	// lock guards last. It is a channel so that a caller can give up waiting.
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
