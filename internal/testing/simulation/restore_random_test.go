package simulation

import (
	"flag"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/pkg/provider"
)

var restores = flag.Int("restores", 12, "how many random stories to restore a backup in; each has its number as its seed")

func TestARestoreAtAnyPointOfAnyStoryHarmsNoMachine(t *testing.T) { loseLogs(t, (*world).backUp) }

func TestALogThatGoesBackToAnyPointOfAnyStoryHarmsNoMachine(t *testing.T) {
	loseLogs(t, (*world).cutLog)
}

// In every other story the world comes to rest before the log is lost. Then no machine at all may come or go.
func loseLogs(t *testing.T, keep func(*world) (goBack func())) {
	for seed := range *restores {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			scenario(t, func(w *world) {
				s := newStory(w, seed, 1)
				defer s.tellIfFailed()
				w.cloud.beforeStop.Store(new(s.requireEmpty))
				s.begin()
				s.play(s.IntN(30))
				s.note("the backup is taken")
				restore, lostFrom := keep(w), len(s.diary)
				// A log that has lost nothing is carried out.
				w.create("lost", "fixed_node_count: 0")
				s.play(s.IntN(30))
				atRest := seed%2 == 0
				if s.endFaults(); atRest {
					s.comeToRest()
				}
				deleted := map[*drawnGroup]bool{}
				for _, g := range s.groups {
					deleted[g] = g.state().Deleting()
				}
				// No file says that one of two equal revisions was undone.
				undone := slices.ContainsFunc(s.diary[lostFrom:], func(line string) bool { return strings.Contains(line, "undo") })
				s.note("the backup is restored")
				restore()

				goOn := func() {
					for _, g := range s.groups {
						s.endHold(g, deleted[g])
					}
					s.requireProgress()
				}
				if atRest && !undone {
					s.keepsMachines(goOn)
				} else {
					goOn()
				}
				s.requireNoOrphan()
				s.requireExplained()
			})
		})
	}
}

func (s *story) play(steps int) {
	for range steps {
		s.step()
		s.pass(oneOf(s, 0, 0, time.Second, 10*time.Second, bootTime, time.Minute, 3*time.Minute))
	}
}

func (s *story) comeToRest() {
	for _, g := range s.groups {
		if g.window = ""; !g.state().Deleting() {
			g.declare()
		}
	}
	s.requireProgress()
	s.pass(30 * time.Minute)
	s.requireProgress()
}

// keepsMachines allows drains, since a spare may have changed places.
func (s *story) keepsMachines(during func()) {
	calls := func() []int64 { return []int64{s.cloud.creates.Load(), s.cloud.deletes.Load()} }
	before := calls()
	during()
	require.Equal(s, before, calls(), "creates and deletes")
}

// endHold does what `drover restore` tells its user to.
func (s *story) endHold(g *drawnGroup, deleted bool) {
	if g.state().Deleted {
		return
	}
	g.declare()
	if deleted {
		g.delete(false)
	} else {
		g.resume()
	}
}

// requireNoOrphan checks that each machine with the group's tags is one of its nodes, or that its status names it.
func (s *story) requireNoOrphan() {
	for _, g := range s.groups {
		s.until(g.name+" comes to rest", func() bool { return !g.state().Reconciling })
		s.pass(time.Minute)
		known := map[string]bool{}
		for _, n := range g.state().Nodes {
			known[n.Name] = true
		}
		for _, stray := range g.state().Strays {
			known[stray.Name] = true
		}
		tagged := slices.DeleteFunc(g.machines(), func(name string) bool {
			machine, err := s.cloud.Get(s.Context(), name)
			return err != nil || machine.Tags == provider.Tags{}
		})
		assert.ElementsMatch(s, tagged, slices.Collect(maps.Keys(known)), g.name)
		for _, node := range g.nodes() {
			if n := g.state().Node(node.Name); n != nil {
				assert.Equal(s, n.MustBeEmpty(), node.Spec.Unschedulable, "the cordon of %s", node.Name)
			}
		}
	}
}
