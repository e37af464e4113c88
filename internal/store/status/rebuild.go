package status

import (
	"context"
	"slices"

	"github.com/redis/go-redis/v9"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Rebuilt counts the records that a rebuild wrote, those of them that were missing or different, and the keys that it dropped.
type Rebuilt struct {
	Written, Corrected, Dropped int
}

// Rebuild makes the log's keys hold the records that fromLog returns and nothing else, whatever they held. The services
// may run meanwhile. Keys of other logs stay, since they may be another installation's.
func (r *Redis) Rebuild(ctx context.Context, fromLog func() (map[string]Record, error)) (Rebuilt, error) {
	// List the keys before reading the log, so that the key of a group that is created meanwhile is not dropped as stale.
	stale, err := r.keys(ctx, "status:*")
	if err != nil {
		return Rebuilt{}, err
	}
	records, err := fromLog()
	if err != nil {
		return Rebuilt{}, err
	}
	var done Rebuilt
	for id, record := range records {
		// A key of the wrong type, or with a word for a number, can't be read and is replaced like any other.
		if found, err := r.Get(ctx, id); err != nil || found[id] != record {
			done.Corrected++
		}
		if err := r.overwrite(ctx, id, record); err != nil {
			return done, err
		}
		done.Written++
		delete(stale, r.key(id))
	}
	// Deleting the marks makes each aggregator write every group again, which restores any newer counts overwritten above.
	marks, err := r.keys(ctx, "mark:*")
	if err != nil {
		return done, err
	}
	for _, key := range slices.Concat(stale.UnsortedList(), marks.UnsortedList()) {
		if err := r.client.Del(ctx, key).Err(); err != nil {
			return done, err
		}
	}
	done.Dropped = len(stale)
	return done, nil
}

func (r *Redis) overwrite(ctx context.Context, groupID string, record Record) error {
	_, err := r.client.TxPipelined(ctx, func(tx redis.Pipeliner) error {
		tx.Del(ctx, r.key(groupID))
		tx.HSet(ctx, r.key(groupID), hash{
			Version: record.Version, Target: record.Target, Nodes: record.Nodes, Ready: record.Ready, Available: record.Available, Outdated: record.Outdated,
		})
		return nil
	})
	return err
}

func (r *Redis) keys(ctx context.Context, pattern string) (sets.Set[string], error) {
	const keysPerCall = 1000
	scan := r.client.Scan(ctx, 0, r.prefix+pattern, keysPerCall).Iterator()
	keys := slices.Collect(scan.Vals(ctx))
	return sets.New(keys...), scan.Err()
}
