package nebius_test

import (
	"slices"
	"testing"

	"connectrpc.com/connect"
	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	listPlatforms = "PlatformService/List"
	getImage      = "ImageService/Get"
	estimate      = "CalculatorService/Estimate"
)

func TestTheListingHasEachPresetWithItsPricesAndEachImageThatExists(t *testing.T) {
	var cataloger provider.Cataloger = newWorld(t)
	listing, err := cataloger.Catalog(t.Context(), []string{nebiustest.Image, nebiustest.ARMImage, "family/kube-node", "computeimage-gone", "family/gone"})
	require.NoError(t, err)

	want := parse(t, &v1.Catalog{}, `
		platforms {name: "cpu-d3"
			presets {name: "4vcpu-16gb" vcpus: 4 memory_gibibytes: 16 architecture: "amd64" price_per_hour: 1 preemptible_price_per_hour: 0.5}
			presets {name: "8vcpu-32gb" vcpus: 8 memory_gibibytes: 32 architecture: "amd64" price_per_hour: 2 preemptible_price_per_hour: 1}}
		platforms {name: "cpu-e2"
			presets {name: "4vcpu-16gb" vcpus: 4 memory_gibibytes: 16 architecture: "amd64" price_per_hour: 1}
			presets {name: "8vcpu-32gb" vcpus: 8 memory_gibibytes: 32 architecture: "amd64" price_per_hour: 2}}
		platforms {name: "cpu-g1"
			presets {name: "4vcpu-16gb" vcpus: 4 memory_gibibytes: 16 architecture: "arm64" price_per_hour: 1}}
		platforms {name: "gpu-gb300"
			presets {name: "4gpu-112vcpu-800gb" vcpus: 112 memory_gibibytes: 800 gpus: 4 architecture: "arm64" price_per_hour: 60}}`)
	assert.Empty(t, cmp.Diff(want.GetPlatforms(), listing.Platforms, protocmp.Transform()))
	assert.Equal(t, map[string]provider.ListedImage{
		nebiustest.Image:    {Architecture: "amd64", Unsupported: []string{"cpu-e2"}},
		"family/kube-node":  {Architecture: "amd64", Unsupported: []string{"cpu-e2"}},
		nebiustest.ARMImage: {Architecture: "arm64"},
	}, listing.Images)
}

func countPrices(listing provider.Listing) (count int) {
	for _, platform := range listing.Platforms {
		for _, preset := range platform.GetPresets() {
			for _, price := range []*float64{preset.PricePerHour, preset.PreemptiblePricePerHour} {
				if price != nil {
					count++
				}
			}
		}
	}
	return count
}

func TestPricesThatCannotBeReadLeaveTheRestOfTheListing(t *testing.T) {
	always := func(refusal *nebiustest.Error) func(*world) {
		return func(w *world) { w.cloud.Inject(estimate, slices.Repeat([]fault{{Refuse: refusal}}, 100)...) }
	}
	for cause, c := range map[string]struct {
		spoil         func(*world)
		prices, calls int
	}{
		"no permission": {always(nebiustest.Denied()), 0, 4},
		"Unavailable":   {always(&nebiustest.Error{Code: connect.CodeUnavailable}), 0, 20},
		"is not sold": {func(w *world) {
			w.cloud.Inject(estimate, fault{Refuse: nebiustest.BadRequest("preset", "is not sold")})
		}, 7, 8},
		`"" is no price`:    {func(w *world) { w.cloud.SetCost("") }, 0, 8},
		`"0" is no price`:   {func(w *world) { w.cloud.SetCost("0") }, 0, 8},
		`"NaN" is no price`: {func(w *world) { w.cloud.SetCost("NaN") }, 0, 8},
	} {
		t.Run(cause, func(t *testing.T) {
			w := newWorld(t)
			c.spoil(w)
			listing, err := w.Catalog(t.Context(), []string{nebiustest.Image})
			require.ErrorIs(t, err, provider.ErrNoPrices)
			assert.ErrorContains(t, err, cause)
			assert.Len(t, listing.Platforms, 4)
			assert.Len(t, listing.Images, 1)
			assert.Equal(t, c.prices, countPrices(listing))
			assert.LessOrEqual(t, len(w.cloud.Calls(estimate)), c.calls)
		})
	}
}

func TestAListingThatBreaksOffIsAnErrorAndNotAShorterOne(t *testing.T) {
	for method, faults := range map[string][]fault{
		listPlatforms: {{}, {}, {Refuse: nebiustest.Denied()}},
		getImage:      {{Refuse: nebiustest.Denied()}},
	} {
		w := newWorld(t)
		w.cloud.Inject(method, faults...)
		listing, err := w.Catalog(t.Context(), []string{nebiustest.Image})
		require.ErrorContains(t, err, "no permission")
		assert.NotErrorIs(t, err, provider.ErrNoPrices)
		assert.Zero(t, listing)
	}
}
