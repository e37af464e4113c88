package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func TestAGroupGrowsToItsLimitsAndSaysWhyItStops(t *testing.T) {
	for name, template := range map[string]string{"one size": sizes(4), "several sizes": sizes(16, 4, 8)} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", "autoscaling: {max_node_count: 100, limits: {vcpus: 22, memory_gibibytes: 400}}, "+template)
				w.deploy("web", 30, asking("cpu: 1"))
				w.pass(time.Hour)

				assert.Equal(t, int64(20), p.vcpus())
				assert.Equal(t, 20, w.servingPods("web"))
				assert.Contains(t, p.waitsFor(group.WaitPodsPending), "beyond its limit of vcpus")
				assert.Len(t, p.events("NodeRequested"), len(p.nodes()))
			})
		})
	}
}

func TestALimitOfNoGPUsLeavesTheAlternativesWithout(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "autoscaling: {min_node_count: 1, max_node_count: 10, limits: {gpus: 0}}, template: {"+oneGPU+", alternatives: [{platform: cpu-e2, preset: 4vcpu-16gb}]}")
		w.deploy("train", 1, askingForAGPU)
		w.pass(time.Hour)
		assert.Equal(t, map[string]int{preset(4): 1}, p.byPreset())
	})
}

func TestLowerLimitsShrinkTheGroupAsALowerMaximumDoes(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen)
		w.deploy("web", 6, asking("cpu: 3"))
		w.awaitServing("web", 6)

		p.apply("autoscaling: {max_node_count: 10, limits: {vcpus: 13}}")
		w.pass(time.Hour)

		assert.Equal(t, int64(12), p.vcpus())
		assert.Equal(t, []int64{6, 3}, p.targets())
	})
}

func TestARolloutToLargerNodesGivesUpOldOnesOnlyAsTheNewOnesCome(t *testing.T) {
	const settings = "autoscaling: {max_node_count: 10, limits: {vcpus: 32}}, "
	scenario(t, func(w *world) {
		p := w.ready("web", settings+sizes(4))
		w.deploy("web", 24, asking("cpu: 1"))
		w.awaitServing("web", 24)

		p.apply(settings + sizes(16))
		w.until("the rollout ends", func() bool {
			require.GreaterOrEqual(t, p.state().SizeOfNodes((*group.Node).Available).VCPUs, int64(24))
			require.LessOrEqual(t, p.state().SizeOfNodes((*group.Node).Active).VCPUs, int64(32+16))
			return !p.state().Reconciling
		})

		assert.Equal(t, map[string]int{preset(16): 2}, p.byPreset())
		assert.Len(t, p.events("NodeRequested"), 6+2)
	})
}

func TestAFallbackStaysWithinTheLimits(t *testing.T) {
	scenario(t, func(w *world) {
		w.runOutOf(provider.ErrNoCapacity, presetIs(4))
		p := w.create("web", "autoscaling: {min_node_count: 3, max_node_count: 3, limits: {vcpus: 20}}, "+sizes(4, 16, 8, 2))
		w.pass(3 * time.Minute)
		assert.Len(t, p.nodes(), 3)
		assert.LessOrEqual(t, p.vcpus(), int64(20))
	})
}

func TestAScheduleRaisesTheMinimumOnTheClockOfItsZone(t *testing.T) {
	scenario(t, func(w *world) {
		// The story begins on a Saturday at midnight UTC.
		p := w.ready("web", `autoscaling: {min_node_count: 1, max_node_count: 10, schedules: [
			{start_time: "09:00", duration: 8h, days: [sat], time_zone: Asia/Tokyo, min_node_count: 1},
			{start_time: "08:00", duration: 2h, days: [sat, sun], time_zone: Europe/Amsterdam, min_node_count: 3},
			{start_time: "08:00", duration: 1h, days: [sun], min_node_count: 5}]}`)
		nodesAt := func(day, hour, minute int) int {
			w.pass(time.Until(time.Date(2000, time.January, day, hour, minute, 0, 0, time.UTC)))
			return len(p.nodes())
		}

		assert.Equal(t, 1, nodesAt(1, 6, 59))
		assert.Equal(t, 3, nodesAt(1, 7, 5))
		w.restart("scheduler")
		assert.Equal(t, 3, nodesAt(1, 8, 59))
		assert.Equal(t, 1, nodesAt(1, 9, 15))
		assert.Equal(t, 5, nodesAt(2, 8, 5))
		assert.Equal(t, 1, nodesAt(2, 9, 15))
		version := p.state().Version
		assert.Equal(t, 1, nodesAt(7, 12, 0))
		assert.Equal(t, version, p.state().Version)
	})
}

func TestOldNodesAreReplacedAtTimesOfTheirOwn(t *testing.T) {
	for _, zones := range []string{"zone: a", threeZones} {
		t.Run(zones, func(t *testing.T) {
			scenario(t, func(w *world) {
				const age = 10 * 24 * time.Hour
				began := time.Now()
				p := w.ready("web", "fixed_node_count: 9, maintenance: {max_node_age: 10d}, "+zones)
				first, byZone := p.nodeNames(), p.byZone()
				w.deploy("web", 9, asking("cpu: 1"))
				w.pass(age*4/5 - time.Hour)
				require.Empty(t, p.events("NodeExpired"))

				w.pass(age/5 + 2*time.Hour)
				p.converge()

				var hours []int
				for _, retired := range p.events("NodeRetired") {
					assert.Equal(t, v1.NodeRetired_EXPIRED, retired.GetNodeRetired().GetReason())
					hours = append(hours, int(retired.at.Sub(began).Hours()))
				}
				assert.Len(t, hours, 9)
				assert.GreaterOrEqual(t, len(slices.Compact(hours)), 6)
				assert.NotContains(t, p.nodeNames(), first[0])
				assert.Equal(t, byZone, p.byZone())
			})
		})
	}
}

func TestAnOldNodeWaitsForTheWindowAndAPause(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", `fixed_node_count: 2, maintenance: {max_node_age: 10h, window: {start_time: "20:00", duration: 1h}}`)
		w.pass(19 * time.Hour)
		assert.Len(t, p.events("NodeExpired"), 2)
		assert.NotEmpty(t, p.waitsFor(group.WaitMaintenanceWindow))

		p.must(w.api.PauseRollout(w.Context(), &v1.RolloutRequest{Id: p.id}))
		w.pass(90 * time.Minute)
		assert.Len(t, p.events("NodeRequested"), 2)
		assert.NotEmpty(t, p.waitsFor(group.WaitRolloutPaused))

		p.must(w.api.ResumeRollout(w.Context(), &v1.ResumeRolloutRequest{Id: p.id}))
		w.pass(20 * time.Minute)
		assert.Len(t, p.events("NodeDeleted"), 2)
	})
}

func TestAnOldNodeWithALocalVolumeStaysAndCostsNoSurge(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 2, maintenance: {max_node_age: 10h}")
		kept := p.nodeNames()[0]
		w.tieVolume(kept)
		w.pass(15 * time.Hour)

		assert.Len(t, p.nodes(), 2)
		assert.Contains(t, p.nodeNames(), kept)
		assert.Len(t, p.events("NodeDeleted"), 1)
		assert.NotEmpty(t, p.waitsFor(group.WaitLocalVolume))
	})
}

func TestALongerMaxNodeAgeSparesTheNodesThatWait(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", `fixed_node_count: 2, maintenance: {max_node_age: 10h, window: {start_time: "20:00"}}`)
		w.pass(19 * time.Hour)
		p.apply(`fixed_node_count: 2, maintenance: {max_node_age: 10d, window: {start_time: "20:00"}}`)
		w.pass(24 * time.Hour)
		assert.Len(t, p.events("NodeRequested"), 2)
		assert.Empty(t, p.state().Waits())
	})
}

func TestAHaltOverAnOldNodesDrainLasts(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", "fixed_node_count: 2, maintenance: {max_node_age: 2h}, "+
			"strategy: {max_surge: 0, max_unavailable: 1, drain_timeout: 5m, on_drain_timeout: HALT}")
		w.deploy("shop", 2, oneToANode)
		w.budget("shop", 0)
		w.pass(3 * time.Hour)

		assert.Len(t, p.events("RolloutHalted"), 1)
	})
}

func TestAGroupAtItsMinimumKeepsToItsLimits(t *testing.T) {
	t.Run("when a schedule begins", func(t *testing.T) {
		scenario(t, func(w *world) {
			p := w.ready("web", `autoscaling: {max_node_count: 10, limits: {vcpus: 16}, schedules: [{start_time: "01:00", duration: 10h, min_node_count: 4}]}, `+sizes(4, 16))
			w.deploy("big", 1, asking("cpu: 12"))
			w.pass(3 * time.Hour)

			assert.LessOrEqual(t, p.vcpus(), int64(16), "its status says %v", p.state().Waits())
		})
	})
	t.Run("when they are lowered", func(t *testing.T) {
		scenario(t, func(w *world) {
			p := w.ready("web", "autoscaling: {min_node_count: 3, max_node_count: 10}, "+sizes(16, 4))
			w.deploy("shop", 36, asking("cpu: 1"), evictAtOnce)
			p.apply("autoscaling: {min_node_count: 3, max_node_count: 10, limits: {vcpus: 24}}, " + sizes(16, 4))
			w.pass(time.Hour)
			assert.Contains(t, p.waitsFor(group.WaitOverLimits), "drover replace")

			for _, name := range p.nodeNames()[:2] {
				p.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: name}))
				w.pass(time.Hour)
			}
			assert.Equal(t, int64(24), p.vcpus())
		})
	})
}
