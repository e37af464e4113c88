package status

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
)

// Redis is a Store in Redis. A group's record is the hash drover:<log id>:status:<group id>, with the fields of hash.
// The log's id keeps the counts of one log from being taken for another's.
type Redis struct {
	client *redis.Client
	prefix string
}

type hash struct {
	Version   uint64 `redis:"version"`
	Target    int    `redis:"target_node_count"`
	Nodes     int    `redis:"node_count"`
	Ready     int    `redis:"ready_node_count"`
	Available int    `redis:"available_node_count"`
	Outdated  int    `redis:"outdated_node_count"`
}

var putUnlessOlder = redis.NewScript(`
if (tonumber(redis.call('HGET', KEYS[1], 'version')) or 0) <= tonumber(ARGV[1]) then
  redis.call('HSET', KEYS[1], 'version', ARGV[1], 'target_node_count', ARGV[2], 'node_count', ARGV[3],
    'ready_node_count', ARGV[4], 'available_node_count', ARGV[5], 'outdated_node_count', ARGV[6])
end
return 0`)

// OpenRedis makes no request, so it succeeds while Redis is away.
func OpenRedis(url, logID string, adjustments ...func(*redis.Options)) (*Redis, error) {
	options, err := redis.ParseURL(url)
	if err != nil {
		// The error would quote the URL, with its password.
		return nil, errors.New("redis.url is not a Redis URL; write it as redis://host:6379/0")
	}
	// Fail fast: the api falls back on its own counts, and the aggregator has its own retries.
	options.ContextTimeoutEnabled, options.MaxRetries, options.DialerRetries = true, -1, 1
	for _, adjust := range adjustments {
		adjust(options)
	}
	return &Redis{client: redis.NewClient(options), prefix: "drover:" + logID + ":"}, nil
}

// Close closes the connections.
func (r *Redis) Close() error { return r.client.Close() }

func (r *Redis) key(groupID string) string { return r.prefix + "status:" + groupID }

// Put implements Store.
func (r *Redis) Put(ctx context.Context, groupID string, record Record) error {
	return putUnlessOlder.Run(ctx, r.client, []string{r.key(groupID)},
		record.Version, record.Target, record.Nodes, record.Ready, record.Available, record.Outdated).Err()
}

// Get implements Store.
func (r *Redis) Get(ctx context.Context, groupIDs ...string) (map[string]Record, error) {
	pipeline := r.client.Pipeline()
	replies := make([]*redis.MapStringStringCmd, len(groupIDs))
	for i, id := range groupIDs {
		replies[i] = pipeline.HGetAll(ctx, r.key(id))
	}
	if _, err := pipeline.Exec(ctx); err != nil {
		return nil, err
	}
	found := map[string]Record{}
	for i, reply := range replies {
		var h hash
		if err := reply.Scan(&h); err != nil {
			return nil, fmt.Errorf("read %s: %w", r.key(groupIDs[i]), err)
		}
		if h.Version != 0 {
			counts := group.Counts{Target: h.Target, Nodes: h.Nodes, Ready: h.Ready, Available: h.Available, Outdated: h.Outdated}
			found[groupIDs[i]] = Record{Version: h.Version, Counts: counts}
		}
	}
	return found, nil
}

// GroupIDs implements Store.
func (r *Redis) GroupIDs(ctx context.Context) (ids []string, err error) {
	keys, err := r.keys(ctx, "status:*")
	for _, key := range sets.List(keys) {
		ids = append(ids, strings.TrimPrefix(key, r.key("")))
	}
	return ids, err
}

// Delete implements Store.
func (r *Redis) Delete(ctx context.Context, groupID string) error {
	return r.client.Del(ctx, r.key(groupID)).Err()
}

// SwapMark implements Store.
func (r *Redis) SwapMark(ctx context.Context, cluster, mark string) (string, error) {
	previous, err := r.client.SetArgs(ctx, r.prefix+"mark:"+cluster, mark, redis.SetArgs{Get: true}).Result()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return previous, err
}
