package catalogs_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/catalog"
	"github.com/drover-project/drover/internal/store/catalogs"
	"github.com/drover-project/drover/internal/testing/natstest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const patience, tick = time.Minute, 10 * time.Millisecond

var cluster = &configv1.Cluster{
	Name: "prod", Catalog: &v1.Catalog{Images: []*v1.Image{{KubernetesVersion: "1.34.1", InfraVersion: 1, Os: "linux", Id: "image"}}},
	Machines: &configv1.Machines{CallTimeout: durationpb.New(patience), FirstRetry: durationpb.New(tick), LongestRetry: durationpb.New(tick)},
}

type lister func() (provider.Listing, error)

func (l lister) Catalog(context.Context, []string) (provider.Listing, error) { return l() }

func listing(price *float64, err error) lister {
	return func() (provider.Listing, error) {
		return provider.Listing{
			Platforms: []*v1.Platform{{Name: "cpu", Presets: []*v1.Preset{{Name: "small", PricePerHour: price}}}},
			Images:    map[string]provider.ListedImage{"image": {Architecture: "amd64"}},
		}, err
	}
}

func open(t *testing.T, js jetstream.JetStream) *catalogs.Store {
	store, err := catalogs.Open(t.Context(), js, []*configv1.Cluster{cluster}, 1)
	require.NoError(t, err)
	return store
}

func priceIn(store *catalogs.Store) float64 {
	price, _ := catalog.Price(store.Of(cluster).Prices, group.Offering{Platform: "cpu", Preset: "small"})
	return price
}

func TestAListingReachesEveryProcessAlsoAfterNATSHasRestarted(t *testing.T) {
	servers := natstest.Start(t, 1)
	provisioner, api := open(t, servers.Connect()), open(t, servers.Connect())
	go api.Follow(t.Context())
	require.ErrorIs(t, api.Of(cluster).Unlisted, catalogs.ErrUnlisted)

	require.NoError(t, provisioner.Refresh(t.Context(), cluster, listing(new(1.0), nil)))
	require.Eventually(t, func() bool { return priceIn(api) == 1 }, patience, tick)
	require.NoError(t, api.Of(cluster).Unlisted)

	servers.Stop(0)
	servers.Restart(0)
	assert.EqualValues(t, 1, priceIn(open(t, servers.Connect())), "a process starts with the last listing")
	require.NoError(t, open(t, servers.Connect()).Refresh(t.Context(), cluster, listing(new(2.0), nil)))
	require.Eventually(t, func() bool { return priceIn(api) == 2 }, patience, tick)
}

func TestAFailureLeavesTheLastListingAndItsPrices(t *testing.T) {
	js := natstest.Start(t, 1).Connect()
	down := errors.New("the cloud is down")
	require.ErrorIs(t, open(t, js).Refresh(t.Context(), cluster, listing(nil, down)), down)
	require.ErrorContains(t, open(t, js).Of(cluster).Unlisted, down.Error())

	require.NoError(t, open(t, js).Refresh(t.Context(), cluster, listing(new(1.0), nil)))
	for _, failure := range []error{down, provider.ErrNoPrices} {
		require.ErrorIs(t, open(t, js).Refresh(t.Context(), cluster, listing(nil, failure)), failure)
		require.NoError(t, open(t, js).Of(cluster).Unlisted)
		assert.EqualValues(t, 1, priceIn(open(t, js)))
	}
}

func TestANewImageIsUnlistedUntilTheProviderWasAskedAndNodesKeepTheirPrices(t *testing.T) {
	js := natstest.Start(t, 1).Connect()
	require.NoError(t, open(t, js).Refresh(t.Context(), cluster, listing(new(1.0), nil)))
	edited := proto.CloneOf(cluster)
	edited.Catalog.Images[0].Id = "another"
	store, err := catalogs.Open(t.Context(), js, []*configv1.Cluster{edited}, 1)
	require.NoError(t, err)

	require.Error(t, store.Refresh(t.Context(), edited, listing(nil, errors.New("throttled"))))
	require.ErrorContains(t, store.Of(edited).Unlisted, "throttled")
	assert.EqualValues(t, 1, priceIn(store))
	require.NoError(t, open(t, js).Of(cluster).Unlisted, "a process with the earlier configuration goes on")

	require.NoError(t, store.Refresh(t.Context(), edited, listing(new(2.0), nil)))
	require.NoError(t, store.Of(edited).Unlisted)
	assert.Len(t, store.Of(edited).Absent, 1)
	assert.EqualValues(t, 2, priceIn(store))
}

func TestTheProvisionerAsksUntilItHasAListing(t *testing.T) {
	store, ready := open(t, natstest.Start(t, 1).Connect()), make(chan struct{})
	var calls atomic.Int32
	go store.Keep(t.Context(), cluster, lister(func() (provider.Listing, error) {
		if calls.Add(1) < 3 {
			return provider.Listing{}, errors.New("throttled")
		}
		return listing(new(1.0), nil)()
	}), func(err error) {
		if err == nil {
			close(ready)
		}
	})
	<-ready
	assert.EqualValues(t, 3, calls.Load())
	assert.EqualValues(t, 1, priceIn(store))
}

func TestAWrittenCatalogNeedsNoBucket(t *testing.T) {
	js, written := natstest.Start(t, 1).Connect(), &configv1.Cluster{Name: "lab", Catalog: catalog.Builtin()}
	store, err := catalogs.Open(t.Context(), js, []*configv1.Cluster{written}, 1)
	require.NoError(t, err)
	assert.Same(t, written.GetCatalog(), store.Of(written).Catalog)
	_, err = js.KeyValue(t.Context(), "drover-catalogs")
	require.ErrorIs(t, err, jetstream.ErrBucketNotFound)
}
