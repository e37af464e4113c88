// Package keylock lets one call at a time work on a machine.
package keylock

import (
	"context"
	"sync"
)

// Locks has a lock for each key. Its zero value is ready to use.
type Locks struct {
	// held has a channel for each key that is locked, which is closed when it no longer is.
	held sync.Map
}

// Lock waits for the key's lock until ctx ends.
func (l *Locks) Lock(ctx context.Context, key any) (unlock func(), err error) {
	released := make(chan struct{})
	for {
		holder, taken := l.held.LoadOrStore(key, released)
		if !taken {
			return func() {
				l.held.Delete(key)
				close(released)
			}, nil
		}
		select {
		case <-holder.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
