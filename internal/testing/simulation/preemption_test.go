package simulation

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const warningTime = 2 * time.Minute

func (w *world) warnOfPreemption(names ...string) {
	for _, name := range names {
		w.cloud.warned.Store(name, time.Now().Add(warningTime))
	}
}

func TestAWarningOfPreemptionStartsTheReplacementAndTheDrainAtOnce(t *testing.T) {
	for name, strategy := range map[string]string{"with a surge": "{max_surge: 1}", "without one": "{max_surge: 0, max_unavailable: 1}"} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 4, template: {preemptible: {}}, strategy: "+strategy)
				w.deploy("shop", 8)
				w.budget("shop", 1)
				w.freeze()
				warned, requested := web.nodeNames()[:3], len(web.events("NodeRequested"))
				w.warnOfPreemption(warned...)

				at := web.await("PreemptionAnnounced").at
				w.pass(time.Second)
				assert.ElementsMatch(w, warned, web.retiredFor(v1.NodeRetired_PREEMPTION))
				assert.Len(w, web.events("NodeRequested"), requested+len(warned), "neither the surge nor a freeze holds a replacement")
				assert.WithinDuration(w, at, web.await("DrainStarted").at, time.Second)

				web.converge()
				assert.Len(w, web.events("PreemptionAnnounced"), len(warned))
				assert.Zero(w, w.network.podDeletes.Load(), "budgets hold")
				web.tells(warned[0], "was deleted because the provider warned that it would preempt its machine at")
			})
		})
	}
}

func TestTheLastPodOnAWarnedNodeServesUntilItsSuccessorDoes(t *testing.T) {
	for name, budget := range map[string]bool{"without a budget": false, "with one": true} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 3, template: {preemptible: {}}")
				if w.deploy("shop", 1); budget {
					w.keepOfShop("1")
				}
				node, fewest := w.pods("shop")[0].Spec.NodeName, w.fewestServing("shop")
				w.warnOfPreemption(node)
				assert.Less(w, web.await("NodeDrained").at.Sub(web.await("PreemptionAnnounced").at), time.Minute)
				assert.Equal(w, 1, fewest())
			})
		})
	}
}

func TestALastPodWhoseSuccessorHasNoRoomIsEvictedInTimeToStop(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1, template: {preemptible: {}}")
		w.deploy("shop", 1)
		w.runOutOf(provider.ErrNoCapacity, isPreemptible)
		w.warnOfPreemption(web.newest())

		w.pass(warningTime - 31*time.Second)
		require.Equal(w, 1, w.servingPods("shop"))
		w.pass(2 * time.Second)
		assert.Zero(w, w.servingPods("shop"))
		assert.EqualValues(w, 1, w.network.evictions.Load())
	})
}

func TestAWarnedNodeGetsItsSuccessorAtOnceInEveryState(t *testing.T) {
	const spot, restarts = "template: {preemptible: {}}", "strategy: {max_unavailable: 1}, maintenance: {policy: RESTART_IN_PLACE}"
	for name, prepare := range map[string]func(*world) (*pool, string){
		"starting": func(w *world) (*pool, string) {
			web := w.create("web", "fixed_node_count: 1, "+spot)
			return web, web.await("MachineCreated").GetNode()
		},
		"a spare": func(w *world) (*pool, string) {
			web := w.ready("web", "fixed_node_count: 3, maintenance: {policy: MIGRATE_WITHIN_NODE_GROUP}, "+spot)
			return web, web.heldBack()[0]
		},
		"braked": func(w *world) (*pool, string) {
			web := w.ready("web", "fixed_node_count: 4, "+spot)
			w.setReady("Unknown", web.nodeNames()[:3]...)
			return web, web.await("RepairBraked").GetNode()
		},
		"rebooting": func(w *world) (*pool, string) {
			web := w.ready("web", "fixed_node_count: 3, "+restarts+", "+spot)
			web.notify(time.Time{}, web.newest())
			return web, web.await("MachineRestarted").GetNode()
		},
		"draining for a restart, with a local volume": func(w *world) (*pool, string) {
			web := w.ready("web", "fixed_node_count: 1, "+restarts+", "+spot)
			w.deploy("shop", 1)
			w.budget("shop", 0)
			w.tieVolume(web.newest())
			web.notify(time.Time{}, web.newest())
			return web, web.await("DrainBlocked").GetNode()
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web, node := prepare(w)
				requested := len(web.events("NodeRequested"))
				w.warnOfPreemption(node)
				web.await("PreemptionAnnounced")
				w.pass(5 * time.Second)
				assert.Len(w, web.events("NodeRequested"), requested+1)
			})
		})
	}
}

func TestADrainThatABudgetHoldsEndsWithThePreemption(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1, template: {preemptible: {}}")
		w.deploy("shop", 1)
		w.budget("shop", 0)
		old := web.newest()
		w.warnOfPreemption(old)
		web.await("DrainBlocked")
		w.pass(warningTime)
		require.Contains(w, web.machines(), old)

		require.NoError(w, w.cloud.Preempt(old))
		web.converge()
		assert.NotContains(w, web.machines(), old)
		assert.Empty(w, web.events("RolloutHalted"))
	})
}

func TestAWarnedNodeKeepsItsLocalVolumeUntilItIsPreempted(t *testing.T) {
	scenario(t, func(w *world) {
		db := w.ready("db", "fixed_node_count: 1, template: {preemptible: {}}")
		old := db.newest()
		w.tieVolume(old)
		w.warnOfPreemption(old)
		w.pass(time.Hour)
		require.Len(w, db.machines(), 2, "another node stands in for it")
		require.Contains(w, db.machines(), old)
		db.tells(old, "is about to be preempted")

		require.NoError(w, w.cloud.Preempt(old))
		db.await("MachineLost")
		db.converge()
		assert.NotContains(w, db.machines(), old)
	})
}

func TestTheSuccessorOfAWarnedNodeWaitsForTheZoneOfItsVolumes(t *testing.T) {
	scenario(t, func(w *world) {
		db := w.ready("db", "fixed_node_count: 1, zones: [a, b], template: {preemptible: {}}")
		w.deploy("db", 1)
		w.mountZonalDisk(w.pods("db")[0], "a")
		w.runOutOf(provider.ErrNoCapacity, zoneIs("a"))
		w.warnOfPreemption(db.inZone("a")...)
		w.pass(5 * time.Minute)
		assert.Empty(w, db.inZone("b"))

		w.restock()
		db.converge()
		assert.Equal(w, map[string]int{"a": 1}, db.byZone())
	})
}

func TestANewMachineThatIsNotListedYetIsNotTakenForGone(t *testing.T) {
	scenario(t, func(w *world) {
		var first string
		w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			machine, err := w.cloud.make(ctx, request)
			if first == "" {
				// Without a Node, only its age speaks for it.
				first = request.Name
				w.cloud.unlisted.Store(first, nil)
				assert.NoError(w, w.cloud.Provider.Delete(ctx, first))
			}
			return machine, err
		})
		web := w.create("web", "fixed_node_count: 1")
		made := web.await("MachineCreated").at
		settle := w.settings().GetMachines().GetSettleTime().AsDuration()
		w.pass(settle - time.Second)
		require.Equal(w, group.MachineRunning, web.state().Node(first).Machine)

		assert.GreaterOrEqual(w, web.await("MachineLost").at.Sub(made), settle)
		web.converge()
	})
}

func TestAWarnedLastPodIsLeftItsGracePeriodAfterAChanceOfASuccessor(t *testing.T) {
	for grace, left := range map[string]time.Duration{"5": 30 * time.Second, "70": 70 * time.Second, "3600": 90 * time.Second} {
		t.Run(grace, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 1, template: {preemptible: {}}")
				w.deploy("shop", 1, "terminationGracePeriodSeconds: "+grace)
				w.runOutOf(provider.ErrNoCapacity, isPreemptible)
				w.warnOfPreemption(web.newest())

				w.pass(warningTime - left - time.Second)
				require.Zero(w, w.network.evictions.Load())
				w.pass(2 * time.Second)
				assert.EqualValues(w, 1, w.network.evictions.Load())
			})
		})
	}
}

func TestACriticalPodOnAWarnedNodeGetsItsSuccessorAtOnceAndStillLeavesLast(t *testing.T) {
	scenario(t, func(w *world) {
		old := w.ready("web", "fixed_node_count: 1, template: {preemptible: {}}").newest()
		w.deploy("shop", 1, asking("cpu: 3"))
		w.deploy("dns", 1, "priorityClassName: system-cluster-critical", asking("cpu: 100m"))
		w.ready("small", "fixed_node_count: 1, template: {resources: {platform: cpu-e2, preset: 2vcpu-8gb}}")
		w.runOutOf(provider.ErrNoCapacity, isPreemptible)
		w.warnOfPreemption(old)

		w.pass(warningTime - 31*time.Second)
		assert.Equal(w, 2, w.servingPods("dns"))
		assert.Zero(w, w.network.evictions.Load())
	})
}

func TestAWarningEndsTheWaitBeforeAnotherSuccessor(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", `fixed_node_count: 1, template: {preemptible: {}}, strategy: {max_surge: 0, max_unavailable: 1, workload_check: "OFF"}`)
		old := web.newest()
		w.deploy("shop", 1)
		web.roll()
		w.until("the successor is given up", func() bool { return !web.state().Node(old).Drain.NextSuccessorAt.IsZero() })
		fewest := w.fewestServing("shop")

		w.warnOfPreemption(old)
		w.pass(warningTime)
		assert.Equal(w, 1, fewest())
	})
}

func TestTheTimeUnderTheBrakeDoesNotRunOutAWarnedNodesDrain(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 4, template: {preemptible: {}}, strategy: {drain_timeout: 10m}")
		w.deploy("shop", 8)
		w.budget("shop", 0)
		web.roll()
		node := web.await("DrainBlocked").GetNode()
		w.setReady("Unknown", web.nodeNames()...)
		w.until("the brake holds it", func() bool { return web.state().Node(node).Health.Brake != "" })
		w.pass(time.Hour)

		w.warnOfPreemption(node)
		web.await("PreemptionAnnounced")
		w.pass(time.Minute)
		assert.Empty(w, web.events("DrainTimedOut"))
		assert.Zero(w, w.network.podDeletes.Load())
	})
}
