package simulation

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/export"
)

const (
	defaultSeeds = 300
	// Explaining every node and folding through checkpoints cost several times as much as a story.
	seedsExplained = 25
)

var (
	seeds     = flag.Int("seeds", defaultSeeds, "how many stories TestSimulation plays")
	firstSeed = flag.Int("first-seed", 0, "the seed of the first of them")
)

// A seed fixes the edits, the faults, the lags and the order of the services' steps.
func TestSimulation(t *testing.T) {
	t.Parallel()
	seen := &tally{counts: map[string]int{}}
	t.Cleanup(func() { seen.requireAll(t) })
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				s := newSkewedSimulation(t, seed, seen, skewOf(seed))
				t.Cleanup(func() { s.reportIfFailed(seed) })
				s.play()
				s.requireRest()
				s.requireOwned()
				s.requireNoLeak()
				s.requireNoExtraPod()
				s.requireStatusAgrees()
				if seed < seedsExplained {
					s.requireExplained()
					s.checkLog()
				}
			})
		})
	}
}

func TestASeedGivesTheSameLogTwice(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+*seeds/4; seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			first := logOfSeed(t, seed)
			require.NotEmpty(t, first)
			require.Equal(t, first, logOfSeed(t, seed))
		})
	}
}

// logOfSeed returns the commits of all groups in the log's order, one to a line.
func logOfSeed(t *testing.T, seed int) string {
	var lines strings.Builder
	synctest.Test(t, func(t *testing.T) {
		s := newSimulation(t, seed, &tally{counts: map[string]int{}})
		s.play()
		s.requireRest()
		for _, commit := range s.witness.commits {
			fmt.Fprintln(&lines, commit)
		}
	})
	return lines.String()
}

func (s *simulation) play() {
	s.mishaps.Store(oneOf[int64](s.story, 0, 5, 25))
	s.lagging = s.IntN(3) > 0
	if limit := s.IntN(5); limit == 1 || limit == 2 {
		s.limitDisruptions(limit)
	}
	s.connect()
	s.begin()
	for range 10 + s.IntN(oneOf(s.story, 10, 10, 10, 20, 70)) {
		if s.Failed() {
			s.FailNow()
		}
		if s.IntN(4) == 0 {
			s.upset()
		}
		if s.IntN(4) == 0 {
			s.burden(oneOf(s.story, s.groups...))
		}
		s.step()
		s.pass(oneOf(s.story, 0, 0, time.Second, 10*time.Second, bootTime, time.Minute, 3*time.Minute, 8*time.Minute))
		if s.IntN(10) == 0 {
			s.requireTrueRead(oneOf(s.story, s.groups...))
		}
	}
	s.calm()
}

// requireRest returns once the groups wait for nothing, and the log has stood still for longer than any lag.
func (s *simulation) requireRest() {
	for range 20 {
		s.requireProgress()
		position := s.view.Position()
		if s.pass(s.slack); s.view.Position() == position {
			return
		}
	}
	require.FailNow(s, "progress: the log never stands still")
}

func (s *simulation) requireOwned() {
	machines, err := s.cloud.Provider.List(s.Context(), "test", "dev")
	require.NoError(s, err)
	for _, machine := range machines {
		n := s.view.Get(machine.Tags.GroupID).Group.Node(machine.Name)
		require.True(s, n != nil && n.ProviderID == machine.ProviderID, "ownership: %s runs, and is no node of its group", machine.Name)
	}
}

// requireTrueRead holds whatever the status store has or lacks.
func (s *simulation) requireTrueRead(g *drawnGroup) {
	if state := g.state(); !state.Deleted {
		got := g.status()
		assert.Equal(s, state.Counts(), group.Counts{
			Target: int(got.GetTargetNodeCount()), Nodes: int(got.GetNodeCount()), Ready: int(got.GetReadyNodeCount()),
			Available: int(got.GetAvailableNodeCount()), Outdated: int(got.GetOutdatedNodeCount()),
		}, "status: what the API says of %s", g.name)
	}
}

func (s *simulation) requireStatusAgrees() {
	for _, g := range s.groups {
		records, err := s.status.Get(s.Context(), g.id)
		require.NoError(s, err)
		if g.state().Deleted {
			assert.Empty(s, records, "status: %s is deleted", g.name)
			continue
		}
		counts := g.state().Counts()
		assert.Equal(s, counts, records[g.id].Counts, "status: the store's counts of %s", g.name)
		assert.Len(s, g.machines(), counts.Nodes, "status: the machines of %s", g.name)
		ready := 0
		for _, node := range g.nodes() {
			if takesPods(node) {
				ready++
			}
		}
		assert.Equal(s, counts.Ready, ready, "status: the ready Nodes of %s", g.name)
		s.requireTrueRead(g)
	}
}

func (s *simulation) reportIfFailed(seed int) {
	if !s.Failed() {
		return
	}
	s.Logf("seed %d failed. Play it again:\n"+
		"go test ./internal/testing/simulation -run TestSimulation -first-seed %[1]d -seeds 1", seed)
	// It has to outlive the test.
	dir, err := os.MkdirTemp("", fmt.Sprintf("drover-seed-%d-", seed))
	require.NoError(s, err)
	require.NoError(s, os.WriteFile(filepath.Join(dir, "story.txt"), []byte(s.told()), 0o600))
	s.Log("its moves, faults and events are in", filepath.Join(dir, "story.txt"))
	for _, entry := range s.entries() {
		file, err := os.Create(filepath.Join(dir, entry.Group.Name+".jsonl"))
		require.NoError(s, err)
		_, err = export.Write(file, export.Header{}, historyOf(s.commits(entry)))
		assert.NoError(s, err)
		assert.NoError(s, file.Close())
		s.Log("drover replay", file.Name())
	}
}

func newSimulation(t *testing.T, seed int, seen *tally) *simulation {
	return &simulation{story: newStory(newWorld(t, seed), seed, 0), tally: seen}
}

// tally counts the faults and the checks of all stories.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

// requireAll proves that the faults happened and the checks had something to look at.
func (t *tally) requireAll(test *testing.T) {
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		test.Logf("%8d times %s", t.counts[what], what)
	}
	if test.Failed() || t.counts["a story"] < defaultSeeds {
		return
	}
	expected := []string{
		"a checked request", "a checked cordon", "a checked deletion of a pod", "a late append", "a late create",
		"a second replica", "a flushed status store", "an absent status store", "a stale cache", "a lagging view", "skewed clocks",
		"a checked eviction of a lone pod", "a checked loss of a volume", "a checked disruption",
		"a swap for CONSOLIDATION", "a swap for BALANCE", "a swap for PREEMPTIBLE", "a swap that is given up", "a fallback", "an expired node",
	}
	for _, call := range []string{"append", "create", "delete", "patch", "evict", "delete Node", "patch pod"} {
		expected = append(expected, "a crash after "+call, "a lost reply to "+call)
	}
	for _, what := range expected {
		assert.Positive(test, t.counts[what], what)
	}
}
