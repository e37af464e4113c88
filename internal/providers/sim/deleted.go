package sim

import (
	"context"
	"errors"

	"github.com/drover-project/drover/pkg/provider"
)

// silenceKubelet does for a deleted machine what Kubernetes would once its kubelet had stopped reporting. Drover deletes
// most Nodes a moment after their machines, so that is put off until somebody asks about the machine.
func (p *Provider) silenceKubelet(ctx context.Context, name string) error {
	r, err := p.store.getDeleted(name)
	if errors.Is(err, provider.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return p.updateNodeStatus(ctx, r, cutOff)
}
