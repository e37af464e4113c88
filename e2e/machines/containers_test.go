package machines_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/testcontainers/testcontainers-go"
	tcredis "github.com/testcontainers/testcontainers-go/modules/redis"
	tcnetwork "github.com/testcontainers/testcontainers-go/network"
	"github.com/testcontainers/testcontainers-go/wait"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/store/eventlog/logtest"
	"github.com/drover-project/drover/internal/store/status"
	"github.com/drover-project/drover/internal/store/status/statustest"
)

const (
	// The images have upstream's names, and are made of the local programs.
	contractNATSImage  = "nats:2.15.3-scratch"
	contractRedisImage = "redis:8.8.0"

	// contractNetwork takes the place of the default bridge, which the engine lacks. Its subnet is not in Docker's pools.
	contractNetwork = "contracts"
	contractSubnet  = "172.16.7.0/24"
	// contractPool leaves the lower half to containers that choose their address.
	contractPool = "172.16.7.128/25"
)

func TestNATSInContainersKeepsTheLogsContract(t *testing.T) {
	t.Parallel()
	s := sharedTestcontainers(t)
	content := files{}
	content.addPrograms(t, "/", "nats-server")
	s.buildImage(t, contractNATSImage, "scratch", content, `ENTRYPOINT ["/nats-server"]`)

	for _, replicas := range []int{1, 3} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			t.Parallel()
			logtest.RunOnNATS(t, s.startNATSContainers(t, replicas), replicas)
		})
	}
}

func TestRedisInAContainerKeepsTheStatusStoresContract(t *testing.T) {
	t.Parallel()
	s := sharedTestcontainers(t)
	content := files{"/data/": nil}
	content.addPrograms(t, "/usr/local/bin", "redis-server")
	s.buildImage(t, contractRedisImage, "scratch", content, "WORKDIR /data", `CMD ["/usr/local/bin/redis-server", "--protected-mode", "no"]`)
	redis, err := tcredis.Run(t.Context(), contractRedisImage, onContractNetwork("6379/tcp")...)
	s.removeAfter(t, redis, err)
	url, err := redis.ConnectionString(t.Context())
	require.NoError(t, err)
	store, err := status.OpenRedis(url, "log")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })

	statustest.Run(t, store)
}

// privateRuntime is how testcontainers finds the tests' engine. Left to itself, it would ask the host in the user's
// properties file before DOCKER_HOST, and after that every socket that it knows.
type privateRuntime struct{}

func (privateRuntime) Initialize(context.Context) (testcontainers.RuntimeConfig, error) {
	return testcontainers.RuntimeConfig{
		DockerHost: engineHost, DockerSocketPath: strings.TrimPrefix(engineHost, "unix://"), PublishedHost: "127.0.0.1", DefaultBridgeNetwork: contractNetwork,
	}, nil
}

// sharedTestcontainers has to come before any other use of testcontainers, which reads its settings once.
var sharedTestcontainers = testbed.Shared(func(t testing.TB) *site {
	const runtime = "drover-tests"
	s := sharedEngine(t)
	require.NoError(t, testcontainers.RegisterProvider(runtime, func() testcontainers.RuntimeProvider { return privateRuntime{} }))
	// Ryuk has nothing to do, since the engine and its containers end with the tests.
	for name, value := range map[string]string{"TESTCONTAINERS_PROVIDER": runtime, "TESTCONTAINERS_RYUK_DISABLED": "true"} {
		require.NoError(t, os.Setenv(name, value)) //nolint:usetesting // t.Setenv is not for parallel tests.
	}
	docker, err := testcontainers.NewDockerClientWithOpts(t.Context())
	require.NoError(t, err)
	defer docker.Close()
	require.Equal(t, engineHost, docker.DaemonHost())
	require.Empty(t, testcontainers.ReadConfig().Config.HubImageNamePrefix,
		"the tests pull no image; unset TESTCONTAINERS_HUB_IMAGE_NAME_PREFIX, and hub.image.name.prefix in ~/.testcontainers.properties")

	_, err = s.engine.NetworkCreate(t.Context(), contractNetwork, client.NetworkCreateOptions{
		IPAM: &network.IPAM{Config: []network.IPAMConfig{{Subnet: netip.MustParsePrefix(contractSubnet), IPRange: netip.MustParsePrefix(contractPool)}}},
	})
	require.NoError(t, err)
	return s
})

// onContractNetwork also replaces a module's wait for its port, which allows a busy machine too little time.
func onContractNetwork(port string) []testcontainers.ContainerCustomizer {
	return []testcontainers.ContainerCustomizer{
		tcnetwork.WithNetworkName(nil, contractNetwork),
		testcontainers.WithWaitStrategyAndDeadline(testbed.Patience, wait.ForListeningPort(port).SkipInternalCheck().WithStartupTimeout(testbed.Patience)),
	}
}

// removeAfter takes what a module's Run returned, which may be both a container and an error.
func (s *site) removeAfter(t testing.TB, started testcontainers.Container, err error) {
	t.Helper()
	testcontainers.CleanupContainer(t, started, testcontainers.StopTimeout(0))
	require.NoError(t, err)
	t.Cleanup(func() { s.showLogIfFailed(t, started.GetContainerID()) })
}
