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
)

const bucket = "drover-leases"

// Leases is one process's access to the leases.
type Leases struct {
	kv     jetstream.KeyValue
	ttl    time.Duration
	holder string
}

// Open creates the bucket, or brings its TTL up to date. The TTL is the bucket's because an update drops a key's own.
func Open(ctx context.Context, js jetstream.JetStream, ttl time.Duration, replicas int) (*Leases, error) {
	kv, err := js.CreateOrUpdateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucket, TTL: ttl, Replicas: replicas})
	if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", bucket, err)
	}
	return &Leases{kv: kv, ttl: ttl, holder: rand.Text()}, nil
}

// Hold runs work whenever this process has the lease, with a context that ends when it loses it.
// It returns when ctx ends, or when work fails by itself. The lease is then given up at once.
func (l *Leases) Hold(ctx context.Context, key string, work func(context.Context) error) error {
	for {
		if err := l.acquire(ctx, key); err != nil {
			return err
		}
		slog.InfoContext(ctx, "took the lease", "lease", key)
		held, lose := context.WithCancel(ctx)
		renewed := make(chan struct{})
		go func() {
			defer close(renewed)
			defer lose()
			l.keep(held, key)
		}()
		err := work(held)
		lost := held.Err() != nil && ctx.Err() == nil
		lose()
		<-renewed
		l.release(context.WithoutCancel(ctx), key)
		if !lost {
			return err
		}
		slog.WarnContext(ctx, "lost the lease", "lease", key)
	}
}

func (l *Leases) acquire(ctx context.Context, key string) error {
	for l.claim(ctx, key) != nil {
		if err := pause(ctx, l.ttl/10); err != nil {
			return err
		}
	}
	return nil
}

// keep renews the lease, and returns when another holds it or it may have expired.
func (l *Leases) keep(ctx context.Context, key string) {
	expires := time.Now().Add(l.ttl)
	for pause(ctx, l.ttl/4) == nil {
		asked := time.Now()
		switch err := l.claim(ctx, key); {
		case err == nil:
			expires = asked.Add(l.ttl)
		case errors.Is(err, jetstream.ErrKeyExists), time.Until(expires) < l.ttl/4:
			return
		}
	}
}

// claim takes or renews the lease. It reads first, because a write that timed out may have happened.
func (l *Leases) claim(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, l.ttl/4)
	defer cancel()
	entry, err := l.kv.Get(ctx, key)
	switch {
	case errors.Is(err, jetstream.ErrKeyNotFound):
		_, err = l.kv.Create(ctx, key, []byte(l.holder))
	case err != nil:
	case string(entry.Value()) == l.holder:
		_, err = l.kv.Update(ctx, key, entry.Value(), entry.Revision())
	default:
		err = jetstream.ErrKeyExists
	}
	return err
}

// release is a courtesy. If it fails, the lease expires.
func (l *Leases) release(ctx context.Context, key string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if entry, err := l.kv.Get(ctx, key); err == nil && string(entry.Value()) == l.holder {
		_ = l.kv.Delete(ctx, key, jetstream.LastRevision(entry.Revision()))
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
