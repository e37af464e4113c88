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
