package observer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/servicetest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/services/observer"
)

func setReady(f *servicetest.Fixture, name string, status corev1.ConditionStatus) {
	require.NoError(f, f.Cluster.UpdateNode(name, func(node *corev1.Node) {
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status, LastTransitionTime: metav1.Now()}}
	}))
	f.Pass(0)
}

// withNodes runs the observer on so many available nodes.
func withNodes(t *testing.T, count int, test func(f *servicetest.Fixture, nodes []string)) {
	servicetest.Run(t, observer.New, grouptest.Spec(count, nil), func(f *servicetest.Fixture) {
		nodes := make([]string, count)
		for i := range nodes {
			nodes[i] = f.AddMachine()
			f.Register(nodes[i])
			require.Equal(f, []string{"NodeJoined", "NodeReady", "NodeAvailable"}, f.Recorded())
		}
		test(f, nodes)
	})
}

func TestMinReadyStartsAgainWhenANodeFlaps(t *testing.T) {
	servicetest.Run(t, observer.New, grouptest.Spec(1, &v1.NodeGroupDeploymentStrategy{MinReady: durationpb.New(time.Minute)}), func(f *servicetest.Fixture) {
		node := f.AddMachine()
		f.Register(node)
		f.Pass(30 * time.Second)
		setReady(f, node, corev1.ConditionFalse)
		setReady(f, node, corev1.ConditionTrue)
		f.Pass(time.Minute - time.Second)
		assert.Equal(f, []string{"NodeJoined", "NodeReady", "NodeNotReady", "NodeReady"}, f.Recorded())
		f.Pass(time.Second)
		assert.Equal(f, []string{"NodeAvailable"}, f.Recorded())
	})
}

func TestAMachineThatNeverJoinsFailsAtItsStartupTimeout(t *testing.T) {
	servicetest.Run(t, observer.New, grouptest.Spec(1, &v1.NodeGroupDeploymentStrategy{StartupTimeout: durationpb.New(time.Minute)}), func(f *servicetest.Fixture) {
		node := f.AddMachine()
		f.Pass(time.Minute - time.Second)
		assert.Empty(f, f.Recorded())
		f.Pass(time.Second)
		assert.Equal(f, []string{"NodeFailed"}, f.Recorded())
		assert.Equal(f, "its machine has not joined the cluster after 1m0s", f.Group().Node(node).Failure)
	})
}

func TestRepairIsDueOnlyIfANodeStaysUnhealthyUntilItsTimeout(t *testing.T) {
	withNodes(t, 3, func(f *servicetest.Fixture, nodes []string) {
		setReady(f, nodes[0], corev1.ConditionFalse)
		timeout := time.Until(f.Group().Node(nodes[0]).Health.DueAt)
		f.Pass(timeout - time.Second)
		setReady(f, nodes[0], corev1.ConditionTrue)
		assert.Equal(f, []string{"NodeNotReady", "NodeUnhealthy", "NodeReady", "NodeHealthy"}, f.Recorded())

		setReady(f, nodes[0], corev1.ConditionFalse)
		f.Pass(timeout - time.Second)
		assert.NotContains(f, f.Recorded(), "RepairDue")
		f.Pass(time.Second)
		assert.Equal(f, []string{"RepairDue"}, f.Recorded())
	})
}

func TestTheBrakeHoldsRepairWhileEveryNodeIsUnreachable(t *testing.T) {
	withNodes(t, 2, func(f *servicetest.Fixture, nodes []string) {
		setReady(f, nodes[0], corev1.ConditionUnknown)
		setReady(f, nodes[1], corev1.ConditionUnknown)
		f.Pass(24 * time.Hour)
		assert.NotContains(f, f.Recorded(), "RepairDue")
		assert.Equal(f, 2, f.Group().Count(f.Group().Braked))

		setReady(f, nodes[0], corev1.ConditionTrue)
		assert.NotContains(f, f.Recorded(), "RepairDue", "the timer starts again")
		f.Pass(time.Hour)
		assert.Equal(f, []string{"RepairDue"}, f.Recorded())
	})
}

func TestANodeOfAnotherMachineSaysNothingOfOurs(t *testing.T) {
	servicetest.Run(t, observer.New, grouptest.Spec(1, nil), func(f *servicetest.Fixture) {
		name := f.Group().NewNodeName(time.Now())
		f.Record(name, &v1.NodeRequested{Revision: 1}, &v1.MachineCreated{ProviderId: "test://another"})
		f.Register(name)
		assert.Empty(f, f.Recorded())
	})
}

func TestAHeartbeatWritesNothing(t *testing.T) {
	withNodes(t, 1, func(f *servicetest.Fixture, nodes []string) {
		f.Pass(time.Minute)
		require.NoError(f, f.Cluster.UpdateNode(nodes[0], func(node *corev1.Node) { node.Status.Conditions[0].LastHeartbeatTime = metav1.Now() }))
		f.Pass(time.Hour)
		assert.Empty(f, f.Recorded())
	})
}
