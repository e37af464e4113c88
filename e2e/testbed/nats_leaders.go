package testbed

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

// AwaitLeaders waits until the running servers of a cluster agree on who of them leads it, and each of its streams.
// Until then any read may fail: a server that knows no leader refuses it, even while the leader would answer.
func AwaitLeaders(t testing.TB, servers []*Server) {
	t.Helper()
	running := slices.DeleteFunc(slices.Clone(servers), func(s *Server) bool { return !s.process.Running() })
	Await(t, "the NATS servers to agree on their leaders", func(ctx context.Context) error {
		var agreed map[string]string
		for _, s := range running {
			leaders, err := s.leaders(ctx)
			if err != nil {
				return err
			}
			if agreed != nil && !maps.Equal(leaders, agreed) {
				return fmt.Errorf("%s says %q, and another %q", s.name, leaders, agreed)
			}
			agreed = leaders
		}
		for _, leader := range agreed {
			if !slices.ContainsFunc(running, func(s *Server) bool { return s.name == leader }) {
				return fmt.Errorf("not all of %q run", agreed)
			}
		}
		return nil
	})
}

// leaders returns whom the server takes for the leader of each stream, and of the cluster under "".
func (s *Server) leaders(ctx context.Context) (map[string]string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.Monitoring+"/jsz?streams=true", nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var report struct {
		Cluster  jetstream.ClusterInfo `json:"meta_cluster"`
		Accounts []struct {
			Streams []struct {
				Name    string                `json:"name"`
				Cluster jetstream.ClusterInfo `json:"cluster"`
			} `json:"stream_detail"`
		} `json:"account_details"`
	}
	if err := json.NewDecoder(response.Body).Decode(&report); err != nil {
		return nil, err
	}
	leaders := map[string]string{"": report.Cluster.Leader}
	for _, account := range report.Accounts {
		for _, stream := range account.Streams {
			if stream.Cluster.Leader == s.name && stream.Cluster.LeaderSince == nil {
				return nil, fmt.Errorf("%s is elected for %s, and answers nothing yet", s.name, stream.Name)
			}
			leaders[stream.Name] = stream.Cluster.Leader
		}
	}
	return leaders, nil
}
