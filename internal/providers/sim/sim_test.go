package sim_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/kube/memory"
	"github.com/drover-project/drover/internal/providers/sim"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/pkg/provider/providertest"
)

const bootTime = time.Minute

var (
	lastingTaint = &v1.NodeTaint{Key: "gpu", Effect: v1.NodeTaint_NO_SCHEDULE}
	startupTaint = &v1.NodeTaint{Key: "cni", Effect: v1.NodeTaint_NO_EXECUTE}
	bothTaints   = kube.Taints([]*v1.NodeTaint{lastingTaint, startupTaint})
)

func request(name string) provider.Request {
	return provider.Request{
		Name: name, Zone: "north", UserData: "a secret",
		Tags: provider.Tags{Installation: "test", Cluster: "dev", GroupID: "web", Revision: 3},
		Template: &v1.NodeTemplate{
			MaxPods: 50, StartupTaints: []*v1.NodeTaint{startupTaint}, ReadyResources: []string{"example.com/rdma", "nvidia.com/gpu"},
			BootDisk: &v1.DiskSpec{Size: &v1.DiskSpec_SizeBytes{SizeBytes: 64 << 30}},
		},
		Image:  &v1.Image{KubernetesVersion: "1.33.0", InfraVersion: 2, Os: "ubuntu24.04"},
		Preset: &v1.Preset{Vcpus: 16, MemoryGibibytes: 200, Gpus: 8},
		Labels: map[string]string{"team": "ml"},
		Taints: []*v1.NodeTaint{lastingTaint, startupTaint},
	}
}

type world struct {
	*testing.T
	sim.Options

	cluster *memory.Cluster
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, Options: sim.Options{Dir: t.TempDir(), BootTime: bootTime}}
	w.emptyCluster()
	return w
}

// inVirtualTime runs a test in which after returns at once.
func inVirtualTime(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) { test(newWorld(t)) })
}

func after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) emptyCluster() {
	cluster, err := memory.New(w.Context(), memory.Options{})
	require.NoError(w, err)
	w.Cleanup(func() { _ = cluster.Close() })
	w.cluster, w.Cluster = cluster, cluster
}

func (w *world) open() *sim.Provider {
	p, err := sim.Open(w.Context(), w.Options)
	require.NoError(w, err)
	w.Cleanup(p.Close)
	return p
}

func (w *world) create(p *sim.Provider, name string) provider.Machine {
	machine, err := p.Create(w.Context(), request(name))
	require.NoError(w, err)
	return machine
}

func (w *world) onlyNode() *corev1.Node {
	w.Helper()
	require.Len(w, w.cluster.Nodes(), 1)
	return w.cluster.Nodes()[0]
}

func TestSimKeepsTheProviderContract(t *testing.T) {
	w := newWorld(t)
	w.BootTime = 0
	providertest.Run(t, providertest.Subject{
		Open:    func(*testing.T) provider.Provider { return w.open() },
		Request: request(""),
		Preempt: func(t *testing.T, name string) { require.NoError(t, w.open().Preempt(name)) },
		GiveNotice: func(t *testing.T, name string, deadline time.Time) {
			require.NoError(t, w.open().ScheduleMaintenance(name, deadline))
		},
		WithdrawNotice: func(t *testing.T, name string) { require.NoError(t, w.open().CancelMaintenance(name)) },
	})
}

func TestSimInMemoryKeepsTheProviderContract(t *testing.T) {
	w := newWorld(t)
	w.Options = sim.Options{InMemory: true, Cluster: w.cluster}
	p := w.open()
	providertest.Run(t, providertest.Subject{
		Open:    func(*testing.T) provider.Provider { return p },
		Request: request(""),
		Preempt: func(t *testing.T, name string) { require.NoError(t, p.Preempt(name)) },
	})
}

func TestANodeHasItsPresetsArchitectureAndLabels(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		asked := request("a")
		asked.Preset.Architecture, asked.Preset.Labels = "arm64", map[string]string{"region": "north", "team": "any"}
		_, err := w.open().Create(w.Context(), asked)
		require.NoError(w, err)
		after(bootTime)

		require.Subset(w, w.onlyNode().Labels, map[string]string{corev1.LabelArchStable: "arm64", corev1.LabelOSStable: "linux", "region": "north", "team": "ml"})
		require.Equal(w, "arm64", w.onlyNode().Status.NodeInfo.Architecture)
	})
}

func TestAMachineRegistersAsRequestedAndThenLosesItsStartupTaints(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		machine := w.create(w.open(), "a")
		after(bootTime - 1)
		require.Empty(w, w.cluster.Nodes())

		after(1)
		node := w.onlyNode()
		require.Equal(w, machine.ProviderID, node.Spec.ProviderID)
		require.Equal(w, bothTaints, node.Spec.Taints)
		require.Subset(w, node.Labels, map[string]string{"team": "ml", corev1.LabelHostname: "a"})
		require.Equal(w, "v1.33.0", node.Status.NodeInfo.KubeletVersion)
		offered := map[corev1.ResourceName]string{}
		for name, quantity := range node.Status.Allocatable {
			offered[name] = quantity.String()
		}
		require.Equal(w, map[corev1.ResourceName]string{
			"cpu": "16", "memory": "200Gi", "pods": "50", "ephemeral-storage": "64Gi", "nvidia.com/gpu": "8", "example.com/rdma": "1",
		}, offered)

		after(bootTime)
		require.Equal(w, bothTaints[:1], w.onlyNode().Spec.Taints)
	})
}

func TestABootIsFinishedOnTimeByTheNextProvider(t *testing.T) {
	for _, closedAt := range []time.Duration{bootTime / 2, 3 * bootTime / 2} {
		inVirtualTime(t, func(w *world) {
			first := w.open()
			w.create(first, "a")
			after(closedAt)
			first.Close()
			w.open()
			after(2*bootTime - closedAt)
			require.Equal(w, bothTaints[:1], w.onlyNode().Spec.Taints)
		})
	}
}

func TestAMachineThatAClosedProviderMadeBootsUnderItsSuccessor(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		first, successor := w.open(), w.open()
		first.Close()
		w.create(first, "a")
		w.create(successor, "a")
		after(2 * bootTime)
		require.Equal(w, bothTaints[:1], w.onlyNode().Spec.Taints)
	})
}

func TestABootedMachineRegistersAgainOnlyIfAsked(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		machine := w.create(w.open(), "a")
		after(2 * bootTime)
		w.emptyCluster()
		w.open()
		after(2 * bootTime)
		require.Empty(w, w.cluster.Nodes())

		w.RegisterAgain = true
		for range 2 {
			w.open()
			require.Equal(w, machine.ProviderID, w.onlyNode().Spec.ProviderID)
			require.Equal(w, bothTaints[:1], w.onlyNode().Spec.Taints)
		}
	})
}

func TestADeletedMachineNeverRegistersEvenIfItsNameIsUsedAgain(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		p := w.open()
		for _, name := range []string{"gone", "again"} {
			w.create(p, name)
			require.NoError(w, p.Delete(w.Context(), name))
		}
		after(time.Second)
		second := w.create(p, "again")
		after(2 * bootTime)
		require.Equal(w, second.ProviderID, w.onlyNode().Spec.ProviderID)
	})
}

// awayCluster refuses Nodes until a time.
type awayCluster struct {
	kube.Cluster

	until time.Time
}

func (c awayCluster) CreateNode(ctx context.Context, node *corev1.Node) error {
	if time.Now().Before(c.until) {
		return errors.New("connection refused")
	}
	return c.Cluster.CreateNode(ctx, node)
}

func TestAMachineRegistersOnceTheClusterIsBack(t *testing.T) {
	inVirtualTime(t, func(w *world) {
		w.Cluster = awayCluster{w.cluster, time.Now().Add(2 * bootTime)}
		w.create(w.open(), "a")
		after(3 * bootTime)
		require.Equal(w, bothTaints[:1], w.onlyNode().Spec.Taints)
	})
}

func TestTheQuotaRefusesOnlyNewMachines(t *testing.T) {
	w := newWorld(t)
	p := w.open()
	w.create(p, "a")
	w.create(p, "b")
	require.NoError(t, p.SetQuota(new(int64(1))))
	refuses := func() {
		_, err := w.open().Create(t.Context(), request("c"))
		require.ErrorIs(t, err, provider.ErrQuota)
		_, err = p.Get(t.Context(), "c")
		require.ErrorIs(t, err, provider.ErrNotFound)
	}
	refuses()
	w.create(p, "b")
	require.NoError(t, p.Delete(t.Context(), "a"))
	refuses()
	require.NoError(t, p.Delete(t.Context(), "b"))
	w.create(p, "d")
	require.NoError(t, p.SetQuota(nil))
	w.create(p, "c")
}

func TestTwoProvidersOnOneFolderShareMachinesAndQuota(t *testing.T) {
	w := newWorld(t)
	providers := []*sim.Provider{w.open(), w.open()}
	require.NoError(t, providers[0].SetQuota(new(int64(20))))
	var racing sync.WaitGroup
	var ids sync.Map
	var granted atomic.Int32
	for i := range 80 {
		racing.Go(func() {
			machine, err := providers[i%2].Create(t.Context(), request(fmt.Sprint("m", i/2)))
			if !errors.Is(err, provider.ErrQuota) && assert.NoError(t, err) {
				granted.Add(1)
				id, _ := ids.LoadOrStore(machine.Name, machine.ProviderID)
				assert.Equal(t, id, machine.ProviderID)
			}
		})
	}
	racing.Wait()
	require.EqualValues(t, 2*20, granted.Load())
}

func TestAMachineShowsWhatItWasMadeFromAndStoresNoUserData(t *testing.T) {
	w := newWorld(t)
	w.BootTime = 0
	p := w.open()
	machine := w.create(p, "a")
	machines, err := p.Machines()
	require.NoError(t, err)
	require.True(t, proto.Equal(&v1.SimMachine{
		Name: "a", ProviderId: machine.ProviderID, Zone: "north", Version: "1.33.0-nebius-node.2", Template: request("a").Template, UserDataBytes: 8,
		State: v1.SimMachine_RUNNING,
		Tags:  map[string]string{"installation": "test", "cluster": "dev", "group": "web", "request": "a", "revision": "3"},
	}, machines[0]), machines[0])
	stored, err := os.ReadFile(filepath.Join(w.Dir, "machines", "a.json"))
	require.NoError(t, err)
	require.NotContains(t, string(stored), "a secret")
}

func TestAMachineThatCannotBeReadIsNamedAndIsNotCalledGone(t *testing.T) {
	for _, stored := range []string{"", `{"format":2}`, `{"format":1}`} {
		w := newWorld(t)
		p := w.open()
		require.NoError(t, os.WriteFile(filepath.Join(w.Dir, "machines", "damaged.json"), []byte(stored), 0o600))
		_, getErr := p.Get(t.Context(), "damaged")
		_, listErr := p.List(t.Context(), "test", "dev")
		for _, err := range []error{getErr, listErr} {
			require.ErrorContains(t, err, "damaged")
			require.NotErrorIs(t, err, provider.ErrNotFound)
		}
	}
}

func TestSimTakesEveryField(t *testing.T) {
	taken := append([]string{"metadata", "taints", "resources", "os", "max_pods", "startup_taints", "ready_resources", "kubelet", "system_labels", "alternatives"}, sim.Traits.Honours...)
	all, fields := []string{"zone"}, (&v1.NodeTemplate{}).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		all = append(all, fields.Get(i).TextName())
	}
	require.ElementsMatch(t, all, taken)
}
