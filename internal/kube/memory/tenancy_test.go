package memory_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/kube/memory"
)

var gpuPolicy = kube.TenancyPolicy{Installation: "test", GroupID: "id", Group: "gpu", NodePrefix: "gpu", Project: "ml", Namespaces: []string{"ml"}}

const onGPU = "nodeName: gpu-a, " + container

func (w world) keepGPUs() { require.NoError(w.t, w.PutTenancy(w.t.Context(), gpuPolicy)) }
func (w world) openGPUs() { require.NoError(w.t, w.DeleteTenancy(w.t.Context(), "test", "id")) }

func TestLikePodsOfTwoNamespacesAreScheduledApart(t *testing.T) {
	simulate(t, instant, func(t *testing.T, w world) {
		w.addNode("gpu-a")
		w.keepGPUs()
		w.apply(pod("web", container) + strings.Replace(pod("train", container), "metadata: {", "metadata: {namespace: ml, ", 1))
		require.Equal(t, map[string]int{"": 1, "gpu-a": 1}, w.spread())
		_, reason := memory.PodStatus(w.Pods()[0])
		require.Contains(t, reason, gpuPolicy.Refusal())

		w.addNode("gpu-open-a")
		require.Equal(t, map[string]int{"gpu-open-a": 1, "gpu-a": 1}, w.spread())
	})
}

func TestWorkloadsGetOntoANodeOnceItsPolicyIsGone(t *testing.T) {
	for name, test := range map[string]struct {
		manifest string
		waiting  int
	}{
		"a Deployment":               {deployment("web", 1, container), 1},
		"a DaemonSet":                {agent(container), 1},
		"a Deployment with nodeName": {deployment("web", 1, onGPU), 0},
		"a DaemonSet with nodeName":  {agent(onGPU), 0},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, instant, func(t *testing.T, w world) {
				w.addNode("gpu-a")
				w.keepGPUs()
				w.apply(test.manifest)
				require.Len(t, w.Pods(), test.waiting)
				require.Zero(t, w.spread()["gpu-a"])
				w.openGPUs()
				require.Equal(t, map[string]int{"gpu-a": 1}, w.spread())
			})
		})
	}
}

func TestAPodThatRanBeforeAPolicyIsAppliedAgainButNotReplaced(t *testing.T) {
	simulate(t, instant, func(t *testing.T, w world) {
		w.addNode("gpu-a")
		w.apply(pod("web", onGPU))
		w.keepGPUs()
		require.Equal(t, []string{"unchanged"}, w.apply(pod("web", onGPU)))

		before := w.dump()
		_, err := w.Apply(pod("other", container) + pod("web", "nodeName: gpu-a, "+requesting("cpu: 1")))
		require.ErrorContains(t, err, gpuPolicy.Refusal())
		require.Equal(t, before, w.dump())
	})
}

func TestAPolicyAndItsDeletionOutliveAKill(t *testing.T) {
	opts := saved(t, "")
	simulate(t, opts, func(t *testing.T, w world) {
		w.addNode("gpu-a")
		w.keepGPUs()
		require.Equal(t, []kube.TenancyPolicy{gpuPolicy}, afterKill(t, opts).TenancyPolicies())

		w.apply(pod("web", container))
		pass(time.Second)
		require.Equal(t, map[string]int{"": 1}, afterKill(t, opts).spread())

		w.openGPUs()
		require.Equal(t, map[string]int{"gpu-a": 1}, afterKill(t, opts).spread())
	})
}
