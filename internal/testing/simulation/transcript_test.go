package simulation

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/pkg/provider"
)

var update = flag.Bool("update", false, "write the transcripts in testdata again")

// A change to a rule shows up as a change to these files, where a reviewer can judge it.
func TestTranscripts(t *testing.T) {
	for name, story := range map[string]func(*world) *pool{
		"surge": func(w *world) *pool {
			web := w.shop("fixed_node_count: 2", 1)
			web.roll()
			web.converge()
			return web
		},
		"delete-first": func(w *world) *pool {
			web := w.shop("fixed_node_count: 2, strategy: {max_surge: 0, max_unavailable: 1}", 1)
			web.roll()
			web.converge()
			return web
		},
		"blocked-drain-halts": func(w *world) *pool {
			web := w.shop("fixed_node_count: 1, strategy: {drain_timeout: 5m, on_drain_timeout: HALT}", 0)
			web.roll()
			web.await("NodeGroupSettled")
			return web
		},
		"roll-back": func(w *world) *pool {
			web := w.shop("fixed_node_count: 1, strategy: {on_failure: ROLL_BACK, startup_timeout: 2m}", 1)
			w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
				machine, err := w.cloud.make(ctx, request)
				return machine, cmp.Or(err, w.cloud.SetCondition(ctx, request.Name, "Ready", "False"))
			})
			web.roll()
			web.await("NodeGroupSettled")
			return web
		},
		"repair": func(w *world) *pool {
			web := w.shop("fixed_node_count: 2", 1)
			w.setReady("False", web.nodeNames()[0])
			web.await("NodeDeleted")
			web.converge()
			return web
		},
		"autoscale": func(w *world) *pool {
			web := w.ready("web", "autoscaling: {max_node_count: 3}")
			w.deploy("shop", 2, "containers: [{name: main, image: app, resources: {requests: {cpu: 3}}}]")
			w.pass(5 * time.Minute)
			w.deploy("shop", 1, "containers: [{name: main, image: app, resources: {requests: {cpu: 3}}}]")
			web.await("NodeDeleted")
			web.converge()
			return web
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, 0)
				w.startDrover(&eventlog.Memory{})
				got, file := story(w).transcript(), filepath.Join("testdata", name+".txt")
				w.checkLog()
				if *update {
					require.NoError(t, os.WriteFile(file, []byte(got), 0o644))
				}
				want, err := os.ReadFile(file)
				require.NoError(t, err)
				require.Equal(t, string(want), got, "if the change is right, run this test with -update")
			})
		})
	}
}

// shop returns a group that runs two pods, of which a budget lets so many be away.
func (w *world) shop(spec string, maxUnavailable int) *pool {
	web := w.ready("web", spec)
	w.deploy("shop", 2)
	w.budget("shop", maxUnavailable)
	return web
}

// transcript has a line for each event. Nodes and machines get short names, in the order in which they appear.
func (p *pool) transcript() string {
	var (
		text  strings.Builder
		names []string
		nodes int
	)
	g := p.state()
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, commit := range p.commits(p.view.Get(p.id)) {
		for _, event := range commit.GetEvents() {
			if event.GetNodeRequested() != nil {
				nodes++
				names = append(names, event.GetNode(), fmt.Sprint("node-", nodes))
			}
			if created := event.GetMachineCreated(); created != nil {
				names = append(names, created.GetProviderId(), "of "+strings.NewReplacer(names...).Replace(event.GetNode()))
			}
			line := fmt.Sprintf("%s\t%s\t%s\t%s\t%s\n", commit.GetTime().AsTime().Sub(g.CreatedAt).Round(time.Second),
				group.Author(commit), event.GetNode(), group.TypeOf(event), group.Describe(event))
			fmt.Fprint(table, strings.NewReplacer(names...).Replace(line))
		}
	}
	require.NoError(p, table.Flush())
	return text.String()
}
