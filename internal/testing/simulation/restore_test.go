package simulation

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/pkg/provider"
)

func TestAScaleOutAfterTheBackupIsAdopted(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		restore := w.backUp()
		web.apply("fixed_node_count: 5")
		web.converge()
		w.deploy("shop", 5, oneToANode)

		restore()
		assert.Contains(w, web.waitsFor("Restored"), "restored from a backup of 2000-01-01 00:00 UTC")
		assert.Contains(w, web.waitsFor("OnResume"), "5 nodes and a target of 2, so Drover would drain and delete 3 nodes")
		assert.EqualValues(w, 5, web.status().GetAvailableNodeCount())
		assert.Equal(w, "restore", web.status().GetOperation().GetCreatedBy())

		web.apply("fixed_node_count: 5")
		web.resumeUnharmed()
		assert.Equal(w, 5, w.servingPods("shop"))
	})
}

func TestAnAutoscaledGroupKeepsTheSizeThatItHasAfterARestore(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "autoscaling: {min_node_count: 1, max_node_count: 9}")
		restore := w.backUp()
		w.deploy("shop", 4, oneToANode)
		w.until("all pods run", func() bool { return w.servingPods("shop") == 4 })

		restore()
		w.touchesNothing(func() {
			w.deploy("late", 1, oneToANode)
			w.pass(time.Hour)
		})
		assert.Equal(w, 4, web.state().Target())
		web.resume()
		w.until("the autoscaler works again", func() bool { return w.servingPods("late") == 1 })
		assert.Zero(w, w.cloud.deletes.Load())
	})
}

func TestAPodDoesNotWaitForANodeThatAGroupOnHoldLacks(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		restore := w.backUp()
		web.apply("fixed_node_count: 1")
		web.converge()
		restore()
		batch := w.ready("batch", upToTen)

		w.deploy("shop", 2, oneToANode)

		w.awaitServing("shop", 2)
		assert.Contains(w, group.Describe(batch.events("TargetChanged")[0].Event), "not web: it is on hold after a restore")
	})
}

func TestNodesThatWereDeletedAfterTheBackupAreForgotten(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 4")
		restore := w.backUp()
		web.apply("fixed_node_count: 1")
		web.converge()

		restore()
		assert.Contains(w, web.waitsFor("OnResume"), "add 3 nodes")
		web.apply("fixed_node_count: 1")
		web.resumeUnharmed()
	})
}

func TestADrainThatWasCalledOffAfterTheBackupStaysOff(t *testing.T) {
	scenario(t, func(w *world) {
		const strategy = ", strategy: {drain_timeout: 5m}"
		web := w.ready("web", "fixed_node_count: 2"+strategy)
		w.deploy("db", 2, oneToANode)
		w.budget("db", 0)
		web.apply("fixed_node_count: 1" + strategy)
		web.waitsFor("DrainBlocked")
		restore := w.backUp()
		web.apply("fixed_node_count: 2" + strategy)
		web.converge()

		restore()
		web.apply("fixed_node_count: 2" + strategy)
		web.resumeUnharmed()
		assert.Equal(w, 2, w.servingPods("db"))
	})
}

func TestADrainThatIsStillWantedGetsItsWholeTimeoutAgain(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1, strategy: {drain_timeout: 5m}")
		w.deploy("db", 1)
		w.budget("db", 0)
		web.roll()
		web.waitsFor("DrainBlocked")

		w.backUp()()
		web.resume()
		resumedAt := time.Now()
		assert.GreaterOrEqual(w, web.await("DrainTimedOut").at.Sub(resumedAt), 5*time.Minute)
		web.converge()
	})
}

// A cordon keeps no pod away that names its node.
func TestANodeThatTheBackupCallsDrainedIsNotDeleted(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		w.cloud.refusesToStop.Store(true)
		web.apply("fixed_node_count: 1")
		drained := web.await("NodeDrained").GetNode()
		restore := w.backUp()
		w.kill("provisioner")
		w.cloud.refusesToStop.Store(false)
		w.deploy("db", 1, "nodeName: "+drained)

		restore()
		web.apply("fixed_node_count: 2")
		web.resumeUnharmed()
		assert.Equal(w, 1, w.servingPods("db"))
	})
}

func TestARolloutAfterTheBackupIsAdoptedOnceItsFileIsApplied(t *testing.T) {
	scenario(t, func(w *world) {
		spec := func(maxPods int, comment string) string {
			return fmt.Sprintf("fixed_node_count: 3, template: {max_pods: %d, %s %s}", maxPods, withSSHKey, comment)
		}
		web := w.ready("web", spec(50, "alice"))
		restore := w.backUp()
		web.apply(spec(60, "bob"))
		web.converge()

		restore()
		assert.Contains(w, web.waitsFor("NotAdopted"), web.machines()[0])
		// Each of these gets or has the number in the machines' tags, and differs from them in one thing.
		for _, other := range []string{spec(60, "carol"), spec(70, "bob")} {
			web.apply(other)
			w.pass(time.Minute)
			assert.Empty(w, web.state().Nodes)
		}
		web.apply(spec(60, "bob"))
		web.resumeUnharmed()
		assert.EqualValues(w, 4, web.state().Nodes[0].Revision)
	})
}

func TestAResumeThatComesBeforeTheSurveyMakesNoDoubles(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		restore := w.backUp()
		web.apply("fixed_node_count: 3, template: {max_pods: 60}")
		web.converge()

		restore()
		w.touchesNothing(func() {
			w.kill("provisioner")
			web.apply("fixed_node_count: 3, template: {max_pods: 60}")
			web.resume()
			w.pass(time.Hour)
			web.waitsFor("Survey")
			w.start("provisioner")
			web.converge()
		})
	})
}

func TestARolloutThatWasUndoneAfterTheBackupDoesNotGoOn(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 3")
		web.apply("fixed_node_count: 3, template: {max_pods: 60}")
		web.await("NodeDeleted")
		restore := w.backUp()
		web.undo()
		web.converge()

		restore()
		assert.Contains(w, web.waitsFor("OnResume"), "replace 3 outdated nodes")
		web.apply("fixed_node_count: 3")
		web.resumeUnharmed()
	})
}

func TestARollBackInTheBackupBecomesAPause(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2, strategy: {on_failure: ROLL_BACK}")
		w.cloud.onCreate(func(context.Context, provider.Request) (provider.Machine, error) {
			return provider.Machine{}, provider.ErrInvalid
		})
		web.apply("fixed_node_count: 2, strategy: {on_failure: ROLL_BACK}, template: {max_pods: 60}")
		web.await("NodeGroupSettled")
		restore := w.backUp()
		w.cloud.onCreate(nil)
		web.resume()
		web.converge()

		restore()
		web.resumeUnharmed()
		assert.True(w, web.status().GetPaused())
	})
}

func TestANodeThatWasStartingAtTheBackupHasNotFailedSince(t *testing.T) {
	for name, provisionerRuns := range map[string]bool{"its machine was recorded": true, "it was only requested": false} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.kill("provisioner")
				web := w.create("web", "fixed_node_count: 2")
				if provisionerRuns {
					w.start("provisioner")
				}
				restore := w.backUp()
				if !provisionerRuns {
					w.start("provisioner")
				}
				web.converge()
				w.deploy("db", 2, oneToANode)
				_, err := w.cloud.StartOutage(w.Context(), "", 3*time.Hour)
				require.NoError(w, err)

				restore()
				w.touchesNothing(func() {
					web.resume()
					web.waitsFor("RepairBraked")
					web.converge()
				})
			})
		})
	}
}

func TestAMachineThatIsStillBootingAtTheRestoreIsWaitedFor(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		restore := w.backUp()
		_, err := w.cloud.StartOutage(w.Context(), "", time.Minute)
		require.NoError(w, err)
		web.apply("fixed_node_count: 2")
		w.pass(time.Second)
		time.AfterFunc(time.Second, func() {
			web.apply("fixed_node_count: 2")
			web.resume()
		})
		restore()
		web.converge()
		assert.Len(w, web.events("MachineAdopted"), 1)
	})
}

func TestAGroupThatWasCreatedAfterTheBackupGetsItsMachinesBack(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = "fixed_node_count: 3, template: {" + withSSHKey + "}"
		restore := w.backUp()
		web := w.ready("web", spec)

		restore()
		w.touchesNothing(func() {
			web.apply(spec)
			assert.Contains(w, web.waitsFor("Restored"), "a log that was lost")
		})
		web.resumeUnharmed()
	})
}

// forgetful is a provider like ssh, which has lost its record of every machine that it has not been asked to verify.
type forgetful struct {
	*cloud

	verified sync.Map
}

func (f *forgetful) Verify(_ context.Context, machine provider.Machine) error {
	f.verified.Store(machine.Name, nil)
	return nil
}

func (f *forgetful) Get(ctx context.Context, name string) (provider.Machine, error) {
	if _, known := f.verified.Load(name); !known {
		return provider.Machine{}, provider.ErrNotFound
	}
	return f.cloud.Get(ctx, name)
}

func TestANodeIsNoOrphanBecauseTheProvidersRecordWasLostWithTheLog(t *testing.T) {
	scenario(t, func(w *world) {
		loseTheRecord := func() {
			machines := &forgetful{cloud: w.cloud}
			service := w.serviceOn("provisioner", w.network, machines, nil)
			w.runService(w.log, "provisioner", service)
		}
		restore := w.backUp()
		web := w.ready("web", "fixed_node_count: 2")
		w.cloud.listsNothing.Store(true)

		restore()
		w.kill("provisioner")
		web.apply("fixed_node_count: 2, template: {max_pods: 60}")
		w.touchesNothing(func() {
			loseTheRecord()
			web.waitsFor("NotAdopted")
			web.delete(false)
			web.await("NodeGroupDeleted")
			w.kill("provisioner")
			loseTheRecord()
			w.pass(time.Hour)
		})
	})
}

func TestAGroupThatEndedAfterTheBackupIsNeitherRebuiltNorTouched(t *testing.T) {
	for policy, machinesLeft := range map[string]int{"DELETE": 0, "ABANDON": 2} {
		t.Run(policy, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 2")
				restore := w.backUp()
				web.apply("fixed_node_count: 2, deletion_policy: " + policy)
				web.delete(false)
				web.await("NodeGroupDeleted")

				restore()
				w.touchesNothing(func() {
					web.delete(false)
					web.await("NodeGroupDeleted")
					w.pass(time.Hour)
				})
				assert.Len(w, web.machines(), machinesLeft)
			})
		})
	}
}

func TestADeletionInTheBackupIsCalledOff(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		w.kill("drainer")
		web.delete(true)

		w.backUp()()
		assert.Contains(w, web.waitsFor("Restored"), "its deletion is called off")
		web.resumeUnharmed()
	})
}

func TestAnOldSpecNeitherOpensNorRelabelsNodesOnHold(t *testing.T) {
	scenario(t, func(w *world) {
		spec := func(team string) string {
			return "fixed_node_count: 1, strategy: {metadata_updates: IN_PLACE}, template: {metadata: {labels: {team: " + team + "}}}"
		}
		web := w.ready("web", spec("old"))
		restore := w.backUp()
		web.apply(spec("new") + ", project: research")
		web.converge()
		labels := web.nodes()[0].Labels

		restore()
		assert.Equal(w, labels, web.nodes()[0].Labels)
		web.resumeUnharmed()
		assert.Equal(w, "old", web.nodes()[0].Labels["team"])
		assert.NotContains(w, web.nodes()[0].Labels, kube.LabelProject)
	})
}
