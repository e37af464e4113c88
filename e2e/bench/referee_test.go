package bench_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// referee follows every Node and pod from an empty cluster on, and knows nothing of who changes them.
// Its watches resume and never list again, so it misses no state.
type referee struct {
	t testing.TB

	mu     sync.Mutex
	broken error
	score  score
	// finished tells whether a job is done, and finishedAt is since when it has been.
	finished   func(score) bool
	finishedAt time.Time

	nodes, firstNodes, servingNodes, boundPods, servingPods sets.Set[string]
	// These hold, by node, the resource versions at which it and its last pod went.
	nodeGone, lastPodGone map[string]int
}

// score is the cluster now, and what has happened in it since the job began.
type score struct {
	// firstNodes are those of revision 1.
	nodes, firstNodes, servingNodes, boundPods, servingPods int

	mostNodes, fewestServingNodes, fewestServingPods   int
	nodesAdded, nodesDeleted, podsEvicted, podsDeleted int
}

func startReferee(t testing.TB, client kubernetes.Interface) *referee {
	r := &referee{
		t: t, finished: func(score) bool { return false }, nodeGone: map[string]int{}, lastPodGone: map[string]int{},
		nodes: sets.New[string](), firstNodes: sets.New[string](), servingNodes: sets.New[string](),
		boundPods: sets.New[string](), servingPods: sets.New[string](),
	}
	nodes, pods := client.CoreV1().Nodes(), client.CoreV1().Pods(metav1.NamespaceDefault)
	nodeList, err := nodes.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	podList, err := pods.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Zero(t, len(nodeList.Items)+len(podList.Items), "Nodes and pods of a fresh cluster")
	go r.follow(nodes.Watch, nodeList.ResourceVersion)
	go r.follow(pods.Watch, podList.ResourceVersion)
	return r
}

// follow resumes at once when the API server ends a watch, as it does in a burst. client-go's pause would be timed with the job.
func (r *referee) follow(open cache.WatchFuncWithContext, after string) {
	for {
		watcher, err := open(r.t.Context(), metav1.ListOptions{ResourceVersion: after})
		if err != nil {
			r.note(watch.Event{Type: watch.Error, Object: &metav1.Status{Message: err.Error()}})
			return
		}
		for change := range watcher.ResultChan() {
			r.note(change)
			if change.Type == watch.Error {
				watcher.Stop()
				return
			}
			after = change.Object.(metav1.Object).GetResourceVersion()
		}
	}
}

func (r *referee) note(change watch.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, exists := &r.score, change.Type != watch.Deleted
	switch object := change.Object.(type) {
	case *corev1.Node:
		s.nodes = tally(r.nodes, object.Name, exists)
		s.firstNodes = tally(r.firstNodes, object.Name, exists && object.Labels[kube.LabelRevision] == "1")
		s.servingNodes = tally(r.servingNodes, object.Name, exists && !object.Spec.Unschedulable && kube.ReadyCondition(object).Status == corev1.ConditionTrue)
		if change.Type == watch.Added {
			s.nodesAdded++
		} else if !exists {
			s.nodesDeleted++
			r.nodeGone[object.Name], _ = strconv.Atoi(object.ResourceVersion)
		}
	case *corev1.Pod:
		s.boundPods = tally(r.boundPods, object.Name, exists && object.Spec.NodeName != "")
		s.servingPods = tally(r.servingPods, object.Name, exists && podServes(object))
		if !exists {
			r.lastPodGone[object.Spec.NodeName], _ = strconv.Atoi(object.ResourceVersion)
			if slices.ContainsFunc(object.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == "EvictionByEvictionAPI" }) {
				s.podsEvicted++
			} else {
				s.podsDeleted++
			}
		}
	default:
		r.broken = fmt.Errorf("a watch broke: %v", object)
	}
	s.mostNodes = max(s.mostNodes, s.nodes)
	s.fewestServingNodes, s.fewestServingPods = min(s.fewestServingNodes, s.servingNodes), min(s.fewestServingPods, s.servingPods)
	if !r.finished(*s) {
		r.finishedAt = time.Time{}
	} else if r.finishedAt.IsZero() {
		r.finishedAt = time.Now()
	}
}

// tally puts a name in or out of a set, and returns the set's size.
func tally(names sets.Set[string], name string, in bool) int {
	if in {
		return names.Insert(name).Len()
	}
	return names.Delete(name).Len()
}

// oversee begins a job, and returns when it was finished.
func (r *referee) oversee(begin func(), finished func(score) bool) (finishedAt time.Time) {
	r.mu.Lock()
	s := &r.score
	s.mostNodes, s.fewestServingNodes, s.fewestServingPods = s.nodes, s.servingNodes, s.servingPods
	s.nodesAdded, s.nodesDeleted, s.podsEvicted, s.podsDeleted = 0, 0, 0, 0
	r.finished, r.finishedAt = finished, time.Time{}
	r.mu.Unlock()

	begin()
	testbed.Await(r.t, "the job", func(context.Context) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		require.NoError(r.t, r.broken)
		if finishedAt = r.finishedAt; finishedAt.IsZero() {
			return fmt.Errorf("the score is %+v", r.score)
		}
		return nil
	})
	return finishedAt
}

// verdict fails if a Node went before one of its pods. With one etcd, resource versions give the order of both.
func (r *referee) verdict() score {
	r.mu.Lock()
	defer r.mu.Unlock()
	require.NoError(r.t, r.broken)
	for name, version := range r.nodeGone {
		require.Less(r.t, r.lastPodGone[name], version, "%s was deleted with a pod on it", name)
	}
	return r.score
}

func podServes(pod *corev1.Pod) bool { return pods.IsReady(pod) && pod.DeletionTimestamp == nil }
