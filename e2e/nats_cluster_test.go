package e2e_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/store/eventlog"
)

func named(t *testing.T, servers []*testbed.Server, name string) *testbed.Server {
	t.Helper()
	var which int
	_, err := fmt.Sscanf(name, "nats-%d", &which)
	require.NoError(t, err)
	return servers[which]
}

func allBut(servers []*testbed.Server, without *testbed.Server) []*testbed.Server {
	return slices.DeleteFunc(slices.Clone(servers), func(server *testbed.Server) bool { return server == without })
}

func urlsOf(servers []*testbed.Server) string {
	var urls []string
	for _, server := range servers {
		urls = append(urls, server.URL)
	}
	return strings.Join(urls, ",")
}

// briefly bounds each try of a check, because a cluster without a leader drops requests.
func briefly(check func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		return check(ctx)
	}
}

// awaitReplicated returns the log's leader, once all three servers are up to date with the log and the leases.
func awaitReplicated(t *testing.T, js jetstream.JetStream) string {
	t.Helper()
	whole := func(cluster *jetstream.ClusterInfo) bool {
		return len(cluster.Replicas) == 2 && !slices.ContainsFunc(cluster.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current || p.Offline })
	}
	awaitCluster(t, js, "KV_drover-leases", "three replicas", whole)
	return awaitCluster(t, js, eventlog.Stream, "three replicas", whole)
}

func awaitCluster(t *testing.T, js jetstream.JetStream, name, what string, holds func(*jetstream.ClusterInfo) bool) (leader string) {
	t.Helper()
	testbed.Await(t, name+" to have "+what, briefly(func(ctx context.Context) error {
		stream, err := js.Stream(ctx, name)
		if err != nil {
			return err
		}
		cluster := stream.CachedInfo().Cluster
		if leader = cluster.Leader; leader == "" || !holds(cluster) {
			return fmt.Errorf("its leader is %q", leader)
		}
		return nil
	}))
	return leader
}
