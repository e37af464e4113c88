package simulation

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// leak makes a machine with the group's tags behind the log's back. It has no Node unless joins is set.
func (p *pool) leak(suffix, installation string, joins bool) string {
	name := p.state().NodePrefix + "-" + suffix
	_, err := p.cloud.Provider.Create(p.Context(), provider.Request{
		Name: name, Tags: provider.Tags{Installation: installation, Cluster: "dev", GroupID: p.id}, Template: &v1.NodeTemplate{},
	})
	require.NoError(p, err)
	p.pass(bootTime)
	if !joins {
		require.NoError(p, p.cluster.DeleteNode(p.Context(), p.node(name)))
	}
	return name
}

func TestAMachineThatWasCreatedAndNotRecordedIsAdopted(t *testing.T) {
	scenario(t, func(w *world) {
		made := make(chan provider.Machine, 1)
		w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			machine, _ := w.cloud.Provider.Create(ctx, request)
			made <- machine
			<-ctx.Done()
			return provider.Machine{}, ctx.Err()
		})
		web := w.create("web", "fixed_node_count: 1")
		first := <-made
		w.cloud.onCreate(nil)
		w.restart("provisioner")
		web.converge()
		assert.Equal(w, first.ProviderID, web.state().Nodes[0].ProviderID)
		assert.Len(w, web.events("NodeRequested"), 1)
	})
}

func TestAMachineThatAppearsAfterItsNodeWasDeletedIsDeleted(t *testing.T) {
	for name, test := range map[string]struct {
		answersAfter, appearsAfter time.Duration
		provisionerDies            bool
	}{
		"the create is slow":   {answersAfter: 2 * time.Minute, appearsAfter: time.Minute},
		"the create times out": {answersAfter: time.Hour, appearsAfter: 13 * time.Minute},
		"the provisioner dies": {answersAfter: time.Hour, appearsAfter: 3 * time.Minute, provisionerDies: true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
					time.AfterFunc(test.appearsAfter, func() { _, _ = w.cloud.Provider.Create(w.Context(), request) })
					select {
					case <-time.After(test.answersAfter):
						return w.cloud.Provider.Get(ctx, request.Name)
					case <-ctx.Done():
						return provider.Machine{}, ctx.Err()
					}
				})
				web := w.create("web", "fixed_node_count: 1")
				w.pass(time.Second)
				web.delete(false)
				if test.provisionerDies {
					w.restart("provisioner")
				}
				web.converge()
				assert.Len(w, web.events("MachineDeleted"), 1)
				w.pass(time.Hour)
				assert.Empty(w, web.machines())
				assert.Empty(w, w.cluster.Nodes())
			})
		})
	}
}

func TestANodeThatWasNeverAskedOfTheProviderGoesAtOnce(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 0, template: {cloud_init_user_data: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl}")
		require.NoError(w, w.secrets.Forget(w.Context(), web.id))
		web.must(w.api.Scale(w.Context(), &v1.ScaleRequest{Id: web.id, NodeCount: new(int64(1))}))
		assert.Contains(w, web.waitsFor("ProviderError"), "it could not be asked")
		web.delete(false)
		w.pass(0)
		assert.True(w, web.state().Deleted)
	})
}

func TestAProvisionerThatCannotSeeDeletesNothing(t *testing.T) {
	for name, blind := range map[string]func(*world){
		"the cluster can't be read": func(w *world) {
			w.network.down.Store(true)
			w.start("provisioner")
		},
		"the log is empty": func(w *world) {
			w.stopDrover()
			w.startDrover(&eventlog.Memory{})
		},
		"the log can't be read": func(w *world) { w.startWithoutLog("provisioner") },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				web := w.ready("web", "fixed_node_count: 2")
				web.leak("stray1", "test", false)
				w.kill("provisioner")
				blind(w)
				w.pass(2 * time.Hour)
				assert.Len(w, web.machines(), 3)
				assert.Len(w, w.cluster.Nodes(), 2)
			})
		})
	}
}

func TestTheSweepNeedsOurTagNoNodeAndAGracePeriodAndIsCapped(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.kill("provisioner")
		kept := append(web.machines(), web.leak("theirs", "another", false), web.leak("joined", "test", true))
		for i := range 9 {
			web.leak(fmt.Sprint("stray", i), "test", false)
		}
		w.start("provisioner")
		w.pass(10*time.Minute - time.Second)
		assert.Zero(w, w.cloud.deletes.Load())
		assert.Len(w, web.events("StrayMachineFound"), 10)

		w.pass(10 * time.Second)
		assert.EqualValues(w, 3, w.cloud.deletes.Load())
		w.pass(time.Minute)
		assert.EqualValues(w, 6, w.cloud.deletes.Load())
		w.pass(time.Hour)
		assert.ElementsMatch(w, kept, web.machines())
		require.Len(w, web.state().Strays, 1)
		assert.True(w, web.state().Strays[0].HasNode)
	})
}

func TestAStrayThatJoinsDuringItsGraceIsSpared(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 0")
		name := web.leak("stray1", "test", false)
		w.pass(9 * time.Minute)
		require.NoError(w, w.cluster.CreateNode(w.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}))
		w.pass(time.Hour)
		assert.Equal(w, []string{name}, web.machines())
	})
}

func TestANodeThatRegistersAsItsMachineIsDeletedIsRemoved(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		late := web.nodes()[0].DeepCopy()
		late.ResourceVersion, late.UID = "", ""
		web.delete(false)
		web.converge()

		lookalike := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: web.state().NodePrefix + "-theirs"}}
		require.NoError(w, w.cluster.CreateNode(w.Context(), late))
		require.NoError(w, w.cluster.CreateNode(w.Context(), lookalike))
		w.pass(0)
		require.Len(w, w.cluster.Nodes(), 1)
		assert.Equal(w, lookalike.Name, w.cluster.Nodes()[0].Name)
	})
}

func TestAMachineThatIsGoneOrStoppedIsReplacedWithoutWaiting(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		w.deploy("db", 2)
		w.budget("db", 0)
		old := web.nodeNames()
		require.NoError(w, w.cloud.Provider.Delete(w.Context(), old[0]))
		w.cloud.stopped.Store(old[1], true)
		web.await("MachineLost")
		web.converge()
		assert.NotContains(w, web.machines(), old[1])
		assert.Zero(w, w.network.evictions.Load())
	})
}

func TestAListThatLagsOrFailsLosesNoMachine(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2")
		w.cloud.listsNothing.Store(true)
		w.pass(time.Hour)
		w.cloud.down.Store(true)
		w.pass(time.Hour)
		assert.Empty(w, web.events("MachineLost"))
	})
}

func TestAnotherMachinesNodeOfTheSameNameIsNeverTouched(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		name := web.nodeNames()[0]
		w.deploy("shop", 1)
		w.editNode(name, func(node *corev1.Node) { node.Spec.ProviderID, node.Labels = "theirs://1", nil })
		web.delete(false)
		web.await("NodeGroupDeleted")
		w.pass(time.Hour)
		assert.False(w, w.node(name).Spec.Unschedulable)
		assert.Equal(w, 1, w.servingPods("shop"))
	})
}

func TestAnAbandonedGroupRunsOnSafeFromTheSweep(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 2, deletion_policy: ABANDON")
		w.deploy("db", 2)
		w.budget("db", 0)
		web.roll()
		web.waitsFor("DrainBlocked")
		web.delete(false)
		web.await("NodeGroupDeleted")
		w.pass(2 * time.Hour)

		machines, err := w.cloud.Machines()
		require.NoError(w, err)
		require.Len(w, machines, 3)
		for _, machine := range machines {
			assert.Empty(w, machine.GetTags())
			assert.False(w, w.node(machine.GetName()).Spec.Unschedulable)
			assert.Empty(w, w.node(machine.GetName()).Spec.Taints)
		}
		assert.Equal(w, 2, w.servingPods("db"))
	})
}
