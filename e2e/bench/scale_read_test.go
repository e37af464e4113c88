package bench_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// BenchmarkScaleStatusRead times Get, through an api and Redis, for groups of 10 and of 5,000 nodes in turn. A "fresh"
// read is sent as soon as a commit is acknowledged, so it waits for the fold and is the first to see that state.
func BenchmarkScaleStatusRead(b *testing.B) {
	const reads = 500
	log, f := newForgedLog(b), &forge{}
	groups := map[string]*forgedGroup{"small-": f.create("small", 10), "large-": f.create("large", 5000)}
	log.append(f.take(len(f.pending)))
	log.serve("status-aggregator")
	api := log.serve("api").api

	read := func(g *forgedGroup, ready int) (micros float64, source string) {
		ctx, call := connect.NewClientContext(b.Context())
		began := time.Now()
		group, err := api.NodeGroups.Get(ctx, &v1.GetNodeGroupRequest{Id: g.id})
		took := time.Since(began)
		require.NoError(b, err)
		require.EqualValues(b, ready, group.GetStatus().GetReadyNodeCount())
		return took.Seconds() * 1e6, call.ResponseHeader().Get("Drover-Status-Source")
	}
	samples := scaleSamples{}
	for b.Loop() {
		for _, g := range groups {
			testbed.Await(b, "Redis to have the group", func(context.Context) error {
				if _, source := read(g, len(g.nodes)); source != "store" {
					return errors.New("the counts came from the " + source)
				}
				return nil
			})
		}
		for range reads {
			for prefix, g := range groups {
				micros, source := read(g, len(g.nodes))
				require.Equal(b, "store", source)
				samples.add(prefix+"rest-µs", micros)
			}
		}
		for i := range reads {
			for prefix, g := range groups {
				node, ready := g.nodes[i/2%len(g.nodes)], len(g.nodes)
				if i%2 == 0 {
					g.record("observer", node, &v1.NodeNotReady{Reason: "Kubernetes says Ready=False"})
					ready--
				} else {
					g.record("observer", node, &v1.NodeReady{})
				}
				log.append(f.take(1))
				micros, _ := read(g, ready)
				samples.add(prefix+"fresh-µs", micros)
			}
		}
	}
	samples.report(b)
	samples.compare(b, "rest-µs", "times-at-rest")
	samples.compare(b, "fresh-µs", "times-when-fresh")
}
