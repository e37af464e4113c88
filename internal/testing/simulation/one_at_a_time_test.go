package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// podRequest stands between the drainer and an eviction or a patch of a pod.
type podRequest func(ctx context.Context, pod *corev1.Pod, send func() error) error

func answered(_ context.Context, _ *corev1.Pod, send func() error) error { return send() }

func losesFirstReply() podRequest {
	var first sync.Once
	return func(_ context.Context, _ *corev1.Pod, send func() error) error {
		err := send()
		first.Do(func() { err = errLostReply })
		return err
	}
}

// latePods is a cluster of whose caches only that of pods lags.
type latePods struct {
	kube.Cluster
	request podRequest
}

func (c latePods) WatchPods(ctx context.Context, changed kube.Handler[*corev1.Pod]) (kube.Cache[*corev1.Pod], error) {
	return watchLate(ctx, 2*time.Second, kube.PodRule, changed, c.Cluster.WatchPods)
}

func (c latePods) EvictPod(ctx context.Context, pod *corev1.Pod, grace *int64) error {
	return c.request(ctx, pod, func() error { return c.Cluster.EvictPod(ctx, pod, grace) })
}

func (c latePods) PatchPod(ctx context.Context, before, after *corev1.Pod) error {
	return c.request(ctx, before, func() error { return c.Cluster.PatchPod(ctx, before, after) })
}

func (w *world) drainOnLatePods(request podRequest) {
	w.kill("drainer")
	w.runService(w.log, "drainer", w.serviceOn("drainer", latePods{w.network, request}, w.provider, w.status))
	w.pass(10 * time.Minute)
}

// dnsOnThreeGroups returns two of the groups. A fourth has room for their pods.
func (w *world) dnsOnThreeGroups() (a, b *pool) {
	a, b = w.ready("a", "fixed_node_count: 1"), w.ready("b", "fixed_node_count: 1")
	w.ready("c", "fixed_node_count: 1")
	w.deploy("dns", 3, "priorityClassName: system-cluster-critical", oneToANode)
	w.ready("spare", "fixed_node_count: 2")
	return a, b
}

func TestTwoGroupsDoNotEvictCriticalReplicasTogether(t *testing.T) {
	for name, c := range map[string]struct {
		request podRequest
		forced  bool
	}{
		"both evict":           {request: answered},
		"a reply is lost":      {request: losesFirstReply()},
		"the first one forces": {request: answered, forced: true},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				a, b := w.dnsOnThreeGroups()
				w.drainOnLatePods(c.request)
				fewest := w.fewestServing("dns")

				a.delete(c.forced)
				w.pass(50 * time.Millisecond)
				b.delete(false)
				w.pass(time.Hour)

				assert.Empty(w, slices.Concat(a.machines(), b.machines()))
				assert.Equal(w, 2, fewest(), "one at a time: two replicas are away")
			})
		})
	}
}

func TestTwoGroupsStartOneSuccessorAtATime(t *testing.T) {
	for name, request := range map[string]podRequest{"both release": answered, "a reply is lost": losesFirstReply()} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				a, b := w.ready("a", "fixed_node_count: 1"), w.ready("b", "fixed_node_count: 1")
				w.deploy("shop", 2, oneToANode)
				w.ready("spare", "fixed_node_count: 2")
				w.keepOfShop("2")
				w.drainOnLatePods(request)

				a.delete(false)
				w.pass(time.Second / 2)
				b.delete(false)
				most := 0
				for range 300 {
					w.pass(time.Second)
					most = max(most, len(slices.DeleteFunc(w.pods("shop"), func(pod *corev1.Pod) bool { return !pods.IsActive(pod) })))
				}

				assert.Empty(w, slices.Concat(a.machines(), b.machines()))
				assert.Equal(w, 3, most, "the replicas and one successor")
			})
		})
	}
}

func TestTwoGroupsEachSendTheirRefusedEvictionOnceAMinute(t *testing.T) {
	scenario(t, func(w *world) {
		a, b := w.dnsOnThreeGroups()
		w.budget("dns", 0)
		asked := map[string]*atomic.Int64{a.newest(): {}, b.newest(): {}}
		w.drainOnLatePods(func(ctx context.Context, pod *corev1.Pod, send func() error) error {
			asked[pod.Spec.NodeName].Add(1)
			sleep(ctx, 200*time.Millisecond)
			return send()
		})

		a.delete(false)
		w.pass(50 * time.Millisecond)
		b.delete(false)
		w.pass(time.Hour)

		for node, count := range asked {
			assert.InDelta(w, 60, count.Load(), 1, node)
		}
	})
}

func TestEvictionsThatKeepFailingHoldNoOtherGroup(t *testing.T) {
	scenario(t, func(w *world) {
		a, b := w.dnsOnThreeGroups()
		stuck := a.newest()
		w.drainOnLatePods(func(ctx context.Context, pod *corev1.Pod, send func() error) error {
			if pod.Spec.NodeName != stuck {
				return send()
			}
			sleep(ctx, 10*time.Second)
			return errors.New("a webhook has timed out")
		})

		a.delete(false)
		w.pass(time.Second)
		b.delete(false)
		w.pass(10 * time.Minute)

		assert.Len(w, a.machines(), 1)
		assert.Empty(w, b.machines())
	})
}

func TestAnOperatorsLastPodsGoOneAtATime(t *testing.T) {
	scenario(t, func(w *world) {
		a, b := w.ready("a", "fixed_node_count: 1"), w.ready("b", "fixed_node_count: 1")
		for i, p := range []*pool{a, b} {
			w.kubectl(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: kafka-%d, labels: {app: kafka}},
				spec: {nodeName: %s, containers: [{name: main, image: app}]}}`, i, p.newest()))
		}
		for _, pod := range w.pods("kafka") {
			w.editPod(pod, func(pod *corev1.Pod) {
				pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.org/v1", Kind: "PodSet", Name: "kafka", UID: "kafka", Controller: new(true)}}
			})
		}
		w.kill("drainer")
		a.delete(false)
		b.delete(false)
		w.pass(time.Minute)
		w.start("drainer")

		w.pass(10 * time.Second)
		assert.Equal(w, 1, w.servingPods("kafka"))
		w.pass(time.Hour)
		assert.Empty(w, slices.Concat(a.machines(), b.machines()), "a pod that nobody replaces holds no drain")
	})
}
