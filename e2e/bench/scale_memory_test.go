package bench_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/drover-project/drover/e2e/testbed"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	crowdNodes = 5000
	crowdPods  = 50_000
)

// BenchmarkScaleMemory reports the peak resident memory of each service, with 5,000 nodes in an autoscaled group and
// 50,000 pods in a real API server. The services start once all is there, so the first list counts. Then a fifth of the
// pods change, the autoscaler plans for one that fits nowhere, and the api plans a rollout.
func BenchmarkScaleMemory(b *testing.B) {
	c := newCrowd(b)
	samples := scaleSamples{}
	for b.Loop() {
		services := c.serveAll(droverServices...)
		services["api"].apply(c.group("4vcpu-16gb", 1))
		c.awaitAutoscaler()
		c.writePods(crowdPods/5, c.server.Store)
		c.awaitAutoscaler()
		plan, err := services["api"].api.Plans.Plan(b.Context(), &v1.PlanRequest{NodeGroups: c.group("8vcpu-32gb", 1)})
		require.NoError(b, err)
		require.Empty(b, plan.GetItems()[0].GetKubernetesError())

		for group, err := range services["api"].api.Groups(b.Context(), "") {
			require.NoError(b, err)
			require.EqualValues(b, crowdNodes, group.GetStatus().GetAvailableNodeCount())
		}
		for name, service := range services {
			// It was also ready for a moment before it had its lease and began to read.
			service.awaitReady()
			samples.add(name+"-MB", service.peakMB())
			require.Zero(b, service.Terminate(b))
		}
	}
	samples.add("bytes/pod", float64(crowdPod(0, c.nodes[0]).Size()))
	samples.report(b)
}

// crowd is a large cluster whose nodes Drover has made.
type crowd struct {
	scaleSite

	server *testbed.BareAPIServer
	nodes  []string
	asked  int
}

func newCrowd(b *testing.B) *crowd {
	server := testbed.StartBareAPIServer(b)
	c := &crowd{scaleSite: newScaleSite(b, testbed.StartNATS(b), server.Kubeconfig), server: server}
	services := c.serveAll("api", "scheduler", "provisioner", "observer", "autoscaler", "status-aggregator")
	id := services["api"].apply(c.group("4vcpu-16gb", crowdNodes))[0]
	c.playKubelets()
	_, err := services["api"].api.Wait(b.Context(), id, nil)
	require.NoError(b, err)
	for _, service := range services {
		require.Zero(b, service.Terminate(b))
	}
	c.writePods(crowdPods, server.Load)
	testbed.Await(b, "the API server's cache to have the last pod", func(ctx context.Context) error {
		last := crowdPod(crowdPods-1, "")
		pods, err := server.Client.CoreV1().Pods(last.Namespace).List(ctx, metav1.ListOptions{ResourceVersion: "0", FieldSelector: "metadata.name=" + last.Name})
		if err == nil && len(pods.Items) == 0 {
			err = errors.New("it has not")
		}
		return err
	})
	return c
}

func (c *crowd) group(preset string, least int) []*v1.NodeGroup {
	return scaleGroups(c.b, 1, preset, fmt.Sprintf("autoscaling: {min_node_count: %d, max_node_count: %d}, strategy: {max_surge: {percent: 10}}", least, crowdNodes))
}

func (c *crowd) serveAll(names ...string) map[string]*gauged {
	services := map[string]*gauged{}
	for _, name := range names {
		services[name] = c.serve(name)
	}
	return services
}

// playKubelets turns the Nodes Ready once all have registered.
func (c *crowd) playKubelets() {
	nodes := c.server.Client.CoreV1().Nodes()
	testbed.Await(c.b, "all Nodes", func(ctx context.Context) error {
		first, err := nodes.List(ctx, metav1.ListOptions{Limit: 1})
		if err == nil && ptr.Deref(first.RemainingItemCount, 0) < crowdNodes-1 {
			err = errors.New("some have not registered")
		}
		return err
	})
	all, err := nodes.List(c.b.Context(), metav1.ListOptions{})
	require.NoError(c.b, err)
	for _, node := range all.Items {
		c.nodes = append(c.nodes, node.Name)
		c.server.Store(withKubelet(&node))
	}
}

func (c *crowd) writePods(count int, write func(...runtime.Object)) {
	const batch = 1000
	for first := 0; first < count; first += batch {
		var pods []runtime.Object
		for i := first; i < min(first+batch, count); i++ {
			pods = append(pods, crowdPod(i, c.nodes[i%crowdNodes]))
		}
		write(pods...)
	}
}

// awaitAutoscaler adds a pod that fits nowhere, and waits for the Event which shows that the cluster was planned with it.
func (c *crowd) awaitAutoscaler() {
	c.asked++
	pod := oversizedPod(fmt.Sprint("oversized-", c.asked))
	c.server.Store(pod)
	testbed.Await(c.b, "the autoscaler's Event", func(ctx context.Context) error {
		events, err := c.server.Client.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.name=" + pod.Name})
		if err == nil && len(events.Items) == 0 {
			err = errors.New("there is none")
		}
		return err
	})
}
