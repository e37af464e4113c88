package scenario

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/backup"
	"github.com/drover-project/drover/internal/eventlog"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/loop"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/status"
	"github.com/drover-project/drover/internal/view"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/services/provisioner"
)

const (
	keepsAll   = "keep them as they are"
	withSSHKey = "cloud_init_user_data: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
	oneToANode = "containers: [{name: main, image: app, resources: {requests: {cpu: 3}}}]"
)

// backUp returns what restores the log as it is now, and then checks that Drover touches nothing for an hour.
func (w *world) backUp() (restore func()) {
	w.pass(0)
	entries, old, takenAt := w.view.InCluster("dev"), w.log, time.Now()
	return func() {
		w.checkLog()
		w.stopDrover()
		log := &eventlog.Memory{}
		for _, entry := range entries {
			w.log = old
			commits := w.commits(entry)
			if !entry.Group.Deleted {
				commits = append(commits, backup.Hold("dev", entry.ID, entry.Group.Version, takenAt, time.Now()))
			}
			var last uint64
			for _, commit := range commits {
				var err error
				last, err = log.Append(w.Context(), commit, last)
				require.NoError(w, err)
			}
		}
		w.status = &status.Memory{}
		w.touchesNothing(func() {
			w.startDrover(log)
			w.pass(time.Hour)
		})
	}
}

// touchesNothing checks that Drover makes and stops no machine, removes no pod, and deletes or cordons no Node.
func (w *world) touchesNothing(during func()) {
	w.Helper()
	calls := func() []int64 {
		return []int64{w.cloud.creates.Load(), w.cloud.deletes.Load(), w.network.evictions.Load(), w.network.podDeletes.Load()}
	}
	before, nodes := calls(), w.cluster.Nodes()
	defer w.cloud.beforeStop.Store(w.cloud.beforeStop.Swap(new(func(name string) { w.Errorf("%s is stopped", name) })))
	during()
	require.Equal(w, before, calls(), "creates, deletes, evictions and deletions of pods")
	for _, node := range nodes {
		assert.False(w, w.node(node.Name).Spec.Unschedulable && !node.Spec.Unschedulable, "%s is cordoned", node.Name)
	}
}

func (p *pool) resume() { p.must(p.api.ResumeRollout(p.Context(), &v1.ResumeRolloutRequest{Id: p.id})) }

// resumeUnharmed is for a group whose status promises to keep its nodes.
func (p *pool) resumeUnharmed() {
	p.Helper()
	p.touchesNothing(func() {
		require.Contains(p, p.waitsFor("OnResume"), keepsAll)
		p.resume()
		p.converge()
		p.pass(time.Hour)
	})
	for _, node := range p.nodes() {
		assert.False(p, node.Spec.Unschedulable, node.Name)
	}
}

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
			machines := providers.Watch(&forgetful{cloud: w.cloud}, "ssh", func(string, string, time.Duration) {})
			service := provisioner.New(provisioner.Options{Installation: "test", Config: w.settings(), Cluster: w.network, Provider: machines, Secrets: w.secrets})
			w.process("provisioner", func(ctx context.Context, v *view.View) { _ = loop.Run(ctx, v, "dev", service, func() {}) })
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

var restores = flag.Int("restores", 12, "how many random stories to restore a backup in; each has its number as its seed")

// In every other story the world comes to rest before the log is lost. Then no machine at all may come or go.
func TestARestoreAtAnyPointOfAnyStoryHarmsNoMachine(t *testing.T) {
	for seed := range *restores {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			scenario(t, func(w *world) {
				s := &story{world: w, Rand: rand.New(rand.NewPCG(uint64(seed), 1))}
				defer s.tellIfFailed()
				w.cloud.beforeStop.Store(new(s.requireEmpty))
				s.begin()
				s.play(s.IntN(30))
				s.note("the backup is taken")
				restore, lostFrom := w.backUp(), len(s.diary)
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
				assert.Equal(s, n.WantedEmpty(), node.Spec.Unschedulable, "the cordon of %s", node.Name)
			}
		}
	}
}
