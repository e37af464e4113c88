package simulation

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const lyingStories = 40

func (p *pool) vanish(names ...string) {
	for _, name := range names {
		require.NoError(p, p.cloud.Provider.Delete(p.Context(), name))
	}
}

func TestAProviderThatKnowsNoMachineCostsNoNode(t *testing.T) {
	for _, size := range []string{"1", "5"} {
		t.Run(size, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: "+size)
				w.deploy("shop", 1)
				w.budget("shop", 0)
				w.touchesNothing(func() {
					w.cloud.knowsNothing.Store(true)
					w.pass(24 * time.Hour)
					assert.Contains(w, web.waitsFor(group.WaitMachineMissing), "project, region and credentials")
					assert.Len(w, web.events("MachineMissing"), len(web.nodes()), "each is recorded once")
					web.tells(web.newest(), "*waits for the provider to find its machine")
					w.cloud.knowsNothing.Store(false)
					w.pass(time.Hour)
				})
				assert.Empty(w, web.state().Waits())
			})
		})
	}
}

func TestARolloutDeletesNoNodeWhoseMachineTheProviderDoesNotFind(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		old := web.newest()
		w.cloud.refusesToStop.Store(true)
		web.roll()
		web.await("NodeDrained")
		w.cloud.knowsNothing.Store(true)
		w.cloud.refusesToStop.Store(false)
		w.pass(time.Hour)
		assert.Contains(w, web.waitsFor("NodeStalled"), "its kubelet still reports")
		assert.Contains(w, web.nodeNames(), old)
		w.cloud.knowsNothing.Store(false)
		web.converge()
	})
}

func TestAMassLossWaitsForAUser(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 5")
		w.touchesNothing(func() {
			web.vanish(web.machines()...)
			w.pass(time.Hour)
		})
		assert.Contains(w, web.waitsFor(group.WaitLossBraked), "5 of the 5 machines of the group are missing")
		web.resume()
		web.await("NodeDeleted")
		web.converge()

		// The resume was for those five alone.
		web.vanish(web.machines()...)
		web.waitsFor(group.WaitLossBraked)
		web.delete(true)
		web.await("NodeGroupDeleted")
	})
}

func TestGroupsOfOneNodeShareTheBrake(t *testing.T) {
	scenario(t, func(w *world) {
		web, db := w.ready("web", "fixed_node_count: 1"), w.ready("db", "fixed_node_count: 1")
		w.touchesNothing(func() {
			web.vanish(web.newest(), db.newest())
			w.pass(time.Hour)
		})
		assert.Contains(w, db.waitsFor(group.WaitLossBraked), "2 of the 2 machines of the cluster")
		web.must(w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: web.newest()}))
		web.converge()
	})
}

func TestPreemptedMachinesAreReplacedWithinOnePollHoweverManyTheyAre(t *testing.T) {
	for name, takeBack := range map[string]func(*pool, string){
		"stopped": func(p *pool, name string) { require.NoError(p, p.cloud.Preempt(name)) },
		"deleted": func(p *pool, name string) { p.vanish(name) },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 5, template: {preemptible: {}}")
				for _, name := range web.machines() {
					takeBack(web, name)
				}
				w.pass(w.settings().GetMachines().GetPollInterval().AsDuration())
				assert.Len(w, web.events("NodeRequested"), 10)
				web.converge()
			})
		})
	}
}

func TestALyingProviderAtAnyPointOfAnyStoryCostsNoNodeThatReports(t *testing.T) {
	for seed := range lyingStories {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			scenario(t, func(w *world) {
				s := &story{world: w, Rand: rand.New(rand.NewPCG(uint64(seed), 2))}
				defer s.tellIfFailed()
				w.cloud.beforeStop.Store(new(s.requireEmpty))
				w.network.beforeDelete.Store(new(func(name string) {
					node, _ := w.cluster.GetNode(w.Context(), name)
					machine, err := w.cloud.Provider.Get(w.Context(), name)
					runs := err == nil && kube.Own(node, machine.ProviderID) != nil && kube.KubeletReports(node)
					assert.False(w, runs, "the Node %s is deleted while its kubelet reports", name)
				}))
				s.begin()
				for _, lies := range []bool{false, true, false, true, false} {
					s.note("the provider lies:", lies)
					w.cloud.knowsNothing.Store(lies)
					s.play(s.IntN(10))
				}
				s.endFaults()
				s.requireProgress()
				s.requireNoOrphan()
				s.requireExplained()
			})
		})
	}
}

func (w *world) isMissing(name string) bool {
	g := w.view.MemberOf("dev", name)
	return g != nil && g.Node(name).Missing != nil
}

func TestAMachineThatWasTakenForLostIsDrainedIfItRunsAfterAll(t *testing.T) {
	for name, lose := range map[string]func(w *world, name string, lost bool){
		"it was not found": func(w *world, name string, lost bool) {
			w.cloud.knowsNothing.Store(lost)
			w.setReady(map[bool]corev1.ConditionStatus{true: "Unknown", false: "True"}[lost], name)
		},
		"it was stopped": func(w *world, name string, lost bool) {
			if w.cloud.stopped.Store(name, nil); !lost {
				w.cloud.stopped.Delete(name)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 1")
				old := web.newest()
				w.deploy("shop", 1)
				w.budget("shop", 0)
				w.kill("drainer")
				lose(w, old, true)
				web.await("MachineLost")
				lose(w, old, false)
				w.start("drainer")
				w.pass(time.Minute)
				require.Contains(w, web.machines(), old)
				web.waitsFor("DrainBlocked")
				w.budget("shop", 1)
				web.converge()
			})
		})
	}
}
