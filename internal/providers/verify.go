package providers

import (
	"context"

	"github.com/drover-project/drover/internal/spans"
	"github.com/drover-project/drover/pkg/provider"
)

// Verify has to get through to the ssh provider. Without it, the provisioner would delete each Node whose claim is lost.
func (w watched) Verify(ctx context.Context, machine provider.Machine) error {
	inner, verifies := w.inner.(interface {
		Verify(context.Context, provider.Machine) error
	})
	if !verifies {
		return nil
	}
	ctx, end := w.begin(ctx, spans.Join, "Verify", machine.Name)
	return end(inner.Verify(ctx, machine))
}
