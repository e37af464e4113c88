// Package lease keeps replicas from doing the same work twice. Safety doesn't rest on it: the log's
// compare-and-swap holds even if two replicas both believe that they have the lease.
package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/platform/retry"
)

const bucket = "drover-leases"

var errAnotherHolder = errors.New("another has the lease")

// Leases is one process's access to the leases.
type Leases struct {
	kv  jetstream.KeyValue
	ttl time.Duration
}

// Open creates the bucket, or brings its TTL up to date. The TTL is the bucket's because an update drops a key's own.
func Open(ctx context.Context, js jetstream.JetStream, ttl time.Duration, replicas int) (*Leases, error) {
	kv, err := js.CreateOrUpdateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucket, TTL: ttl, Replicas: replicas})
	if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", bucket, err)
	}
	return &Leases{kv: kv, ttl: ttl}, nil
}

// Hold runs work whenever this call has the lease, with a context that ends when it loses it.
// It returns when ctx ends, or when work returns by itself. The lease is then given up at once.
func (l *Leases) Hold(ctx context.Context, key string, work func(context.Context) error) error {
	c := &candidate{Leases: l, key: key, name: rand.Text()}
	for {
		if err := c.acquire(ctx); err != nil {
			return err
		}
		slog.InfoContext(ctx, "took the lease", "lease", key)
		held, lose := context.WithCancel(ctx)
		renewed := make(chan struct{})
		go func() {
			defer close(renewed)
			defer lose()
			c.keep(held)
		}()
		err := work(held)
		lost := held.Err() != nil && ctx.Err() == nil
		lose()
		<-renewed
		c.release(context.WithoutCancel(ctx))
		if !lost {
			slog.InfoContext(ctx, "gave up the lease", "lease", key)
			return err
		}
		slog.WarnContext(ctx, "lost the lease", "lease", key)
	}
}

// candidate is one call of Hold.
type candidate struct {
	*Leases

	key, name string
	// safeUntil is a little before the last successful claim can expire, to give the work time to end.
	safeUntil time.Time
}

func (c *candidate) acquire(ctx context.Context) error {
	for {
		taken, err := retry.Until(ctx, "the lease "+c.key, func() (bool, error) {
			switch err := c.claim(ctx); {
			case errors.Is(err, jetstream.ErrInvalidKey):
				return false, retry.Permanent(fmt.Errorf("lease %q: %w", c.key, err))
			case errors.Is(err, errAnotherHolder), errors.Is(err, jetstream.ErrKeyExists), errors.Is(err, jetstream.ErrKeyRevisionMismatch):
				return false, nil
			default:
				return err == nil, err
			}
		})
		if taken || err != nil {
			return err
		}
		if err := pause(ctx, c.ttl/10); err != nil {
			return err
		}
	}
}

// keep renews the lease, and returns when another holds it or it is about to expire.
func (c *candidate) keep(ctx context.Context) {
	for ctx.Err() == nil && time.Now().Before(c.safeUntil) {
		safe, cancel := context.WithDeadline(ctx, c.safeUntil)
		taken := pause(safe, c.ttl/4) == nil && errors.Is(c.claim(safe), errAnotherHolder)
		cancel()
		if taken {
			return
		}
	}
}

// claim takes or renews the lease. It reads first, because a write that timed out may have happened.
func (c *candidate) claim(ctx context.Context) error {
	asked := time.Now()
	ctx, cancel := context.WithTimeout(ctx, c.ttl/4)
	defer cancel()
	entry, err := c.kv.Get(ctx, c.key)
	switch {
	case errors.Is(err, jetstream.ErrKeyNotFound):
		_, err = c.kv.Create(ctx, c.key, []byte(c.name))
	case err != nil:
	case string(entry.Value()) == c.name:
		_, err = c.kv.Update(ctx, c.key, entry.Value(), entry.Revision())
	default:
		err = errAnotherHolder
	}
	if err == nil {
		c.safeUntil = asked.Add(c.ttl - c.ttl/10)
	}
	return err
}

// release is a courtesy. If it fails, the lease expires.
func (c *candidate) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if entry, err := c.kv.Get(ctx, c.key); err == nil && string(entry.Value()) == c.name {
		_ = c.kv.Delete(ctx, c.key, jetstream.LastRevision(entry.Revision()))
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
