package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/store/status"
	"github.com/drover-project/drover/internal/store/status/statustest"
)

func openStatusStore(t *testing.T, server *testbed.Server, logID string) status.Store {
	t.Helper()
	store, err := status.OpenRedis(server.URL, logID)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	return store
}

func TestRedisKeepsTheStatusStoresContract(t *testing.T) {
	t.Parallel()
	statustest.Run(t, openStatusStore(t, testbed.StartRedis(t), "log"))
}

func TestTwoLogsShareARedisWithoutSeeingEachOther(t *testing.T) {
	t.Parallel()
	server := testbed.StartRedis(t)
	versions := map[string]uint64{"old": 9, "new": 1}
	for logID, version := range versions {
		require.NoError(t, openStatusStore(t, server, logID).Put(t.Context(), "group", status.Record{Version: version}))
	}

	for logID, version := range versions {
		records, err := openStatusStore(t, server, logID).Get(t.Context(), "group")
		require.NoError(t, err)
		assert.Equal(t, map[string]status.Record{"group": {Version: version}}, records)
	}
}
