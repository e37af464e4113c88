package testbed

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// StartNATSCluster returns a running NewNATSCluster.
func StartNATSCluster(t testing.TB, count int) []*Server {
	t.Helper()
	servers := NewNATSCluster(t, count)
	StartTogether(t, servers...)
	return servers
}

// NewNATSCluster prepares so many NewNATS that form one cluster. They are called nats-0, nats-1 and so on.
func NewNATSCluster(t testing.TB, count int) []*Server {
	t.Helper()
	var listeners, routes []string
	for range count {
		address := FreeAddress(t)
		listeners, routes = append(listeners, address), append(routes, fmt.Sprintf("%q", "nats://"+address))
	}
	var servers []*Server
	for i, address := range listeners {
		servers = append(servers, NewNATS(t, fmt.Sprint("server_name: nats-", i), fmt.Sprintf("cluster { name: test, listen: %q, routes: [%s] }", address, strings.Join(routes, ", "))))
	}
	return servers
}

// StartTogether is Start for servers of a cluster, of which none answers before most are up.
func StartTogether(t testing.TB, servers ...*Server) {
	t.Helper()
	for _, s := range servers {
		s.process = Start(t, s.tool, exec.Command(Tool(t, s.tool), s.args...))
	}
	for _, s := range servers {
		Await(t, s.URL, func(ctx context.Context) error {
			// A cluster without a leader drops the request.
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return s.answers(ctx, s.URL)
		}, s.process)
	}
}
