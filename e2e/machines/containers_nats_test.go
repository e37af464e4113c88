package machines_test

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"github.com/testcontainers/testcontainers-go"
	tcnats "github.com/testcontainers/testcontainers-go/modules/nats"

	"github.com/drover-project/drover/e2e/testbed"
)

// natsContainers is logtest.Servers, with a container for each server.
type natsContainers struct {
	t          testing.TB
	containers []*tcnats.NATSContainer
	urls, dirs []string
}

// startNATSContainers runs servers that sync every write, as an installation's do. Each keeps its address and its
// published port through a restart. There can be one cluster of each size at a time.
func (s *site) startNATSContainers(t testing.TB, count int) *natsContainers {
	const clientPort = "4222/tcp"
	addressOf := func(i int) netip.Addr {
		address := netip.MustParsePrefix(contractSubnet).Addr().As4()
		address[3] = byte(10*count + i)
		return netip.AddrFrom4(address)
	}
	config := "jetstream { store_dir: /data, sync_interval: always }\n"
	if count > 1 {
		var routes []string
		for i := range count {
			routes = append(routes, fmt.Sprintf(`"nats://%s:6222"`, addressOf(i)))
		}
		config += fmt.Sprintf("cluster { name: test, port: 6222, routes: [%s] }\n", strings.Join(routes, ", "))
	}

	n := &natsContainers{t: t}
	for i := range count {
		dir, published := t.TempDir(), netip.MustParseAddrPort(testbed.FreeAddress(t))
		started, err := tcnats.Run(t.Context(), contractNATSImage, append(onContractNetwork(clientPort),
			// The module's own command has the server log every message.
			testcontainers.WithCmd("--name", strconv.Itoa(i)),
			tcnats.WithConfigFile(strings.NewReader(config)),
			testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
				host.Binds = []string{dir + ":/data"}
				host.PortBindings = network.PortMap{network.MustParsePort(clientPort): {{HostIP: published.Addr(), HostPort: fmt.Sprint(published.Port())}}}
			}),
			testcontainers.WithEndpointSettingsModifier(func(endpoints map[string]*network.EndpointSettings) {
				endpoints[contractNetwork].IPAMConfig = &network.EndpointIPAMConfig{IPv4Address: addressOf(i)}
			}),
		)...)
		s.removeAfter(t, started, err)
		url, err := started.ConnectionString(t.Context())
		require.NoError(t, err)
		n.containers, n.urls, n.dirs = append(n.containers, started), append(n.urls, url), append(n.dirs, dir)
	}
	return n
}

func (n *natsContainers) Connect() jetstream.JetStream {
	conn, err := nats.Connect(strings.Join(n.urls, ","), nats.MaxReconnects(-1), nats.ReconnectWait(testbed.Tick), nats.Timeout(10*time.Second))
	require.NoError(n.t, err)
	n.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(n.t, err)
	return js
}

func (n *natsContainers) Stop(i int) {
	require.NoError(n.t, n.containers[i].Stop(n.t.Context(), new(testbed.Patience)))
}

func (n *natsContainers) Restart(i int) {
	n.Stop(i)
	require.NoError(n.t, n.containers[i].Start(n.t.Context()))
}

func (n *natsContainers) Dir(i int) string { return n.dirs[i] }

func (n *natsContainers) LeaderOf(name string) int {
	if len(n.containers) == 1 {
		return 0
	}
	stream, err := n.Connect().Stream(n.t.Context(), name)
	require.NoError(n.t, err)
	leader, err := strconv.Atoi(stream.CachedInfo().Cluster.Leader)
	require.NoError(n.t, err)
	return leader
}
