package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/pkg/provider"
)

// loseNodeInStockOut preempts a node of zone a, which has no machines for a while.
func (p *pool) loseNodeInStockOut(lasting time.Duration) {
	p.runOutOf(provider.ErrNoCapacity, zoneIs("a"))
	require.NoError(p, p.cloud.Preempt(p.inZone("a")[0]))
	p.pass(lasting)
	p.restock()
}

func TestSmallNodesMakeWayForLargeOnesWhenPodsWaitAtTheMaximum(t *testing.T) {
	t.Run("after a consolidation", func(t *testing.T) {
		scenario(t, func(w *world) {
			w.oversized("min_node_count: 1, max_node_count: 1", "")
			w.pass(time.Hour)
			w.deploy("api", 4, asking("cpu: 1"))
			w.pass(3 * time.Hour)

			assert.Equal(t, 4, w.servingPods("api"))
		})
	})
	t.Run("after slow growth", func(t *testing.T) {
		scenario(t, func(w *world) {
			w.ready("web", "autoscaling: {max_node_count: 3}, "+sizes(16, 2))
			for i := range 10 {
				w.deploy("api", i+1, asking("cpu: 1500m"))
				w.pass(5 * time.Minute)
			}
			w.pass(3 * time.Hour)

			assert.Equal(t, 10, w.servingPods("api"))
		})
	})
}

func TestANodeReturnsToTheZoneOfAVolumeOnceThatHasStock(t *testing.T) {
	for name, field := range map[string]string{
		"without surge":      "strategy: {max_surge: 0, max_unavailable: 1}",
		"outside the window": `maintenance: {window: {start_time: "03:00", days: [fri]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", "fixed_node_count: 3, "+threeZones+", "+field)
				w.deployWithVolume("db", "a", asking("cpu: 3"))
				w.awaitServing("db", 1)
				p.loseNodeInStockOut(20 * time.Minute)
				w.pass(6 * time.Hour)

				assert.Equal(t, 1, w.servingPods("db"))
			})
		})
	}
	t.Run("although the zones are even", func(t *testing.T) {
		scenario(t, func(w *world) {
			p := w.ready("web", "fixed_node_count: 2, zone: a")
			w.deployWithVolume("db0", "a", asking("cpu: 3"))
			w.deployWithVolume("db1", "a", asking("cpu: 3"))
			p.apply("fixed_node_count: 2, zones: [a, b]")
			p.loseNodeInStockOut(2 * time.Minute)
			w.pass(6 * time.Hour)

			assert.Equal(t, 2, w.servingPods("db0")+w.servingPods("db1"))
		})
	})
}
