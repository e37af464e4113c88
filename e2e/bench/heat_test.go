package bench_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
)

// heat is one contestant's turn, on a control plane of its own.
type heat struct {
	contestant

	t       testing.TB
	plane   *testbed.AuditedControlPlane
	referee *referee
}

// contest has both sides do a job in each round. They take turns to go first, so that a drift favours neither.
func contest(b *testing.B, job func(*heat) effort) (drover, baseline efforts) {
	testbed.Drover(b)
	baselineBinary(b)
	turns := []func(){
		func() { baseline = append(baseline, runHeat(b, "baseline", startBaselineSide, job)) },
		func() { drover = append(drover, runHeat(b, "Drover", startDroverSide, job)) },
	}
	for b.Loop() {
		for _, turn := range turns {
			turn()
		}
		slices.Reverse(turns)
	}
	return drover, baseline
}

func runHeat[C contestant](b *testing.B, name string, start func(testing.TB, string) C, job func(*heat) effort) effort {
	ctx, cancel := context.WithCancel(b.Context())
	t := &heatScope{TB: b, ctx: ctx}
	defer t.cleanUp()
	defer cancel()
	plane := testbed.StartAuditedControlPlane(t)
	h := &heat{t: t, plane: plane, referee: startReferee(t, plane.Client), contestant: start(t, plane.AuditedKubeconfig)}
	awaitCalm(h.t, h.plane.ControlPlane)
	e := job(h)
	b.Logf("%s: %s", name, e)
	return e
}

// heatScope ends a heat's processes with the heat, and not with the benchmark.
type heatScope struct {
	testing.TB

	ctx      context.Context
	cleanups []func()
}

func (s *heatScope) Context() context.Context { return s.ctx }
func (s *heatScope) Cleanup(cleanup func())   { s.cleanups = append(s.cleanups, cleanup) }

func (s *heatScope) cleanUp() {
	for _, cleanup := range slices.Backward(s.cleanups) {
		cleanup()
	}
}

// awaitCalm waits until the API server has finished what came before, which would otherwise be timed with the job.
func awaitCalm(t testing.TB, plane *testbed.ControlPlane) {
	const span = 500 * time.Millisecond
	testbed.Await(t, "the API server to calm down", func(context.Context) error {
		before := plane.APIServerCPUSpent(t)
		time.Sleep(span)
		if spent := plane.APIServerCPUSpent(t) - before; spent > span/5 {
			return fmt.Errorf("it spent %v in %v", spent, span)
		}
		return nil
	})
}

// measure times a job until the referee sees it finished. CPU and requests count until the contestant is done too.
func (h *heat) measure(begin func(), finished func(score) bool) effort {
	return h.meter(func() time.Time {
		finishedAt := h.referee.oversee(begin, finished)
		h.awaitDone()
		return finishedAt
	})
}

func (h *heat) meter(work func() (finishedAt time.Time)) effort {
	own, apiServer, began := h.cpuSpent(), h.plane.APIServerCPUSpent(h.t), time.Now()
	e := effort{took: work().Sub(began), cpu: h.cpuSpent(), apiServerCPU: h.plane.APIServerCPUSpent(h.t) - apiServer}
	for name := range own {
		e.cpu[name] -= own[name]
	}
	e.requests = h.plane.Requests(h.t, began)
	load, err := os.ReadFile("/proc/loadavg")
	require.NoError(h.t, err)
	e.load, _, _ = strings.Cut(string(load), " ")
	return e
}

var workloadSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}

// deploy creates pods of which podsPerNode fill a node.
func (h *heat) deploy(pods int) {
	_, err := h.plane.Client.AppsV1().Deployments(metav1.NamespaceDefault).Create(h.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: appsv1.DeploymentSpec{Replicas: new(int32(pods)), Selector: workloadSelector, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: workloadSelector.MatchLabels},
			Spec: corev1.PodSpec{NodeSelector: map[string]string{kube.LabelGroup: contestGroup}, Containers: []corev1.Container{{
				Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("700m")}},
			}}},
		}},
	}, metav1.CreateOptions{})
	require.NoError(h.t, err)
}

// fill brings up so many full nodes, with a budget that lets a tenth of the pods be away.
func (h *heat) fill(nodes int) {
	pods := nodes * podsPerNode
	h.referee.oversee(func() { h.grow(nodes) }, func(s score) bool { return s.servingNodes == nodes })
	h.awaitDone()
	h.referee.oversee(func() { h.deploy(pods) }, func(s score) bool { return s.servingPods == pods })
	budgets := h.plane.Client.PolicyV1().PodDisruptionBudgets(metav1.NamespaceDefault)
	_, err := budgets.Create(h.t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: workloadSelector, MaxUnavailable: new(intstr.FromString("10%"))},
	}, metav1.CreateOptions{})
	require.NoError(h.t, err)
	testbed.Await(h.t, "the budget's status", func(ctx context.Context) error {
		budget, err := budgets.Get(ctx, "web", metav1.GetOptions{})
		if err == nil && int(budget.Status.DisruptionsAllowed) != pods/10 {
			err = fmt.Errorf("it is %v", budget.Status)
		}
		return err
	})
	awaitCalm(h.t, h.plane.ControlPlane)
}
