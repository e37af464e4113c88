package bench_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/rules/pods"
)

const (
	peakGoal, fallGoal, evictionsGoal = 1.02, 1.10, 50
	// The fleet is measured once its Nodes have stood still for this long.
	standstill   = 45 * time.Second
	costSeeds    = 5
	serviceCount = 30
)

// job is a Deployment for each service.
type job struct{ replicas, millicores [serviceCount]int }

// firstJob is the one that Karpenter was measured on.
var firstJob = job{
	replicas: [serviceCount]int{3, 3, 3, 6, 9, 3, 6, 6, 9, 9, 6, 3, 3, 3, 3, 9, 6, 3, 9, 9, 6, 9, 6, 9, 6, 3, 9, 3, 9, 6},
	millicores: [serviceCount]int{
		2500, 1000, 1500, 1500, 1500, 250, 250, 1500, 250, 1500, 3000, 2500, 1000, 250, 3000,
		250, 3000, 1500, 250, 500, 1500, 500, 500, 500, 1000, 1500, 3000, 500, 3000, 250,
	},
}

// seededJob draws as many Deployments from the same sizes.
func seededJob(seed uint64) (drawn job) {
	dice := rand.New(rand.NewPCG(seed, 0))
	for i := range serviceCount {
		drawn.replicas[i], drawn.millicores[i] = 3*(1+dice.IntN(3)), []int{250, 500, 1000, 1500, 2500, 3000}[dice.IntN(6)]
	}
	return drawn
}

// BenchmarkCost starts thirty Deployments on one group with five sizes, and then cuts each to a third. It reports the vCPUs that
// are paid for each one requested, and all evictions. It fails if a service loses its last ready pod, or a pod is moved twice.
func BenchmarkCost(b *testing.B) {
	b.Run("first", func(b *testing.B) { runCostJob(b, firstJob) })
	for seed := range uint64(costSeeds) {
		b.Run(fmt.Sprint("seed-", seed+1), func(b *testing.B) { runCostJob(b, seededJob(seed+1)) })
	}
}

// runCostJob reports the worst of its rounds.
func runCostJob(b *testing.B, job job) {
	var peak, fall, evictions float64
	for b.Loop() {
		atPeak, afterFall, evicted := costRound(b, job)
		peak, fall, evictions = max(peak, atPeak), max(fall, afterFall), max(evictions, float64(evicted))
	}
	holdToGoal(b, "paid-at-the-peak", peak, peakGoal)
	holdToGoal(b, "paid-after-the-fall", fall, fallGoal)
	holdToGoal(b, "evictions", evictions, evictionsGoal)
}

func costRound(b *testing.B, job job) (peak, fall float64, evictions int) {
	ctx, cancel := context.WithCancel(b.Context())
	t := &heatScope{TB: b, ctx: ctx}
	defer t.cleanUp()
	defer cancel()
	plane := testbed.StartControlPlane(t)
	d := startDroverSide(t, plane.Kubeconfig)
	d.apply(contestGroup, "autoscaling: {max_node_count: 200, scale_in_threshold_percent: 100, scale_in_delay: 5s}, template: {"+
		"resources: {platform: cpu-e2, preset: 2vcpu-8gb}, alternatives: [{preset: 4vcpu-16gb}, {preset: 8vcpu-32gb}, {preset: 16vcpu-64gb}, {preset: 32vcpu-128gb}]}")
	d.awaitDone()
	f := watchFleet(t, plane.Client)
	return f.runAt(job, 1), f.runAt(job, 3), f.verdict()
}

// fleet follows the Nodes and the pods of the cost job.
type fleet struct {
	t      testing.TB
	client kubernetes.Interface

	mu        sync.Mutex
	vcpus     map[string]int64
	changedAt time.Time
	// ready counts each Deployment's ready pods, and due how many pods it has yet to make for its own sake.
	ready, due map[string]int
	// moved has the pods that stand in for evicted ones, since the load last changed.
	moved     map[types.UID]bool
	evictions int
	faults    []string
}

func watchFleet(t testing.TB, client kubernetes.Interface) *fleet {
	f := &fleet{t: t, client: client, vcpus: map[string]int64{}, ready: map[string]int{}, due: map[string]int{}}
	factory := informers.NewSharedInformerFactory(client, 0)
	for _, informer := range []cache.SharedIndexInformer{factory.Core().V1().Nodes().Informer(), factory.Core().V1().Pods().Informer()} {
		_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
			AddFunc: func(after any) { f.note(nil, after) }, UpdateFunc: f.note, DeleteFunc: func(before any) { f.note(before, nil) },
		})
		require.NoError(t, err)
	}
	factory.Start(t.Context().Done())
	factory.WaitForCacheSync(t.Context().Done())
	return f
}

func (f *fleet) note(before, after any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if node, is := after.(*corev1.Node); is && before == nil {
		f.vcpus[node.Name], f.changedAt = node.Status.Capacity.Cpu().Value(), time.Now()
	} else if node, is := before.(*corev1.Node); is && after == nil {
		f.changedAt = time.Now()
		delete(f.vcpus, node.Name)
	}
	was, _ := before.(*corev1.Pod)
	is, _ := after.(*corev1.Pod)
	if is != nil && podServes(is) {
		f.ready[is.Labels["app"]]++
	}
	if was != nil && podServes(was) {
		if f.ready[was.Labels["app"]]--; f.ready[was.Labels["app"]] == 0 {
			f.faults = append(f.faults, was.Name+" was the last ready pod of its service")
		}
	}
	switch {
	case was == nil && is != nil:
		f.due[is.Labels["app"]]--
		f.moved[is.UID] = f.due[is.Labels["app"]] < 0
	case was != nil && is == nil && pods.Condition(was, corev1.DisruptionTarget).Reason == "EvictionByEvictionAPI":
		if f.evictions++; f.moved[was.UID] {
			f.faults = append(f.faults, was.Name+" was moved twice")
		}
	}
}

// runAt gives each Deployment a part of its replicas, and returns what is paid for each vCPU requested once the fleet is at rest.
func (f *fleet) runAt(job job, divisor int) float64 {
	f.mu.Lock()
	f.moved, f.changedAt = map[types.UID]bool{}, time.Now()
	for i, replicas := range job.replicas {
		if divisor == 1 {
			f.due[fmt.Sprint("app-", i)] = replicas
		}
	}
	f.mu.Unlock()
	requested := 0
	for i, replicas := range job.replicas {
		f.deploy(fmt.Sprint("app-", i), replicas/divisor, job.millicores[i])
		requested += replicas / divisor * job.millicores[i]
	}
	var paid int64
	testbed.AwaitWithin(f.t, 10*time.Minute, testbed.Tick, "a fleet at rest", func(context.Context) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		for i, replicas := range job.replicas {
			if name := fmt.Sprint("app-", i); f.ready[name] != replicas/divisor {
				return fmt.Errorf("%s has %d ready pods", name, f.ready[name])
			}
		}
		if time.Since(f.changedAt) < standstill {
			return fmt.Errorf("the Nodes last changed at %s", f.changedAt)
		}
		for _, vcpus := range f.vcpus {
			paid += vcpus
		}
		f.t.Logf("%d nodes with %d vCPUs for %d millicores, after %d evictions", len(f.vcpus), paid, requested, f.evictions)
		return nil
	})
	return float64(1000*paid) / float64(requested)
}

func (f *fleet) deploy(name string, replicas, millicores int) {
	labels := map[string]string{"app": name}
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{Replicas: new(int32(replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(int64(millicores), resource.DecimalSI)},
			}}}},
		}},
	}
	deployments := f.client.AppsV1().Deployments(metav1.NamespaceDefault)
	_, err := deployments.Update(f.t.Context(), deployment, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		_, err = deployments.Create(f.t.Context(), deployment, metav1.CreateOptions{})
	}
	require.NoError(f.t, err)
}

// verdict returns the number of evictions.
func (f *fleet) verdict() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	require.Empty(f.t, f.faults)
	return f.evictions
}
