package simulation

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/store/eventlog"
)

// logStart is when every story that TestSimulation plays begins, by the log's clock.
const logStart = 24 * time.Hour

// newSkewedSimulation has the processes and the cluster so far ahead of the log, and the kubelets further still.
func newSkewedSimulation(t *testing.T, seed int, seen *tally, ahead time.Duration) *simulation {
	time.Sleep(logStart + ahead)
	s := newSimulation(t, seed, seen)
	if s.logAhead, s.kubelets.clockAhead = -ahead, ahead/2; ahead != 0 {
		s.saw("skewed clocks", ahead.String())
	}
	return s
}

func skewOf(seed int) time.Duration {
	return []time.Duration{20 * time.Minute, -20 * time.Minute, 18 * time.Hour, -18 * time.Hour, 0}[seed%5]
}

func TestSkewChangesNoOutcomeOfAnyStory(t *testing.T) {
	t.Parallel()
	outcome := func(t *testing.T, seed int, ahead time.Duration) string {
		var lines strings.Builder
		synctest.Test(t, func(t *testing.T) {
			s := newSkewedSimulation(t, seed, &tally{counts: map[string]int{}}, ahead)
			s.play()
			s.requireRest()
			for _, commit := range s.witness.commits {
				for _, event := range commit.GetEvents() {
					fmt.Fprintln(&lines, commit.GetTime().AsTime(), group.TypeOf(event), event.GetNode())
				}
			}
		})
		return lines.String()
	}
	for seed := *firstSeed; seed < *firstSeed+*seeds/8; seed++ {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			require.Equal(t, outcome(t, seed, 0), outcome(t, seed, skewOf(seed%4)))
		})
	}
}

func TestTimeoutsGoByTheLogsClock(t *testing.T) {
	for _, ahead := range []time.Duration{20 * time.Minute, -20 * time.Minute} {
		t.Run(ahead.String(), func(t *testing.T) {
			scenarioOn(t, &eventlog.Memory{ClockAhead: ahead}, func(w *world) {
				web := w.ready("web", "fixed_node_count: 1, strategy: {drain_timeout: 10m}")
				w.deploy("shop", 1)
				w.budget("shop", 0)
				web.roll()
				web.converge()
				assert.Empty(w, web.events("NodeFailed"))
				assert.Equal(w, 10*time.Minute, web.await("DrainTimedOut").at.Sub(web.await("DrainStarted").at))
			})
		})
	}
}

func TestMinReadyEndsWhateverTheNodesClockSays(t *testing.T) {
	for _, ahead := range []time.Duration{9 * time.Hour, -9 * time.Hour} {
		t.Run(ahead.String(), func(t *testing.T) {
			scenario(t, func(w *world) {
				w.kubelets.clockAhead = ahead
				web := w.ready("web", "fixed_node_count: 1, strategy: {min_ready: 2m}")
				assert.Equal(w, ahead, kube.ReadyCondition(web.nodes()[0]).LastTransitionTime.Sub(web.await("NodeReady").at))
				assert.Equal(w, 2*time.Minute, web.await("NodeAvailable").at.Sub(web.await("NodeReady").at))
			})
		})
	}
}
