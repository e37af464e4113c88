package provisioner

import (
	"context"
	"time"

	"github.com/drover-project/drover/pkg/provider"
)

// timeLimited keeps a provider that hangs from holding a node for ever.
type timeLimited struct {
	inner provider.Provider
	limit time.Duration
}

func (t timeLimited) Create(ctx context.Context, request provider.Request) (provider.Machine, error) {
	ctx, cancel := context.WithTimeout(ctx, t.limit)
	defer cancel()
	return t.inner.Create(ctx, request)
}

func (t timeLimited) Get(ctx context.Context, name string) (provider.Machine, error) {
	ctx, cancel := context.WithTimeout(ctx, t.limit)
	defer cancel()
	return t.inner.Get(ctx, name)
}

func (t timeLimited) List(ctx context.Context, installation, cluster string) ([]provider.Machine, error) {
	ctx, cancel := context.WithTimeout(ctx, t.limit)
	defer cancel()
	return t.inner.List(ctx, installation, cluster)
}

func (t timeLimited) Delete(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, t.limit)
	defer cancel()
	return t.inner.Delete(ctx, name)
}

func (t timeLimited) Release(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, t.limit)
	defer cancel()
	return t.inner.Release(ctx, name)
}

func (t timeLimited) Restart(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, t.limit)
	defer cancel()
	return t.inner.Restart(ctx, name)
}

// Adopt implements provider.Adopter, also for a provider that can identify no machine.
func (t timeLimited) Adopt(ctx context.Context, node provider.Node, tags provider.Tags) (provider.Machine, error) {
	inner, adopts := t.inner.(provider.Adopter)
	if !adopts {
		return provider.Machine{}, provider.ErrNotFound
	}
	ctx, cancel := context.WithTimeout(ctx, t.limit)
	defer cancel()
	return inner.Adopt(ctx, node, tags)
}

// JoinFailure implements provider.JoinWatcher, also for a provider that can't see its machines.
func (t timeLimited) JoinFailure(ctx context.Context, name string) (string, error) {
	inner, watches := t.inner.(provider.JoinWatcher)
	if !watches {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, t.limit)
	defer cancel()
	return inner.JoinFailure(ctx, name)
}
