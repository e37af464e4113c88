package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func TestALimitBoundsTheDrainsOfAllGroupsUnderTwoSchedulers(t *testing.T) {
	for _, lag := range []time.Duration{0, 2 * time.Second, time.Minute} {
		t.Run(lag.String(), func(t *testing.T) {
			beside(t, "scheduler", lag, 0, func(s *simulation) {
				s.limitDisruptions(2)
				s.kill("scheduler")
				s.kill(secondReplica + "scheduler")
				s.superviseLagging("scheduler", 0, 0)
				s.superviseLagging(secondReplica+"scheduler", lag, 0)
				var groups []*pool
				for _, name := range []string{"a", "b", "c"} {
					groups = append(groups, s.ready(name, "fixed_node_count: 3, strategy: {max_surge: 3}"))
				}
				s.deploy("shop", 18, evictAtOnce)
				for _, g := range groups {
					g.roll()
				}
				assert.Contains(s, groups[2].waitsFor(group.WaitDisruptionLimit), "max_disrupted_nodes allows 2 at once")
				for _, g := range groups {
					g.converge()
					tally, err := replay.Verify(historyOf(s.commits(s.view.Get(g.id))), func(f replay.Finding) { s.Errorf("%+v", f) })
					require.NoError(s, err)
					assert.Positive(s, tally.Decisions)
				}
				assert.Equal(s, 9, s.tally.counts["a checked disruption"])
			})
		})
	}
}

func TestAPlanKeepsToTheClustersLimit(t *testing.T) {
	scenario(t, func(w *world) {
		w.limitDisruptions(1)
		w.restart("scheduler")
		web := w.seasoned(4)
		spec := sized(4, 2, "strategy: {max_surge: 3}")

		plan := web.plan(spec)

		nodes := plan.GetForecast().GetNodes()
		require.Len(w, nodes, 4)
		for i, next := range nodes[1:] {
			assert.GreaterOrEqual(w, next.GetDrainStartsAt().AsTime(), nodes[i].GetGoneAt().AsTime())
		}
		assert.Regexp(w, "max_disrupted_nodes allows 1 drain", plan.GetNotes())
		web.assertForetold(plan.GetForecast(), spec)
	})
}

func TestAFreezeHoldsEveryGroupAndLeavesAPauseAsItWas(t *testing.T) {
	scenario(t, func(w *world) {
		web, db := w.ready("web", "fixed_node_count: 3"), w.ready("db", "fixed_node_count: 1")
		db.must(w.api.PauseRollout(w.Context(), &v1.RolloutRequest{Id: db.id}))
		w.freeze()
		later := w.ready("later", "fixed_node_count: 1")
		for _, g := range []*pool{web, db, later} {
			g.roll()
		}
		w.pass(time.Hour)
		assert.Zero(w, w.cloud.deletes.Load(), "freeze: a machine is deleted")
		later.waitsFor(group.WaitClusterFrozen)
		web.tells(web.newest(), "*waits for the end of the freeze")

		require.NoError(w, w.cloud.Preempt(web.newest()))
		w.until("a repair goes on", func() bool { return len(web.events("NodeAvailable")) == 4 })
		w.thaw()
		web.converge()
		later.converge()
		db.waitsFor(group.WaitRolloutPaused)
	})
}

func TestAFreezeThatHoldsASpareIsNamed(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		w.freeze()
		web.apply("fixed_node_count: 3, maintenance: {policy: MIGRATE_WITHIN_NODE_GROUP}")
		web.waitsFor(group.WaitClusterFrozen)
		w.thaw()
		web.converge()
	})
}
