// Package catalogs takes what a provider lists to the services that have no access to it. Prices change all the time, and a
// revision has its own copy of its presets and images, so a listing stays out of the log. It can be made again at any time.
package catalogs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/sets"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const bucket = "drover-catalogs"

// ErrUnlisted is wrapped by the error that says why a catalog has no listing.
var ErrUnlisted = errors.New("the provider has yet to list its platforms and images")

// Store has the latest catalog of each cluster. A nil Store has only what the configuration writes.
type Store struct {
	kv jetstream.KeyValue
	// clusters has those that need a listing, by name.
	clusters map[string]*cluster
}

type cluster struct {
	written *v1.Catalog
	latest  atomic.Pointer[version]
}

type version struct {
	stored    record
	listing   provider.Listing
	completed catalog.Completed
}

// record is the value of a cluster's key.
type record struct {
	// Platforms is a drover.v1.Catalog without images.
	Platforms []byte                          `json:"platforms,omitempty"`
	Images    map[string]provider.ListedImage `json:"images,omitempty"`
	// Asked has the ids of the images that the provider was asked about.
	Asked []string `json:"asked,omitempty"`
	// Failure says why a later try has failed, if that was needed for more images or for the first listing.
	Failure string `json:"failure,omitempty"`
}

// Open reads the stored listings. It returns nil, and leaves NATS alone, if no cluster needs one.
func Open(ctx context.Context, js jetstream.JetStream, clusters []*configv1.Cluster, replicas int) (_ *Store, err error) {
	s := &Store{clusters: map[string]*cluster{}}
	for _, config := range clusters {
		if catalog.NeedsListing(config.GetCatalog()) {
			c := &cluster{written: config.GetCatalog()}
			c.take(record{})
			s.clusters[config.GetName()] = c
		}
	}
	if len(s.clusters) == 0 {
		return nil, nil
	}
	if s.kv, err = js.CreateOrUpdateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucket, Replicas: replicas}); err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", bucket, err)
	}
	return s, s.watch(ctx, true)
}

// Of returns a cluster's catalog as it is now.
func (s *Store) Of(config *configv1.Cluster) catalog.Completed {
	if s == nil || s.clusters[config.GetName()] == nil {
		return catalog.AsWritten(config.GetCatalog())
	}
	return s.clusters[config.GetName()].latest.Load().completed
}

// Follow takes in each new listing until ctx ends.
func (s *Store) Follow(ctx context.Context) {
	if s != nil {
		_, _ = retry.Until(ctx, "the catalogs", func() (any, error) { return nil, s.watch(ctx, false) })
	}
}

// watch fails if the watch ends. With onlyStored, it returns once it has read what there is.
func (s *Store) watch(ctx context.Context, onlyStored bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher, err := s.kv.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return fmt.Errorf("watch bucket %s: %w", bucket, err)
	}
	for entry := range watcher.Updates() {
		if entry == nil && onlyStored {
			return nil
		}
		if entry == nil || s.clusters[entry.Key()] == nil {
			continue
		}
		var stored record
		if err := json.Unmarshal(entry.Value(), &stored); err != nil {
			slog.WarnContext(ctx, "a stored catalog can't be read, and waits for the next listing", "cluster", entry.Key(), "error", err)
			continue
		}
		s.clusters[entry.Key()].take(stored)
	}
	return fmt.Errorf("the watch of bucket %s has ended", bucket)
}

func (c *cluster) take(stored record) {
	var platforms v1.Catalog
	if err := proto.Unmarshal(stored.Platforms, &platforms); err != nil {
		stored = record{Failure: err.Error()}
	}
	next := &version{stored: stored, listing: provider.Listing{Platforms: platforms.GetPlatforms(), Images: stored.Images}}
	next.completed = catalog.Complete(c.written, next.listing)
	if !sets.New(stored.Asked...).HasAll(catalog.ImagesToList(c.written)...) {
		next.completed.Gaps, next.completed.Unlisted = nil, fmt.Errorf("%w: %s", ErrUnlisted, cmp.Or(stored.Failure, "check that the provisioner runs"))
	}
	c.latest.Store(next)
}
