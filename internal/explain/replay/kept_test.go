package replay_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/export"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/natstest"
)

func keptExport(t *testing.T, path string) replay.History {
	reader, err := export.NewReader(bytes.NewReader(contentsOf(t, path)))
	require.NoError(t, err)
	return reader.Records()
}

func contentsOf(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// pinned spells what a state means, without the words that a release may change.
func pinned(g *group.Group) string {
	c, status := g.Counts(), g.Resource().GetStatus()
	line := fmt.Sprintf("%d: target=%d nodes=%d ready=%d available=%d outdated=%d revision=%d %s",
		g.Version, c.Target, c.Nodes, c.Ready, c.Available, c.Outdated, status.GetRevision(), status.GetState())
	flags := map[string]bool{"reconciling": g.Reconciling, "paused": g.Paused, "halted": g.Halt != nil, "on-hold": g.OnHold(), "deleted": g.Deleted}
	for _, flag := range slices.Sorted(maps.Keys(flags)) {
		if flags[flag] {
			line += " " + flag
		}
	}
	for _, n := range g.Nodes {
		line += fmt.Sprintf(" %s=%s", strings.TrimPrefix(n.Name, g.NodePrefix+"-"), g.NodeResource(n).GetPhase())
	}
	return line + "\n"
}

// The files are never written again: every later release has to open them. testdata/README.md describes them.
func TestLogsAndExportsOfFormatOneFoldAsTheyDid(t *testing.T) {
	exports, err := filepath.Glob("testdata/format-1/*.jsonl")
	require.NoError(t, err)
	kinds := map[string]bool{}
	for _, path := range exports {
		name := strings.TrimSuffix(path, ".jsonl")
		t.Run(filepath.Base(name), func(t *testing.T) {
			var states strings.Builder
			var last *group.Group
			for step, err := range replay.Steps(keptExport(t, path)) {
				require.NoError(t, err)
				last = step.Group
				states.WriteString(pinned(last))
				for _, event := range step.Commit.GetEvents() {
					kinds[group.TypeOf(event)] = true
				}
			}
			require.Equal(t, string(contentsOf(t, name+".states")), states.String())
			// A later scheduler is free to decide otherwise.
			_, err := replay.Verify(keptExport(t, path), func(f replay.Finding) { assert.Equal(t, replay.Decision, f.Kind, f.Message) })
			require.NoError(t, err)

			js := natstest.Start(t, 1).Connect()
			log, err := eventlog.Open(t.Context(), js, eventlog.Options{Installation: "test", Replicas: 1})
			require.NoError(t, err)
			for line := range bytes.Lines(contentsOf(t, name+".messages")) {
				var stored struct {
					Subject string
					Header  nats.Header
					Data    []byte
				}
				require.NoError(t, json.Unmarshal(line, &stored))
				_, err := js.PublishMsg(t.Context(), &nats.Msg{Subject: stored.Subject, Header: stored.Header, Data: stored.Data})
				require.NoError(t, err)
			}
			v, ended := view.New(log), make(chan error)
			following, stop := context.WithCancel(t.Context())
			go func() { ended <- v.Follow(following) }()
			err = v.Sync(t.Context())
			stop()
			assert.NoError(t, <-ended)
			require.NoError(t, err)
			require.NoError(t, v.Get(last.ID).Broken)
			if last.Deleted {
				last = last.Tombstone()
			}
			grouptest.RequireSame(t, last, v.Get(last.ID).Group)
		})
	}
	assert.Len(t, kinds, 65, "the kinds of event that there were")
}
