package simulation

import (
	"bytes"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/export"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// exported returns the group's history as it is read from a file.
func (p *pool) exported() replay.History {
	var file bytes.Buffer
	_, err := export.Write(&file, export.Header{}, historyOf(p.commits(p.view.Get(p.id))))
	require.NoError(p, err)
	return func(yield func(replay.Record, error) bool) {
		reader, err := export.NewReader(bytes.NewReader(file.Bytes()))
		require.NoError(p, err)
		reader.Records()(yield)
	}
}

func (p *pool) requireVerified() {
	p.Helper()
	p.pass(0)
	tally, err := replay.Verify(p.exported(), func(f replay.Finding) { p.Errorf("%s: %+v", p.name, f) })
	require.NoError(p, err)
	require.EqualValues(p, p.state().Version, tally.Commits)
	require.NotZero(p, tally.Decisions)
}

func TestAnExportReplaysToEveryStateThatTheLiveSystemHad(t *testing.T) {
	for seed := range 4 {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			scenario(t, func(w *world) {
				var mu sync.Mutex
				live := map[string][]*group.Group{}
				stop := w.view.Listen(func(entry *view.Entry) {
					mu.Lock()
					defer mu.Unlock()
					live[entry.ID] = append(live[entry.ID], entry.Group)
				})
				s := newStory(w, seed, 0)
				defer s.tellIfFailed()
				s.begin()
				for range 50 {
					s.step()
					w.pass(oneOf(s, 0, time.Second, bootTime, 3*time.Minute, 8*time.Minute))
				}
				s.endFaults()
				w.pass(10 * time.Minute)
				stop()

				compared := 0
				for _, g := range s.groups {
					states, history := live[g.id], g.exported()
					compared += len(states)
					tape, err := replay.Load(history)
					require.NoError(w, err)
					require.EqualValues(w, len(states), tape.Last())
					for step, err := range replay.Steps(history) {
						require.NoError(w, err)
						grouptest.RequireSame(w, states[step.Group.Version-1], step.Group)
					}
					for range 3 {
						want := oneOf(s, states...)
						for _, seek := range []func(replay.Moment) (replay.Step, error){tape.At, func(m replay.Moment) (replay.Step, error) { return replay.At(history, m) }} {
							step, err := seek(replay.Moment{Version: want.Version})
							require.NoError(w, err)
							grouptest.RequireSame(w, want, step.Group)
						}
					}
					g.requireVerified()
				}
				require.Greater(w, compared, 10)
			})
		})
	}
}

func TestARestoreNewThresholdsAndANamedNodePassVerification(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2, template: {"+withSSHKey+"}")
		restore := w.backUp()
		web.apply("fixed_node_count: 3, template: {" + withSSHKey + "}")
		web.converge()
		restore()
		web.resume()
		web.converge()

		w.settings().Rollout = &v1.RolloutThresholds{FailuresToHalt: 1}
		w.restart("scheduler")
		web.await("ThresholdsChanged")
		names := web.nodeNames()
		w.setCondition(names[0], "Ready", "False")
		web.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: names[0]}))
		web.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: names[1]}))
		web.converge()

		require.NotEmpty(w, web.events("MachineAdopted"))
		require.NotContains(w, web.nodeNames(), names[1])
		web.requireVerified()
	})
}

// historyOf yields commits as a file or a server would.
func historyOf(commits []*v1.Commit) replay.History {
	return func(yield func(replay.Record, error) bool) {
		for _, commit := range commits {
			if !yield(replay.Record{Commit: commit}, nil) {
				return
			}
		}
	}
}
