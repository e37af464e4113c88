package memory_test

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/kube/memory"
	"github.com/drover-project/drover/internal/testing/seeded"
)

// The cluster keeps running totals. This test counts everything again after each of a series of random steps.
func TestTotalsMatchARecountWhateverHappens(t *testing.T) {
	seeded.Check(t, 150, func(rt *rapid.T) {
		rapid.SyncTest(rt, func(rt *rapid.T) {
			opts := rapid.SampledFrom([]memory.Options{instant, slow}).Draw(rt, "times")
			if rapid.IntRange(0, 9).Draw(rt, "saved") == 5 {
				opts.StateFile = filepath.Join(t.TempDir(), "cluster.jsonl")
			}
			m := &model{opts: opts, replicas: map[string]int{}}
			m.open(rt)
			defer func() { require.NoError(rt, m.Close()) }()
			rt.Repeat(m.actions())
			m.converges(rt)
		})
	})
}

type model struct {
	*memory.Cluster
	opts     memory.Options
	replicas map[string]int
	daemons  bool
}

func (m *model) open(t *rapid.T) {
	var err error
	m.Cluster, err = memory.New(t.Context(), m.opts)
	require.NoError(t, err)
}

func (m *model) send(t *rapid.T, to func(string) ([]memory.Result, error), manifests string) {
	_, err := to(manifests)
	require.NoError(t, err)
}

func pick[T any](t *rapid.T, among ...T) T {
	if len(among) == 0 {
		t.Skip("nothing to pick")
	}
	return among[rapid.IntRange(0, len(among)-1).Draw(t, "pick")]
}

// anyPod picks by place and age, because names are random.
func (m *model) anyPod(t *rapid.T) *corev1.Pod {
	pods := m.Pods()
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Spec.NodeName, b.Spec.NodeName), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
	})
	return pick(t, pods...)
}

func (m *model) actions() map[string]func(*rapid.T) {
	mended := func(node *corev1.Node) { node.Spec = corev1.NodeSpec{}; readiness("True")(node) }
	return map[string]func(*rapid.T){
		"":     m.check,
		"wait": func(t *rapid.T) { pass(pick(t, time.Second, stopTime, startTime)) },
		"add a node": func(t *rapid.T) {
			err := m.CreateNode(t.Context(), newNode(pick(t, "a", "b", "c", "d"), holding("pods", "4")))
			require.True(t, err == nil || apierrors.IsAlreadyExists(err), err)
		},
		"edit a node": func(t *rapid.T) {
			edit := pick(t, mended, cordoned, readiness("False"), tainted("NoSchedule"), tainted("PreferNoSchedule"), tainted("NoExecute"))
			require.NoError(t, m.UpdateNode(pick(t, m.Nodes()...).Name, edit))
		},
		"delete a node": func(t *rapid.T) { require.NoError(t, m.DeleteNode(t.Context(), pick(t, m.Nodes()...))) },
		"apply a deployment": func(t *rapid.T) {
			name := pick(t, "web", "api")
			m.replicas[name] = rapid.IntRange(0, 6).Draw(t, "replicas")
			m.send(t, m.Apply, deployment(name, m.replicas[name], requesting(pick(t, "cpu: 0", "cpu: 1", "cpu: 2")))+budget(name, name, "minAvailable: 2"))
		},
		"delete a deployment": func(t *rapid.T) {
			name := pick(t, "web", "api")
			delete(m.replicas, name)
			m.send(t, m.Delete, deployment(name, 0, container))
		},
		"apply or delete the daemons": func(t *rapid.T) {
			m.daemons = rapid.Bool().Draw(t, "apply")
			m.send(t, map[bool]func(string) ([]memory.Result, error){true: m.Apply, false: m.Delete}[m.daemons],
				agent(requesting(pick(t, "cpu: 0", "cpu: 1"))))
		},
		"evict": func(t *rapid.T) {
			pod := m.anyPod(t)
			app := pod.Labels["app"]
			held := app != "agent" && isReady(pod) && m.ready(app) <= 2
			if err := m.EvictPod(t.Context(), pod, nil); held {
				require.ErrorIs(t, err, kube.ErrRefusedByBudget)
			} else if isReady(pod) {
				require.NoError(t, err)
			}
		},
		"restart": func(t *rapid.T) {
			if m.opts.StateFile == "" {
				t.Skip("nothing is saved")
			}
			require.NoError(t, m.Close())
			m.open(t)
		},
	}
}

func (m *model) ready(app string) int {
	return len(slices.DeleteFunc(m.Pods(), func(pod *corev1.Pod) bool { return pod.Labels["app"] != app || !isReady(pod) }))
}

func (m *model) check(t *rapid.T) {
	cpuOf := func(pod *corev1.Pod) int64 { return pod.Spec.Containers[0].Resources.Requests.Cpu().Value() }
	cpus, pods := map[string]int64{}, map[string]int{}
	for _, pod := range m.Pods() {
		cpus[pod.Spec.NodeName] += cpuOf(pod)
		pods[pod.Spec.NodeName]++
	}
	for _, node := range m.Nodes() {
		require.True(t, cpus[node.Name] <= 4 && pods[node.Name] <= 4, "%s is overfull", node.Name)
		isOpen := !node.Spec.Unschedulable && kube.ReadyCondition(node).Status == corev1.ConditionTrue && pods[node.Name] < 4 &&
			(len(node.Spec.Taints) == 0 || node.Spec.Taints[0].Effect == corev1.TaintEffectPreferNoSchedule)
		for _, pod := range m.Pods() {
			waits := pod.Spec.NodeName == "" && pod.Labels["app"] != "agent"
			require.False(t, waits && isOpen && cpus[node.Name]+cpuOf(pod) <= 4, "%s waits, but fits on %s", pod.Name, node.Name)
		}
		delete(pods, node.Name)
	}
	delete(pods, "")
	require.Empty(t, pods, "pods on nodes that are gone")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	budgets, err := m.WatchBudgets(ctx, nil)
	require.NoError(t, err)
	for _, b := range budgets.Indexed("default") {
		require.EqualValues(t, m.ready(b.Name), b.Status.CurrentHealthy)
	}
}

// converges gives the workloads all the room that they could want.
func (m *model) converges(t *rapid.T) {
	require.NoError(t, m.CreateNode(t.Context(), newNode("spare")))
	for _, node := range m.Nodes() {
		require.NoError(t, m.UpdateNode(node.Name, func(node *corev1.Node) {
			*node = *newNode(node.Name, holding("cpu", "100"), readiness("True"))
		}))
	}
	pass(time.Hour)
	want, got := map[string]int{}, map[string]int{}
	for name, replicas := range m.replicas {
		if replicas > 0 {
			want[name] = replicas
		}
	}
	if m.daemons {
		want["agent"] = len(m.Nodes())
	}
	templates := map[string]bool{}
	for _, pod := range m.Pods() {
		require.True(t, isReady(pod), pod.Name)
		got[pod.Labels["app"]]++
		templates[fmt.Sprint(pod.Labels)] = true
	}
	require.Equal(t, want, got)
	require.Len(t, templates, len(want))
}
