package status_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/store/status"
	"github.com/drover-project/drover/internal/store/status/statustest"
)

func TestMemoryKeepsTheContract(t *testing.T) { statustest.Run(t, &status.Memory{}) }

func TestABadRedisURLIsNotQuoted(t *testing.T) {
	_, err := status.OpenRedis("redis://user:hunter2@host:port", "log")
	require.ErrorContains(t, err, "redis.url")
	require.NotContains(t, err.Error(), "hunter2")
}
