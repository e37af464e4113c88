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
// Their routes lead through relays, for CutOff. A client knows only the servers that it is given.
func NewNATSCluster(t testing.TB, count int) []*Server {
	t.Helper()
	var listeners []string
	for range count {
		listeners = append(listeners, FreeAddress(t))
	}
	servers, relays := make([]*Server, count), make([][]*Relay, count)
	for i, address := range listeners {
		var routes []string
		for j, peer := range listeners {
			if i != j {
				relay := StartRelay(t, peer)
				routes, relays[i], relays[j] = append(routes, fmt.Sprintf("%q", "nats://"+relay.Address)), append(relays[i], relay), append(relays[j], relay)
			}
		}
		name := fmt.Sprint("nats-", i)
		// Nothing listens at the address that a server tells its peers of, so none finds a way around the relays.
		servers[i] = NewNATS(t, "server_name: "+name, fmt.Sprintf("cluster { name: test, listen: %q, advertise: %q, no_advertise: true, routes: [%s] }",
			address, FreeAddress(t), strings.Join(routes, ", ")))
		servers[i].name = name
	}
	for i, server := range servers {
		server.routes = relays[i]
	}
	return servers
}

// CutOff cuts a server of a cluster from its peers, and leaves it its clients.
func (s *Server) CutOff() (mend func()) {
	var mends []func()
	for _, route := range s.routes {
		mends = append(mends, route.Cut())
	}
	return func() { runBackward(mends) }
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
