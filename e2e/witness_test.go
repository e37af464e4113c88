package e2e_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/drover-project/drover/e2e/testbed"
)

// witness records every change to a tenant's Nodes and to its workload's pods. It knows nothing of Drover.
// Its watches resume and never list again, so it misses no state, however short.
type witness struct {
	tenant *tenant
	start  snapshot

	mu      sync.Mutex
	changes []watch.Event
}

type snapshot struct {
	nodes map[string]*corev1.Node
	pods  map[string]*corev1.Pod
}

// testimony is what a witness saw from its start.
type testimony struct {
	mostNodes, fewestServingNodes, fewestServingPods int
	nodesAdded, nodesCordoned, nodesDeleted          int
	podsEvicted                                      int
	// podsDeleted left without an eviction, and podsStranded were still on a Node when it was deleted.
	podsDeleted, podsStranded []string
	// servicesDown are the values of the label "service" that were left without a serving pod.
	servicesDown []string
}

func (c *tenant) startWitness() *witness {
	c.t.Helper()
	w := &witness{tenant: c}
	var nodesVersion, podsVersion string
	w.start, nodesVersion, podsVersion = c.snapshot()
	w.follow(c.client.CoreV1().Nodes().Watch, c.ownNodes(), nodesVersion)
	w.follow(c.client.CoreV1().Pods(c.name).Watch, ofApp(workload), podsVersion)
	return w
}

func (c *tenant) snapshot() (s snapshot, nodesVersion, podsVersion string) {
	c.t.Helper()
	nodes, err := c.client.CoreV1().Nodes().List(c.t.Context(), c.ownNodes())
	require.NoError(c.t, err)
	pods, err := c.client.CoreV1().Pods(c.name).List(c.t.Context(), ofApp(workload))
	require.NoError(c.t, err)
	s = snapshot{map[string]*corev1.Node{}, map[string]*corev1.Pod{}}
	for _, node := range nodes.Items {
		s.nodes[node.Name] = &node
	}
	for _, pod := range pods.Items {
		s.pods[pod.Name] = &pod
	}
	return s, nodes.ResourceVersion, pods.ResourceVersion
}

func (w *witness) follow(open cache.WatchFuncWithContext, only metav1.ListOptions, after string) {
	t := w.tenant.t
	t.Helper()
	watcher, err := watchtools.NewRetryWatcherWithContext(t.Context(), after, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = only.LabelSelector
			return open(ctx, options)
		},
	})
	require.NoError(t, err)
	go func() {
		for change := range watcher.ResultChan() {
			w.mu.Lock()
			w.changes = append(w.changes, change)
			w.mu.Unlock()
		}
	}()
}

// testify waits until the witness has caught up with the cluster.
func (w *witness) testify() testimony {
	t := w.tenant.t
	t.Helper()
	var seen testimony
	testbed.Await(t, "the witness to catch up", func(context.Context) error {
		live, _, _ := w.tenant.snapshot()
		var end snapshot
		if seen, end = w.replay(); !maps.Equal(end.versions(), live.versions()) {
			return fmt.Errorf("it is at %v, and the cluster at %v", end.versions(), live.versions())
		}
		return nil
	})
	t.Logf("The witness saw %+v", seen)
	return seen
}

// replay goes through the changes in the order of their resource versions. With one etcd, that is the order in which
// Nodes and pods really changed.
func (w *witness) replay() (testimony, snapshot) { return w.replayTo(func(snapshot) {}) }

// replayTo also shows each state to look.
func (w *witness) replayTo(look func(snapshot)) (testimony, snapshot) {
	w.mu.Lock()
	changes := slices.Clone(w.changes)
	w.mu.Unlock()
	for _, change := range changes {
		require.NotEqual(w.tenant.t, watch.Error, change.Type, "a watch broke: %v", change.Object)
	}
	version := func(change watch.Event) int {
		number, err := strconv.Atoi(change.Object.(metav1.Object).GetResourceVersion())
		require.NoError(w.tenant.t, err)
		return number
	}
	slices.SortFunc(changes, func(a, b watch.Event) int { return cmp.Compare(version(a), version(b)) })

	now := snapshot{maps.Clone(w.start.nodes), maps.Clone(w.start.pods)}
	seen := testimony{fewestServingNodes: len(now.nodes), fewestServingPods: len(now.pods)}
	seen.measure(now)
	look(now)
	for _, change := range changes {
		switch object := change.Object.(type) {
		case *corev1.Node:
			seen.nodeChanged(now, change.Type, object)
		case *corev1.Pod:
			seen.podChanged(now, change.Type, object)
		}
		seen.measure(now)
		look(now)
	}
	return seen, now
}

func (seen *testimony) nodeChanged(now snapshot, change watch.EventType, node *corev1.Node) {
	before := now.nodes[node.Name]
	now.nodes[node.Name] = node
	switch {
	case change == watch.Added:
		seen.nodesAdded++
	case change == watch.Deleted:
		seen.nodesDeleted++
		delete(now.nodes, node.Name)
		for _, pod := range now.pods {
			if pod.Spec.NodeName == node.Name {
				seen.podsStranded = append(seen.podsStranded, pod.Name)
			}
		}
	case node.Spec.Unschedulable && !before.Spec.Unschedulable:
		seen.nodesCordoned++
	}
}

func (seen *testimony) podChanged(now snapshot, change watch.EventType, pod *corev1.Pod) {
	now.pods[pod.Name] = pod
	service := pod.Labels["service"]
	if service != "" && countOf(now.pods, func(p *corev1.Pod) bool { return p.Labels["service"] == service && podServes(p) }) == 0 && !slices.Contains(seen.servicesDown, service) {
		seen.servicesDown = append(seen.servicesDown, service)
	}
	if change != watch.Deleted {
		return
	}
	delete(now.pods, pod.Name)
	if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == "EvictionByEvictionAPI" }) {
		seen.podsEvicted++
	} else {
		seen.podsDeleted = append(seen.podsDeleted, pod.Name)
	}
}

func (seen *testimony) measure(now snapshot) {
	seen.mostNodes = max(seen.mostNodes, len(now.nodes))
	seen.fewestServingNodes = min(seen.fewestServingNodes, countOf(now.nodes, nodeServes))
	seen.fewestServingPods = min(seen.fewestServingPods, countOf(now.pods, podServes))
}

func countOf[T any](objects map[string]T, matches func(T) bool) int {
	count := 0
	for _, object := range objects {
		if matches(object) {
			count++
		}
	}
	return count
}

func (s snapshot) versions() map[string]string {
	versions := map[string]string{}
	for name, node := range s.nodes {
		versions[name] = node.ResourceVersion
	}
	for name, pod := range s.pods {
		versions[name] = pod.ResourceVersion
	}
	return versions
}

// promise is what a group's strategy and its workload's budget allow.
type promise struct {
	nodes, surge, unavailable int
	pods, podsAway            int
}

// assertFullRollout checks that every node was replaced exactly once, and that the promise held all the while.
func (seen testimony) assertFullRollout(t *testing.T, p promise) {
	t.Helper()
	seen.assertFullRollouts(t, p, 1)
}

func (seen testimony) assertFullRollouts(t *testing.T, p promise, rollouts int) {
	t.Helper()
	assert.LessOrEqual(t, seen.mostNodes, p.nodes+p.surge, "surge")
	assert.GreaterOrEqual(t, seen.fewestServingNodes, p.nodes-p.unavailable, "availability")
	assert.GreaterOrEqual(t, seen.fewestServingPods, p.pods-p.podsAway, "the budget")
	assert.Empty(t, seen.podsDeleted, "pods that left without an eviction")
	assert.Empty(t, seen.podsStranded, "pods that lost their Node")

	// The limits above would also hold for a witness that slept.
	assert.Greater(t, seen.mostNodes, p.nodes, "the most nodes")
	assert.Less(t, seen.fewestServingPods, p.pods, "the fewest serving pods")
	// A pod that has no node yet when the next rollout begins goes straight to a new one.
	assert.GreaterOrEqual(t, seen.podsEvicted, p.pods+(rollouts-1)*(p.pods-p.podsAway), "pods evicted")
	assert.Equal(t, rollouts*p.nodes, seen.nodesAdded, "nodes added")
	assert.Equal(t, rollouts*p.nodes, seen.nodesCordoned, "nodes cordoned")
	assert.Equal(t, rollouts*p.nodes, seen.nodesDeleted, "nodes deleted")
}

func TestTheWitnessSeesACarelessAdministrator(t *testing.T) {
	t.Parallel()
	c := newTenant(t, testbed.SharedControlPlane(t))
	nodes := c.client.CoreV1().Nodes()
	add := func(suffix string) {
		_, err := nodes.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: c.name + suffix, Labels: map[string]string{groupLabel: c.name}, Annotations: map[string]string{testbed.KWOKAnnotation: "fake"},
		}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	add("-a")
	c.deploy(2, 0)
	pods := c.pods(workload)
	w := c.startWitness()

	c.kubectl("cordon", c.name+"-a")
	add("-b")
	c.kubectl("delete", "pod", pods[0].Name)
	c.awaitServing(workload, 2)
	c.kubectl("delete", "node", c.name+"-a")

	assert.Equal(t, testimony{
		mostNodes: 2, fewestServingNodes: 0, fewestServingPods: 1, nodesAdded: 1, nodesCordoned: 1, nodesDeleted: 1,
		podsDeleted: []string{pods[0].Name}, podsStranded: []string{pods[1].Name},
	}, w.testify())
}
