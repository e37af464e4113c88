package simulation

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	openPair = "fixed_node_count: 2"
	mlPair   = openPair + ", project: ml"
	slowCall = 10 * time.Second
)

var errMayNot = apierrors.NewForbidden(schema.GroupResource{Resource: "validatingadmissionpolicies"}, "", errors.New("no role allows it"))

// policyGate counts and breaks the calls about policies.
type policyGate struct {
	kube.Cluster

	// forbidden refuses every call, slow delays it, and unanswered lets a write happen and never return.
	forbidden, slow, unanswered atomic.Bool
	calls                       atomic.Int64
}

func (w *world) gatePolicies(forbidden bool) *policyGate {
	w.stopDrover()
	gate := &policyGate{Cluster: w.network.Cluster}
	gate.forbidden.Store(forbidden)
	w.network.Cluster = gate
	w.startDrover(w.log)
	return gate
}

func (g *policyGate) call(do func() error) error {
	g.calls.Add(1)
	if g.forbidden.Load() {
		return errMayNot
	}
	if g.slow.Load() {
		<-time.After(slowCall)
	}
	return do()
}

func (g *policyGate) WatchTenancy(ctx context.Context, changed func(string)) error {
	return g.call(func() error { return g.Cluster.WatchTenancy(ctx, changed) })
}

func (g *policyGate) PutTenancy(ctx context.Context, policy kube.TenancyPolicy) error {
	err := g.call(func() error { return g.Cluster.PutTenancy(ctx, policy) })
	if g.unanswered.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	return err
}

func (g *policyGate) DeleteTenancy(ctx context.Context, installation, groupID string) error {
	return g.call(func() error { return g.Cluster.DeleteTenancy(ctx, installation, groupID) })
}

func podIn(namespace, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: probe, namespace: %s, labels: {app: probe}},
		spec: {terminationGracePeriodSeconds: 0, containers: [{name: main, image: app}], %s}}`, namespace, spec)
}

// takes reports whether a pod gets onto a node of the group.
func (p *pool) takes(namespace, spec string) bool {
	p.Helper()
	manifest := podIn(namespace, fmt.Sprintf("nodeSelector: {%s: %s}, %s", kube.LabelGroupID, p.id, spec))
	if _, err := p.cluster.Apply(manifest); err != nil {
		require.ErrorContains(p, err, fmt.Sprintf("the nodes of group %q belong to project", p.name))
		return false
	}
	placed := p.pods("probe")[0].Spec.NodeName != ""
	_, err := p.cluster.Delete(manifest)
	require.NoError(p, err)
	return placed
}

// assertTenants checks the Nodes' taints and labels, and who gets onto them by each way.
func (p *pool) assertTenants(project string, admitted ...string) {
	p.Helper()
	var taints []corev1.Taint
	if project != "" {
		taints = append(taints, kube.TenancyTaint(project))
	}
	for _, node := range p.nodes() {
		assert.ElementsMatch(p, taints, node.Spec.Taints)
		assert.Equal(p, project, node.Labels[kube.LabelProject])
	}
	assert.Equal(p, project == "", p.takes("ml", ""), "without a toleration")
	for _, way := range []string{"tolerations: [{operator: Exists}]", "nodeName: " + p.nodeNames()[0]} {
		var got []string
		for _, namespace := range everyNamespace {
			if p.takes(namespace, way) {
				got = append(got, namespace)
			}
		}
		assert.ElementsMatch(p, admitted, got, way)
	}
}

var everyNamespace = []string{"ml", "lab", "shop", "kube-system"}

var tenancies = map[string]struct {
	spec, project string
	admitted      []string
}{
	"open":          {openPair, "", everyNamespace},
	"local":         {mlPair + ", share_settings: {share_type: LOCAL}", "ml", []string{"ml", "kube-system"}},
	"specific":      {mlPair + ", share_settings: {share_type: SPECIFIC_PROJECTS, projects: [lab]}", "ml", []string{"ml", "lab", "kube-system"}},
	"organization":  {mlPair + ", share_settings: {share_type: ORGANIZATION}", "ml", everyNamespace},
	"another owner": {openPair + ", project: lab", "lab", []string{"lab", "kube-system"}},
}

func TestEachTenancyChangesToEachOtherInPlaceAndEvictsNothing(t *testing.T) {
	const newNodesOnly = ", strategy: {metadata_updates: NEW_NODES}"
	for fromName, from := range tenancies {
		for toName, to := range tenancies {
			t.Run(fromName+" to "+toName, func(t *testing.T) {
				scenario(t, func(w *world) {
					gpu := w.ready("gpu", from.spec+newNodesOnly)
					gpu.assertTenants(from.project, from.admitted...)
					for _, namespace := range from.admitted {
						w.kubectl(fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: old, namespace: %s}, spec: {%s}}`,
							namespace, podTemplate("old", []string{"tolerations: [{operator: Exists}]"})))
					}
					nodes, pods := gpu.nodeNames(), w.pods("old")
					require.Equal(w, 2*len(from.admitted), w.servingPods("old"))

					gpu.apply(to.spec + newNodesOnly)
					gpu.converge()
					gpu.assertTenants(to.project, to.admitted...)
					w.pass(time.Hour)
					assert.Equal(w, nodes, gpu.nodeNames())
					assert.Equal(w, pods, w.pods("old"))
				})
			})
		}
	}
}

func TestAMachineIsCreatedAfterThePolicyAndRegistersWithTheTaint(t *testing.T) {
	scenario(t, func(w *world) {
		began := time.Now()
		w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			assert.Len(w, w.cluster.TenancyPolicies(), 1)
			assert.GreaterOrEqual(w, time.Since(began), kube.PolicyLag)
			assert.Equal(w, []corev1.Taint{kube.TenancyTaint("ml")}, kube.Taints(request.Taints))
			assert.Equal(w, "ml", request.Labels[kube.LabelProject])
			return w.cloud.Provider.Create(ctx, request)
		})
		gpu := w.ready("gpu", mlPair)
		assert.Equal(w, []string{"ml"}, gpu.await("TenancyEnforced").GetTenancyEnforced().GetNamespaces())
	})
}

func TestANodeThatBootsDuringAChangeGetsTheNewProject(t *testing.T) {
	scenario(t, func(w *world) {
		gpu := w.create("gpu", mlPair)
		gpu.await("MachineCreated")
		gpu.apply(openPair + ", project: lab")
		gpu.converge()
		gpu.assertTenants("lab", "lab", "kube-system")
	})
}

func TestAGroupWhosePrefixStartsTheSameStaysOpen(t *testing.T) {
	scenario(t, func(w *world) {
		gpu := w.ready("gpu", mlPair)
		w.ready(gpu.state().NodePrefix, openPair).assertTenants("", everyNamespace...)
	})
}

func TestWhatSomebodyChangesIsPutBackAndAtRestNothingIsAsked(t *testing.T) {
	scenario(t, func(w *world) {
		gate := w.gatePolicies(false)
		gpu := w.ready("gpu", mlPair)
		version, policies := gpu.state().Version, w.cluster.TenancyPolicies()
		edited := policies[0]
		edited.Namespaces = everyNamespace
		for range 2 {
			require.NoError(w, w.cluster.PutTenancy(w.Context(), edited))
			w.pass(0)
			assert.Equal(w, policies, w.cluster.TenancyPolicies())
			require.NoError(w, w.cluster.DeleteTenancy(w.Context(), "test", gpu.id))
			w.pass(0)
			assert.Equal(w, policies, w.cluster.TenancyPolicies())
			w.editNode(gpu.nodeNames()[0], func(node *corev1.Node) { node.Spec.Taints = nil })
			w.editNode(gpu.nodeNames()[1], func(node *corev1.Node) { node.Spec.Taints[0].Value = "shop" })
			w.editNode(gpu.nodeNames()[1], func(node *corev1.Node) { delete(node.Labels, kube.LabelProject) })
			gpu.assertTenants("ml", "ml", "kube-system")
		}
		calls := gate.calls.Load()
		w.pass(time.Hour)
		assert.Equal(w, calls, gate.calls.Load())
		assert.Equal(w, version, gpu.state().Version)
	})
}

func TestWithoutThePermissionOnlyAGroupThatNeedsAPolicyWaits(t *testing.T) {
	scenario(t, func(w *world) {
		gate := w.gatePolicies(true)
		w.ready("web", openPair)
		w.ready("shared", tenancies["organization"].spec)
		w.pass(time.Hour)
		assert.EqualValues(w, 1, gate.calls.Load())

		gpu, reopened := w.create("gpu", mlPair), w.create("reopened", mlPair)
		w.pass(time.Hour)
		assert.Contains(w, gpu.waitsFor("TenancyPending"), "no role allows it")
		assert.Len(w, gpu.events("TenancyFailed"), 1)
		assert.Empty(w, gpu.machines())
		reopened.apply(openPair)
		reopened.converge()

		gate.forbidden.Store(false)
		gpu.converge()
		assert.Empty(w, gpu.state().Waits())
		assert.Len(w, gpu.events("NodeRequested"), 2)
		gpu.assertTenants("ml", "ml", "kube-system")
	})
}

func TestNoMachineIsMadeWhileADeletedPolicyCannotBePutBack(t *testing.T) {
	scenario(t, func(w *world) {
		gate := w.gatePolicies(false)
		gpu := w.ready("gpu", mlPair)
		gate.forbidden.Store(true)
		require.NoError(w, w.cluster.DeleteTenancy(w.Context(), "test", gpu.id))
		gpu.await("TenancyFailed")
		gpu.apply("fixed_node_count: 3, project: ml")
		w.pass(time.Hour)
		assert.Len(w, gpu.machines(), 2)

		gate.forbidden.Store(false)
		gpu.converge()
		assert.Empty(w, gpu.state().Waits())
	})
}

func TestTheTaintStaysUntilThePolicyIsGone(t *testing.T) {
	scenario(t, func(w *world) {
		gate := w.gatePolicies(false)
		gpu := w.ready("gpu", mlPair)
		gate.forbidden.Store(true)
		gpu.apply(openPair)
		gpu.await("TenancyFailed")
		gpu.assertTenants("ml", "ml", "kube-system")
		gate.forbidden.Store(false)
		gpu.converge()
		gpu.assertTenants("", everyNamespace...)
	})
}

func TestAnOpenGroupShedsAPolicyAndATaintThatLandLate(t *testing.T) {
	scenario(t, func(w *world) {
		gate := w.gatePolicies(false)
		gpu := w.ready("gpu", mlPair)
		late := w.cluster.TenancyPolicies()[0]
		gpu.apply(openPair)
		gpu.converge()

		gate.slow.Store(true)
		require.NoError(w, w.cluster.PutTenancy(w.Context(), late))
		w.pass(time.Second)
		w.editNode(gpu.nodeNames()[0], func(node *corev1.Node) { node.Spec.Taints = []corev1.Taint{kube.TenancyTaint("ml")} })
		w.pass(time.Second)
		require.NotEmpty(w, gpu.nodes()[0].Spec.Taints)
		// The watch sees the deletion as one more change, which may be answered with a second call.
		w.pass(2 * slowCall)
		gpu.assertTenants("", everyNamespace...)
	})
}

func TestTenancyIsNotEnforcedUntilEveryNodeHasTheTaint(t *testing.T) {
	scenario(t, func(w *world) {
		gpu := w.ready("gpu", openPair)
		w.network.down.Store(true)
		gpu.apply(mlPair)
		w.pass(time.Minute)
		assert.Contains(w, gpu.waitsFor("TenancyPending"), "the taints of Node "+gpu.state().NodePrefix)
		assert.Len(w, gpu.events("TenancyFailed"), 1)
		assert.Empty(w, gpu.events("TenancyEnforced"))
		w.network.down.Store(false)
		gpu.converge()
		gpu.assertTenants("ml", "ml", "kube-system")
	})
}

func TestAPolicyThatWasWrittenAndNotRecordedFollowsTheSpec(t *testing.T) {
	for name, next := range tenancies {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				gate := w.gatePolicies(false)
				gpu := w.ready("gpu", openPair)
				gate.unanswered.Store(true)
				gpu.apply(tenancies["local"].spec)
				w.pass(time.Second)
				w.kill("provisioner")
				require.Len(w, w.cluster.TenancyPolicies(), 1)
				require.Empty(w, gpu.events("TenancyEnforced"))

				gate.unanswered.Store(false)
				gpu.apply(next.spec)
				w.start("provisioner")
				w.pass(kube.PolicyLag)
				gpu.converge()
				gpu.assertTenants(next.project, next.admitted...)
			})
		})
	}
}

func TestADeletedGroupsPolicyGoesAfterItsNodes(t *testing.T) {
	scenario(t, func(w *world) {
		gpu := w.ready("gpu", openPair)
		w.deploy("web", 2)
		w.budget("web", 0)
		gpu.apply(mlPair)
		gpu.converge()
		stray := gpu.nodes()[0].DeepCopy()
		stray.Name = gpu.leak("stray", "test", false)
		require.NoError(w, w.cluster.CreateNode(w.Context(), stray))
		w.pass(w.settings().GetMachines().GetPollInterval().AsDuration())

		gpu.delete(false)
		gpu.await("DrainBlocked")
		assert.Len(w, w.cluster.TenancyPolicies(), 1)
		gpu.delete(true)
		gpu.await("NodeGroupDeleted")
		assert.Len(w, w.cluster.TenancyPolicies(), 1, "a stray machine still has a Node")

		w.kill("provisioner")
		require.NoError(w, w.cluster.DeleteNode(w.Context(), w.node(stray.Name)))
		w.start("provisioner")
		w.pass(0)
		assert.Empty(w, w.cluster.TenancyPolicies())
	})
}

func TestAnAbandonedGroupsNodesLoseThePolicyAndKeepTheTaint(t *testing.T) {
	scenario(t, func(w *world) {
		gpu := w.ready("gpu", mlPair+", deletion_policy: ABANDON")
		gpu.delete(false)
		gpu.await("NodeGroupDeleted")
		gpu.assertTenants("ml", everyNamespace...)
	})
}

func TestNewSystemNamespacesApplyAfterARestart(t *testing.T) {
	scenario(t, func(w *world) {
		gpu := w.ready("gpu", mlPair)
		w.stopDrover()
		w.settings().SystemNamespaces = []string{"shop"}
		w.startDrover(w.log)
		gpu.assertTenants("ml", "ml", "shop")
	})
}

func TestPoliciesOfOtherInstallationsAndUnknownGroupsAreLeftAlone(t *testing.T) {
	scenario(t, func(w *world) {
		gpu := w.ready("gpu", openPair)
		foreign := []kube.TenancyPolicy{
			{Installation: "other", GroupID: gpu.id, NodePrefix: "a", Namespaces: []string{"shop"}},
			{Installation: "test", GroupID: "unknown", NodePrefix: "b", Namespaces: []string{"shop"}},
		}
		for _, policy := range foreign {
			require.NoError(w, w.cluster.PutTenancy(w.Context(), policy))
		}
		w.pass(time.Minute)
		gpu.apply(mlPair)
		assert.Contains(w, gpu.await("TenancyFailed").GetTenancyFailed().GetMessage(), `installation "other"`)
		gpu.delete(false)
		gpu.await("NodeGroupDeleted")
		assert.Equal(w, foreign, w.cluster.TenancyPolicies())
	})
}
