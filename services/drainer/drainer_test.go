package drainer_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/servicetest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/services/drainer"
)

var retired = &v1.NodeRetired{Reason: v1.NodeRetired_OUTDATED}

func addNode(f *servicetest.Fixture) string {
	node := f.AddMachine()
	f.Register(node)
	f.Record(node, &v1.NodeJoined{}, &v1.NodeReady{}, &v1.NodeAvailable{})
	return node
}

func newDrainer(cluster kube.Cluster, config *configv1.Cluster) loop.Service {
	return drainer.New(cluster, config, nil)
}

// withNode runs the drainer on a group of one node, which runs two pods of the Deployment shop. They ask for no successors.
func withNode(t *testing.T, strategy *v1.NodeGroupDeploymentStrategy, test func(f *servicetest.Fixture, node string)) {
	servicetest.Run(t, newDrainer, grouptest.Spec(1, strategy), func(f *servicetest.Fixture) {
		node := addNode(f)
		f.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 2, selector: {matchLabels: {app: shop}},
			template: {metadata: {labels: {app: shop}, annotations: {drover.dev/successor-first: "false"}}, spec: {containers: [{name: main, image: shop}]}}}}`)
		require.Equal(f, 2, running(f, node))
		require.Empty(f, f.Recorded())
		test(f, node)
	})
}

func setBudget(f *servicetest.Fixture, maxUnavailable int) {
	f.Apply(fmt.Sprintf(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: shop},
		spec: {maxUnavailable: %d, selector: {matchLabels: {app: shop}}}}`, maxUnavailable))
}

// running counts the node's pods that nobody has asked to go.
func running(f *servicetest.Fixture, node string) (count int) {
	for _, pod := range f.Cluster.Pods() {
		if pod.Spec.NodeName == node && pod.DeletionTimestamp == nil {
			count++
		}
	}
	return count
}

func cordoned(f *servicetest.Fixture) bool { return f.Cluster.Nodes()[0].Spec.Unschedulable }

func TestANodeIsDrainedOnlyOnceItsPodsAreGone(t *testing.T) {
	withNode(t, nil, func(f *servicetest.Fixture, node string) {
		f.Record(node, retired)
		assert.Equal(f, []string{"DrainStarted", "WorkloadsMoving"}, f.Recorded())
		assert.True(f, cordoned(f))
		assert.Zero(f, running(f, node))

		f.Pass(servicetest.PodStopTime - time.Second)
		assert.NotContains(f, f.Recorded(), "NodeDrained")
		f.Pass(time.Second)
		assert.Equal(f, []string{"NodeDrained"}, f.Recorded())
	})
}

func TestABudgetHoldsADrainAndIsNamedOnce(t *testing.T) {
	withNode(t, nil, func(f *servicetest.Fixture, node string) {
		setBudget(f, 0)
		f.Record(node, retired)
		f.Pass(24 * time.Hour)
		assert.Equal(f, []string{"DrainStarted", "WorkloadsMoving", "DrainBlocked"}, f.Recorded())
		assert.Equal(f, "default/shop", f.Group().Node(node).Drain.Blocker.GetBudget())
		assert.Equal(f, 2, running(f, node))

		setBudget(f, 1)
		f.Pass(time.Hour)
		assert.Equal(f, 1, running(f, node), "the first successor has no node, so the budget allows no more")
	})
}

func TestOnlyATimeoutThatSaysSoDeletesPodsPastTheirBudget(t *testing.T) {
	for policy, left := range map[v1.NodeGroupDeploymentStrategy_DrainTimeoutPolicy]int{
		v1.NodeGroupDeploymentStrategy_DELETE_PODS: 0, v1.NodeGroupDeploymentStrategy_HALT: 2,
	} {
		t.Run(policy.String(), func(t *testing.T) {
			withNode(t, &v1.NodeGroupDeploymentStrategy{DrainTimeout: durationpb.New(time.Minute), OnDrainTimeout: policy}, func(f *servicetest.Fixture, node string) {
				setBudget(f, 0)
				f.Record(node, retired)
				f.Pass(time.Minute - time.Second)
				assert.NotContains(f, f.Recorded(), "DrainTimedOut")
				assert.Equal(f, 2, running(f, node))
				f.Pass(time.Second)
				assert.Contains(f, f.Recorded(), "DrainTimedOut")
				assert.Equal(f, left, running(f, node))
			})
		})
	}
}

func TestADrainThatIsCalledOffLiftsItsCordon(t *testing.T) {
	withNode(t, nil, func(f *servicetest.Fixture, node string) {
		setBudget(f, 0)
		f.Record(node, retired)
		require.True(f, cordoned(f))
		f.Record(node, &v1.NodeReinstated{})
		assert.Equal(f, []string{"DrainStarted", "WorkloadsMoving", "NodeUncordoned"}, f.Recorded())
		assert.False(f, cordoned(f))
	})
}

func TestNothingIsEvictedUnderTheBrakeOrWaitedForOnALostMachine(t *testing.T) {
	withNode(t, nil, func(f *servicetest.Fixture, node string) {
		f.Record(node, retired, &v1.NodeUnhealthy{}, &v1.RepairBraked{})
		f.Pass(time.Hour)
		assert.Empty(f, f.Recorded())
		assert.False(f, cordoned(f))

		f.Record(node, &v1.MachineLost{})
		assert.Equal(f, []string{"NodeDrained"}, f.Recorded())
		assert.Equal(f, 2, running(f, node))
	})
}

// slowHandler has the pods' handler lag behind their cache, as a busy informer's does.
type slowHandler struct{ kube.Cluster }

func (c slowHandler) WatchPods(ctx context.Context, changed kube.Handler[*corev1.Pod]) (kube.Cache[*corev1.Pod], error) {
	return c.Cluster.WatchPods(ctx, func(before, after *corev1.Pod) {
		if after != nil && after.DeletionTimestamp != nil {
			<-time.After(time.Second)
		}
		changed(before, after)
	})
}

func busyDrainer(cluster kube.Cluster, config *configv1.Cluster) loop.Service {
	return newDrainer(slowHandler{cluster}, config)
}

func TestTheLastPodStaysWhileOnlyTheCacheKnowsThatTheOtherIsGoing(t *testing.T) {
	servicetest.Run(t, busyDrainer, grouptest.Spec(1, nil), func(f *servicetest.Fixture) {
		node := addNode(f)
		f.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 2, strategy: {type: Recreate}, selector: {matchLabels: {app: shop}},
			template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: main, image: shop}]}}}}`)
		f.Record(node, retired)
		// Any change of a budget has the drainer decide again.
		setBudget(f, 2)
		f.Pass(time.Minute)
		assert.Equal(f, 1, running(f, node))
	})
}

func TestAnEvictedPodOnANodeThatStaysAfterAllStandsInForNoOther(t *testing.T) {
	servicetest.Run(t, busyDrainer, grouptest.Spec(2, nil), func(f *servicetest.Fixture) {
		one, two := addNode(f), addNode(f)
		f.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 2, selector: {matchLabels: {app: shop}},
			template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: main, image: shop, resources: {requests: {cpu: 3}}}]}}}}`)
		f.Record(one, retired)
		require.Zero(f, running(f, one))
		f.Record(one, &v1.NodeReinstated{})
		f.Record(two, retired)
		f.Pass(3 * time.Second)
		assert.Equal(f, 1, running(f, two))
	})
}
