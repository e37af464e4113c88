package nebius

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"

	billing "github.com/nebius/gosdk/proto/nebius/billing/v1alpha1"
	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
	"golang.org/x/sync/errgroup"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// concurrentEstimates is there because each price takes a call.
const concurrentEstimates = 4

// offering is what has one price.
type offering struct {
	platform    string
	preset      *v1.Preset
	preemptible bool
}

// setPrices sets each price that it can read. Its error wraps ErrNoPrices.
func (p *Provider) setPrices(ctx context.Context, offerings []offering) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(concurrentEstimates)
	problems := make([]error, len(offerings))
	for i, o := range offerings {
		calls.Go(func() error {
			price, err := p.estimate(ctx, o)
			switch {
			case err != nil:
				problems[i] = fmt.Errorf("ask the billing calculator about %s/%s: %w", o.platform, o.preset.GetName(), err)
			case o.preemptible:
				o.preset.PreemptiblePricePerHour = &price
			default:
				o.preset.PricePerHour = &price
			}
			// The other calls would only meet the same outage or refusal.
			if f := failureOf(err); f.ambiguous() || f.denied() {
				return problems[i]
			}
			return nil
		})
	}
	if err := cmp.Or(calls.Wait(), cmp.Or(problems...)); err != nil {
		return fmt.Errorf("%w: %w", provider.ErrNoPrices, err)
	}
	return nil
}

// estimate returns the list price of an hour, without disks.
func (p *Provider) estimate(ctx context.Context, o offering) (float64, error) {
	spec := &computev1.InstanceSpec{Resources: resourcesOf(o.platform, o.preset.GetName())}
	if o.preemptible {
		spec.Preemptible = &computev1.PreemptibleSpec{OnPreemption: computev1.PreemptibleSpec_STOP}
	}
	estimate, err := p.calculator.Estimate(ctx, &billing.EstimateRequest{ResourceSpec: &billing.ResourceSpec{
		ResourceSpec: &billing.ResourceSpec_ComputeInstanceSpec{
			ComputeInstanceSpec: &computev1.CreateInstanceRequest{Metadata: &commonv1.ResourceMetadata{ParentId: p.project}, Spec: spec},
		},
	}})
	if err != nil {
		return 0, err
	}
	cost := estimate.GetHourlyCost().GetGeneral().GetTotal().GetCost()
	// A price of 0 would make this the cheapest machine of all.
	if price, err := strconv.ParseFloat(cost, 64); err == nil && price > 0 && !math.IsInf(price, 0) {
		return price, nil
	}
	return 0, fmt.Errorf("its cost %.40q is no price", cost)
}
