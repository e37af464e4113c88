package serve

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

var (
	errNoContact  = errors.New("it can't watch Kubernetes")
	errUIDChanged = errors.New("the cluster's address leads to another cluster now")
)

// contact is whether a process reaches one Kubernetes cluster, and which.
type contact struct {
	// patience is how long after the last answer an error ends the contact. It lets an API server restart.
	patience time.Duration
	// answered ends with the first call of seen.
	answered context.Context
	answer   context.CancelFunc

	mu       sync.Mutex
	uid      string
	err      error
	lastSeen time.Time
	// ends has what ends each session.
	ends map[*context.CancelCauseFunc]struct{}
}

func newContact(period time.Duration) *contact {
	c := &contact{patience: max(period, time.Second) * 3 / 2, err: errStarting, ends: map[*context.CancelCauseFunc]struct{}{}}
	c.answered, c.answer = context.WithCancel(context.Background())
	return c
}

// seen is for kube.Contact. It has ended every session with another cluster when it returns.
func (c *contact) seen(uid string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answer()
	ended := errUIDChanged
	switch {
	case err == nil:
		same := uid == c.uid
		if c.uid, c.err, c.lastSeen = uid, nil, time.Now(); same {
			return
		}
	case c.err == nil && time.Since(c.lastSeen) < c.patience:
		return
	default:
		c.err = fmt.Errorf("%w: %w", errNoContact, err)
		ended = c.err
	}
	for end := range c.ends {
		(*end)(ended)
	}
}

// session returns the cluster's UID, and a context that ends when the contact with that cluster does.
func (c *contact) session(ctx context.Context) (_ context.Context, uid string, end context.CancelCauseFunc, err error) {
	select {
	case <-c.answered.Done():
	case <-ctx.Done():
		return nil, "", nil, ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return nil, "", nil, c.err
	}
	ctx, end = context.WithCancelCause(ctx)
	c.ends[&end] = struct{}{}
	context.AfterFunc(ctx, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.ends, &end)
	})
	return ctx, c.uid, end, nil
}
