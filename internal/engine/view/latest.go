package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/drover-project/drover/internal/store/eventlog"
)

const (
	// staleAfter is how long Latest waits for the view. After a longer wait the log may have grown.
	staleAfter = 25 * time.Millisecond
	// trustedFor is how long a majority's word for the leader counts while Latest reads ahead.
	trustedFor = time.Second
	// latestTimeout is past the time that one question to the log may take.
	latestTimeout = 10 * time.Second
)

// Latest returns a group's entry at the head of the log. Sync is not enough for that: a view that lags by a minute is a
// minute behind again by the time it reaches the head that it asked for. So where the view lags, Latest reads the group's
// own commits ahead of it.
func (v *View) Latest(ctx context.Context, id string) (*Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, latestTimeout)
	defer cancel()
	var entry *Entry
	for {
		head, err := v.heads.next(ctx, v.Head)
		if err != nil {
			return nil, err
		}
		brief, cancel := context.WithTimeout(ctx, staleAfter)
		err = v.WaitFor(brief, head.Last)
		cancel()
		if err == nil && time.Since(head.answeredAt) <= staleAfter {
			return v.Get(id), nil
		}
		switch entry = cmp.Or(entry, v.Get(id)); {
		case cmp.Or(v.Err(), ctx.Err()) != nil:
			return nil, fmt.Errorf("catch up with the group's commits: %w", cmp.Or(v.Err(), ctx.Err()))
		case entry == nil, head.Missing > 0, v.Position() < head.Base:
			// The commits that the leader lacks may be the group's, so only the view can tell.
			continue
		}
		if entry, err = v.readAhead(ctx, entry, math.MaxUint64); err != nil || time.Since(head.answeredAt) < trustedFor {
			return entry, err
		}
	}
}

// readAhead returns an entry after its group's commits up to a sequence.
func (v *View) readAhead(ctx context.Context, entry *Entry, last uint64) (*Entry, error) {
	for entry.Broken == nil {
		commit, sequence, err := v.log.Next(ctx, entry.Cluster, entry.ID, entry.Sequence)
		if errors.Is(err, eventlog.ErrNoCommit) || err == nil && sequence > last {
			break
		}
		if err != nil {
			return nil, err
		}
		next, err := entry.after(commit, sequence)
		if err != nil {
			next = entry.stoppedAt(sequence, err)
		}
		entry = next
	}
	return entry, nil
}

// sharedHead lets concurrent callers share one request for the log's head, if it was sent after they arrived.
type sharedHead struct {
	sent atomic.Uint64
	// lock guards last. It is a channel so that a caller can give up waiting.
	lock chan struct{}
	last answer
}

type answer struct {
	eventlog.Head

	request    uint64
	answeredAt time.Time
	err        error
}

func (s *sharedHead) next(ctx context.Context, ask func(context.Context) (eventlog.Head, error)) (answer, error) {
	tooEarly := s.sent.Load()
	select {
	case s.lock <- struct{}{}:
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
	defer func() { <-s.lock }()
	if s.last.request <= tooEarly {
		request := s.sent.Add(1)
		head, err := ask(ctx)
		if ctx.Err() != nil {
			return answer{}, ctx.Err()
		}
		s.last = answer{head, request, time.Now(), err}
	}
	return s.last, s.last.err
}
