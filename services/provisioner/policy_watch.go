package provisioner

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-project/drover/internal/platform/retry"
)

// policyWatch counts the changes of each group's tenancy policy. It is opened apart from the other inputs, so that
// a Drover that may not read policies still runs the groups that need none.
type policyWatch struct {
	// opening is a lock, and guards isOpen.
	opening chan struct{}
	isOpen  bool

	mu      sync.Mutex
	changes map[string]int
}

func newPolicyWatch() *policyWatch {
	return &policyWatch{opening: make(chan struct{}, 1), changes: map[string]int{}}
}

// changesOf is 0 for a group whose policy has never been seen.
func (w *policyWatch) changesOf(groupID string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.changes[groupID]
}

// watchPolicies opens the watch, unless it is open.
func (p *provisioner) watchPolicies(ctx context.Context) error {
	w := p.policies
	w.opening <- struct{}{}
	defer func() { <-w.opening }()
	if w.isOpen {
		return nil
	}
	err := p.Cluster.WatchTenancy(ctx, func(groupID string) {
		w.mu.Lock()
		w.changes[groupID]++
		w.mu.Unlock()
		p.loop.Wake(groupID)
	})
	w.isOpen = err == nil
	return err
}

// findPolicies opens the watch, to find the policies that a crash has left behind. Without the permission it gives up, and
// only a group that needs a policy tries again.
func (p *provisioner) findPolicies(ctx context.Context) {
	_, _ = retry.Until(ctx, "the tenancy policies", func() (any, error) {
		err := p.watchPolicies(ctx)
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			p.loop.Logger().InfoContext(ctx, "admission policies can't be read; only groups with a project need them", "error", err)
			return nil, nil
		}
		return nil, err
	})
}
