package e2e_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

func TestRedisIsRebuiltFromTheLog(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.converge(groupSpec{nodes: 2})
	assert.Contains(t, d.run("replay", d.group, "--verify"), "every invariant holds")
	ctx, redis := t.Context(), redisClient(t, d.redis)
	rebuild := func() string {
		r := runToEnd(t, droverCommand(t, "replay", "--rebuild-status", "--config", filepath.Join(d.dir, "drover.yaml")))
		require.Zero(t, r.exitCode, r.stderr)
		return r.stdout
	}

	// From here on only the command writes to Redis.
	d.services["status-aggregator"].Kill()
	require.NoError(t, redis.FlushAll(ctx).Err())
	assert.Contains(t, rebuild(), "wrote the counts of 1 group (1 missing or different before), and dropped 0 dead keys")
	keys := redis.Keys(ctx, "*").Val()
	require.Len(t, keys, 1)
	key := keys[0]
	counts := func() []any {
		return redis.HMGet(ctx, key, "target_node_count", "node_count", "ready_node_count", "available_node_count", "outdated_node_count", "junk").Val()
	}
	want := []any{"2", "2", "2", "2", "0", nil}
	assert.Equal(t, want, counts())

	dead, foreign := key[:strings.LastIndex(key, ":")]+":gone", "drover:another-log:status:group"
	require.NoError(t, errors.Join(
		redis.HSet(ctx, key, "version", 1_000_000, "node_count", 77, "junk", 1).Err(),
		redis.HSet(ctx, dead, "version", 1).Err(), redis.HSet(ctx, foreign, "version", 1).Err()))
	assert.Contains(t, rebuild(), "(1 missing or different before), and dropped 1 dead key")
	assert.Equal(t, want, counts())
	assert.ElementsMatch(t, []string{key, foreign}, redis.Keys(ctx, "*").Val())

	require.NoError(t, redis.Set(ctx, key, "not a hash", 0).Err())
	rebuild()
	assert.Equal(t, want, counts())

	// The aggregator can write over what the command left, so that has the log's version.
	d.services["status-aggregator"].start()
	d.converge(groupSpec{nodes: 3})
	testbed.Await(t, "the new counts", func(context.Context) error {
		if counts()[3] != "3" {
			return errors.New("Redis has the old ones")
		}
		return nil
	})

	rebuild()
	testbed.Await(t, "a running aggregator to write every group again", func(context.Context) error {
		if !strings.Contains(d.services["status-aggregator"].Output(), "writing every group again") {
			return errors.New("it has not noticed the rebuild")
		}
		return nil
	})
	assert.Equal(t, []any{"3", "3", "3", "3", "0", nil}, counts())
}
