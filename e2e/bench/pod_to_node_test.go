package bench_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
)

const (
	byDrover     = contestGroup
	byWatcher    = "watcher"
	lapsPerRound = 15
)

// BenchmarkPodToNode times a pod's creation until a watch shows its Node. It takes turns between Drover, as separate
// processes on a log that syncs each write, and a bare watcher. Both wait for kube-scheduler to refuse the pod.
// The metrics are medians, and those with numbers split Drover's time at its commits.
func BenchmarkPodToNode(b *testing.B) {
	plane := testbed.StartControlPlane(b)
	d := startDroverSide(b, plane.Kubeconfig)
	d.followPods()
	r := &race{b: b, plane: plane, refused: make(chan time.Time, 1)}
	r.startBareWatcher()
	nodes, err := plane.Client.CoreV1().Nodes().Watch(b.Context(), metav1.ListOptions{})
	require.NoError(b, err)
	r.nodes = nodes.ResultChan()

	// The first of each opens connections.
	r.lap(byWatcher)
	r.lap(byDrover)
	var bare, ours []lap
	for b.Loop() {
		for range lapsPerRound {
			bare, ours = append(bare, r.lap(byWatcher)), append(ours, r.lap(byDrover))
		}
	}

	chosen, requested := commitTimes(b, d.api, d.groupID, "TargetChanged")[1:], commitTimes(b, d.api, d.groupID, "NodeRequested")[1:]
	require.Len(b, requested, len(ours), "one node for each pod")
	report := func(unit string, span func(i int) (from, to time.Time)) float64 {
		spans := make([]float64, len(ours))
		for i := range spans {
			from, to := span(i)
			spans[i] = to.Sub(from).Seconds() * 1000
		}
		slices.Sort(spans)
		b.ReportMetric(spans[len(spans)/2], unit)
		return spans[len(spans)/2]
	}
	drover := report("drover-ms", func(i int) (_, _ time.Time) { return ours[i].began, ours[i].ended })
	watcher := report("watcher-ms", func(i int) (_, _ time.Time) { return bare[i].began, bare[i].ended })
	holdToGoal(b, "times-the-watcher", drover/watcher, 3)
	report("1-refused-ms", func(i int) (_, _ time.Time) { return ours[i].began, ours[i].refused })
	report("2-planned-ms", func(i int) (_, _ time.Time) { return ours[i].refused, chosen[i] })
	report("3-requested-ms", func(i int) (_, _ time.Time) { return chosen[i], requested[i] })
	report("4-registered-ms", func(i int) (_, _ time.Time) { return requested[i], ours[i].ended })
}

// commitTimes returns when the decisions with such an event began.
func commitTimes(b *testing.B, api *client.Client, id, eventType string) (times []time.Time) {
	stream, err := api.NodeGroups.StreamEvents(b.Context(), &v1.StreamEventsRequest{Id: id})
	require.NoError(b, err)
	defer stream.Close()
	for stream.Receive() {
		for _, record := range stream.Msg().GetItems() {
			if record.GetType() == eventType {
				times = append(times, record.GetTime().AsTime())
			}
		}
	}
	require.NoError(b, stream.Err())
	return times
}

type race struct {
	b       *testing.B
	plane   *testbed.ControlPlane
	nodes   <-chan watch.Event
	refused chan time.Time
}

type lap struct{ began, refused, ended time.Time }

// lap creates a pod that needs a node of its own, and returns once it runs.
func (r *race) lap(contestant string) (l lap) {
	pods := r.plane.Client.CoreV1().Pods(metav1.NamespaceDefault)
	l.began = time.Now()
	pod, err := pods.Create(r.b.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{GenerateName: contestant + "-"},
		Spec: corev1.PodSpec{NodeSelector: map[string]string{kube.LabelGroup: contestant}, Containers: []corev1.Container{{
			Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("3")}},
		}}},
	}, metav1.CreateOptions{})
	require.NoError(r.b, err)
	for patience := time.After(testbed.Patience); l.ended.IsZero(); {
		select {
		case change, open := <-r.nodes:
			require.True(r.b, open, "the watch of Nodes has ended")
			if change.Type == watch.Added {
				l.ended = time.Now()
				require.Equal(r.b, contestant, change.Object.(*corev1.Node).Labels[kube.LabelGroup])
			}
		case <-patience:
			require.FailNow(r.b, "no Node came for "+pod.Name)
		}
	}
	l.refused = <-r.refused
	testbed.Await(r.b, pod.Name+" to run", func(ctx context.Context) error {
		now, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
		if err == nil && !podServes(now) {
			err = fmt.Errorf("its status is %v", now.Status)
		}
		return err
	})
	awaitCalm(r.b, r.plane)
	return l
}

// startBareWatcher creates a Node for each of its own pods that the scheduler refuses, and notes the time for all.
func (r *race) startBareWatcher() {
	pods, err := r.plane.Client.CoreV1().Pods(metav1.NamespaceDefault).Watch(r.b.Context(), metav1.ListOptions{})
	require.NoError(r.b, err)
	refused := func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable }
	go func() {
		seen := map[string]bool{}
		for change := range pods.ResultChan() {
			pod, ok := change.Object.(*corev1.Pod)
			if !ok || seen[pod.Name] || !slices.ContainsFunc(pod.Status.Conditions, refused) {
				continue
			}
			seen[pod.Name] = true
			r.refused <- time.Now()
			if pod.Spec.NodeSelector[kube.LabelGroup] != byWatcher {
				continue
			}
			size := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourcePods: resource.MustParse("110")}
			if _, err := r.plane.Client.CoreV1().Nodes().Create(r.b.Context(), &corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Labels: pod.Spec.NodeSelector, Annotations: map[string]string{testbed.KWOKAnnotation: "fake"}},
				Status:     corev1.NodeStatus{Capacity: size, Allocatable: size},
			}, metav1.CreateOptions{}); err != nil {
				r.b.Error(err)
			}
		}
	}()
}
