package catalogs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/protobuf/proto"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const refreshInterval = time.Hour

// Keep has the provider list a cluster's catalog every hour, and sooner after a failure, until ctx ends. Report hears why
// there is no listing at all, and nil once there is one.
func (s *Store) Keep(ctx context.Context, config *configv1.Cluster, lister provider.Cataloger, report func(error)) {
	if s == nil || s.clusters[config.GetName()] == nil {
		return
	}
	limits := config.GetMachines()
	report(s.Of(config).Unlisted)
	for failures := 0; ; {
		asking, cancel := context.WithTimeout(ctx, limits.GetCallTimeout().AsDuration())
		err := s.Refresh(asking, config, lister)
		if cancel(); ctx.Err() != nil {
			return
		}
		now, wait := s.Of(config), refreshInterval
		report(now.Unlisted)
		if len(now.Gaps) > 0 {
			// An image that was made a moment ago may not be listed yet.
			err = errors.Join(err, errors.New(now.Gaps[0]))
		}
		if err != nil {
			slog.WarnContext(ctx, "the provider's catalog is not complete", "cluster", config.GetName(), "error", err)
			longest := refreshInterval
			if now.Unlisted != nil {
				longest = limits.GetLongestRetry().AsDuration()
			}
			wait = group.ExponentialBackoff(limits.GetFirstRetry().AsDuration(), longest, failures)
			failures++
		} else {
			failures = 0
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

// Refresh has the provider list the catalog of a cluster that needs that, and stores the result.
func (s *Store) Refresh(ctx context.Context, config *configv1.Cluster, lister provider.Cataloger) error {
	c := s.clusters[config.GetName()]
	earlier := c.latest.Load()
	asked := catalog.ImagesToList(c.written)
	listing, err := lister.Catalog(ctx, asked)
	if errors.Is(err, provider.ErrNoPrices) {
		catalog.KeepPrices(listing.Platforms, earlier.listing.Platforms)
	} else if err != nil && earlier.completed.Unlisted == nil {
		return err
	} else if err != nil {
		failed := earlier.stored
		failed.Failure = group.ShortError(err)
		return errors.Join(err, s.put(ctx, config.GetName(), failed))
	}
	platforms, badListing := proto.Marshal(&v1.Catalog{Platforms: listing.Platforms})
	if badListing != nil {
		return badListing
	}
	return errors.Join(err, s.put(ctx, config.GetName(), record{Platforms: platforms, Images: listing.Images, Asked: asked}))
}

func (s *Store) put(ctx context.Context, name string, next record) error {
	data, err := json.Marshal(next)
	if err == nil {
		_, err = s.kv.Put(ctx, name, data)
	}
	if err != nil {
		return fmt.Errorf("store the catalog: %w", err)
	}
	s.clusters[name].take(next)
	return nil
}
