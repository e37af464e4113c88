package history_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/explain/history"
	"github.com/drover-project/drover/internal/explain/why"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// BenchmarkLargeGroup has 5,000 nodes, and 30,000 commits in a log in memory.
func BenchmarkLargeGroup(b *testing.B) {
	const nodes, commits = 5000, 30_000
	log, version, id := &eventlog.Memory{}, uint64(0), group.ID("test", "dev", "web", 0)
	commit := func(events ...*v1.Event) {
		next := grouptest.Next(&group.Group{Cluster: "dev", ID: id, Version: version}, time.Unix(int64(version), 0), events...)
		var err error
		version, err = log.Append(b.Context(), next, version)
		require.NoError(b, err)
	}
	name := func(i uint64) string { return fmt.Sprintf("web-abcde-%06d", i%nodes) }
	commit(grouptest.Created(grouptest.Spec(nodes, nil)))
	for i := range uint64(nodes) {
		var events []*v1.Event
		for _, payload := range []proto.Message{&v1.NodeRequested{Revision: 1}, &v1.MachineCreated{}, &v1.NodeJoined{}, &v1.NodeReady{}, &v1.NodeAvailable{}} {
			events = append(events, group.NewEvent(name(i), payload))
		}
		commit(events...)
	}
	for i := uint64(0); version < commits; i++ {
		commit(group.NewEvent(name(i), &v1.NodeNotReady{Reason: "Kubernetes says Ready=False"}))
		commit(group.NewEvent(name(i), &v1.NodeReady{}))
	}

	reader, err := history.Open(b.Context(), log, nil, "dev", id, history.Place{Version: version, Sequence: version})
	require.NoError(b, err)
	var past history.Past
	b.Run("first call", func(b *testing.B) {
		before := heap()
		for b.Loop() {
			var err error
			past, err = history.NewCache(history.DefaultLimits).Past(b.Context(), reader)
			require.NoError(b, err)
		}
		b.ReportMetric((heap()-before)/(1<<20), "MiB-kept")
	})
	b.Run("timeline", func(b *testing.B) {
		for b.Loop() {
			require.NotEmpty(b, past.Timeline(0, 1000))
		}
	})
	b.Run("moment", func(b *testing.B) {
		for i := uint64(0); b.Loop(); i++ {
			_, err := past.AtVersion(b.Context(), nodes+i*7919%(commits-nodes))
			require.NoError(b, err)
		}
	})
	b.Run("why", func(b *testing.B) {
		for b.Loop() {
			_, err := why.Explain(why.Question{Node: name(0)}, reader.All(b.Context()))
			require.NoError(b, err)
		}
	})
}

func heap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
