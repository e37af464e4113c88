package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	atomicClass = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
	checkClass  = "check-capacity.autoscaling.x-k8s.io"
)

// request asks for pods that need a node each. Parameters are pairs of a name and a value.
func (l *lens) request(name, class string, count int32, parameters ...string) {
	object := metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()}
	main := corev1.Container{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("3")}}}
	l.change(l.templates.store.Add, &corev1.PodTemplate{ObjectMeta: object, Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{main}}}})
	spec := kube.ProvisioningRequestSpec{
		ProvisioningClassName: class, PodSets: []kube.PodSet{{PodTemplateRef: corev1.LocalObjectReference{Name: name}, Count: count}}, Parameters: map[string]string{},
	}
	for i := 0; i < len(parameters); i += 2 {
		spec.Parameters[parameters[i]] = parameters[i+1]
	}
	l.change(l.requests.store.Add, &kube.ProvisioningRequest{ObjectMeta: object, Spec: spec})
	l.w.pass(time.Second)
}

// holds lists the request's conditions that are true.
func (l *lens) holds(name string) (kinds []string) {
	for _, condition := range l.requests.Get("default/" + name).Status.Conditions {
		if condition.Status == metav1.ConditionTrue {
			kinds = append(kinds, condition.Type)
		}
	}
	return kinds
}

func (l *lens) answer(name string) string {
	return meta.FindStatusCondition(l.requests.Get("default/"+name).Status.Conditions, "Provisioned").Message
}

func consuming(request string) string {
	return "annotations: {autoscaling.x-k8s.io/consume-provisioning-request: " + request + "}"
}

var provisioned, failed = []string{"Accepted", "Provisioned"}, []string{"Accepted", "Failed"}

func TestARequestsNodesComeTogetherAndAreKeptForItsPods(t *testing.T) {
	scenario(t, func(w *world) {
		l := w.withLens()
		p := w.ready("gpu", "autoscaling: {max_node_count: 10, scale_in_delay: 1m}")

		l.request("train", atomicClass, 8)
		assert.Equal(t, []string{"Accepted"}, l.holds("train"))
		l.restart()
		w.pass(9 * time.Minute)

		assert.Equal(t, provisioned, l.holds("train"))
		assert.Equal(t, "it is booked for ProvisioningRequest default/train", p.state().Nodes[0].StaysBecause)
		w.deploy("train", 6, asking("cpu: 3"), consuming("train"))
		assert.Equal(t, 6, w.servingPods("train"))
		assert.Equal(t, []int64{8}, p.targets())
		w.pass(3 * time.Minute)
		assert.Equal(t, append(provisioned, "BookingExpired"), l.holds("train"))
		assert.Equal(t, []int64{8, 6}, p.targets())
	})
}

func TestARequestBeyondTheQuotaFailsAndLeavesNoNode(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		t.Run(map[bool]string{false: "plainly", true: "with restarts"}[restarts], func(t *testing.T) {
			scenario(t, func(w *world) {
				l := w.withLens()
				p := w.ready("gpu", upToTen)
				require.NoError(t, w.cloud.SetQuota(new(int64(5))))

				l.request("train", atomicClass, 8)
				w.deploy("train", 8, asking("cpu: 64"), consuming("train"))
				for range 12 {
					if w.pass(10 * time.Second); restarts {
						l.restart()
					}
				}

				assert.Equal(t, failed, l.holds("train"))
				assert.Contains(t, l.answer("train"), "it is out of stock")
				assert.Empty(t, p.machines())
				require.NoError(t, w.cloud.SetQuota(nil))
				w.pass(time.Hour)
				assert.Len(t, p.events("MachineCreated"), 5)
			})
		})
	}
}

func TestARequestWithATimeLimitIsTriedUntilThen(t *testing.T) {
	scenario(t, func(w *world) {
		l := w.withLens()
		p := w.ready("gpu", upToTen)
		require.NoError(t, w.cloud.SetQuota(new(int64(5))))

		l.request("train", atomicClass, 8, "ValidUntilSeconds", "3600")
		w.pass(3 * time.Minute)
		assert.Equal(t, []string{"Accepted"}, l.holds("train"))
		assert.Empty(t, p.machines())
		require.NoError(t, w.cloud.SetQuota(nil))
		w.pass(5 * time.Minute)
		assert.Equal(t, provisioned, l.holds("train"))

		l.request("huge", atomicClass, 11, "ValidUntilSeconds", "60")
		assert.Contains(t, l.answer("huge"), "it is at its maximum size")
		w.pass(time.Minute)
		assert.Equal(t, failed, l.holds("huge"))
		assert.Equal(t, 8, p.state().Target())
	})
}

func TestARequestGoesOnInAnotherGroup(t *testing.T) {
	scenario(t, func(w *world) {
		l := w.withLens()
		spot, steady := w.ready("a", upToTen), w.ready("b", upToTen)
		spot.refuse(provider.ErrNoCapacity)

		l.request("train", atomicClass, 3)
		w.pass(time.Minute)

		assert.Equal(t, provisioned, l.holds("train"))
		assert.Equal(t, []int{0, 3}, []int{spot.state().Target(), steady.state().Target()})
	})
}

func TestTheNodesOfADeletedRequestAreGivenBack(t *testing.T) {
	scenario(t, func(w *world) {
		l := w.withLens()
		p := w.ready("gpu", upToTen)
		l.request("train", atomicClass, 3)

		l.change(l.requests.store.Delete, l.requests.Get("default/train").DeepCopy())
		w.pass(2 * time.Minute)

		assert.Equal(t, "it was deleted", p.await("ProvisioningEnded").GetProvisioningEnded().GetFailure())
		assert.Empty(t, p.machines())
	})
}

func TestCheckedCapacityIsPromisedOnceAndAddsNoNode(t *testing.T) {
	scenario(t, func(w *world) {
		l := w.withLens()
		p := w.ready("gpu", "autoscaling: {min_node_count: 3, max_node_count: 10}")

		l.request("first", checkClass, 2)
		l.request("second", checkClass, 2)
		l.request("hasty", checkClass, 2, "noRetry", "true")

		assert.Equal(t, provisioned, l.holds("first"))
		assert.Equal(t, "the nodes that exist have room for 1 of its 2 pods", l.answer("second"))
		assert.Equal(t, failed, l.holds("hasty"))
		w.pass(11 * time.Minute)
		assert.Equal(t, provisioned, l.holds("second"))
		assert.Empty(t, p.targets())
	})
}

func TestRequestsThatDroverCantServeAddNoNode(t *testing.T) {
	scenario(t, func(w *world) {
		l := w.withLens()
		p := w.ready("gpu", upToTen)

		l.request("foreign", "queued-provisioning.gke.io", 1)
		l.request("others", checkClass, 1, "processorInstance", "second")
		l.request("typo", atomicClass, 1, "ValidUntilSeconds", "10m")
		l.request("vast", atomicClass, 2_000_000_000)

		assert.Empty(t, append(l.holds("foreign"), l.holds("others")...))
		assert.Equal(t, failed, l.holds("typo"))
		assert.Contains(t, l.answer("typo"), `ValidUntilSeconds is "10m"`)
		assert.Equal(t, failed, l.holds("vast"))
		assert.Empty(t, p.targets())
	})
}

func TestARequestOutlastsOneLostMachine(t *testing.T) {
	scenario(t, func(w *world) {
		l := w.withLens()
		p := w.ready("gpu", upToTen)
		l.request("train", atomicClass, 5)
		w.pass(10 * time.Second)

		require.NoError(t, w.cloud.Provider.Delete(w.Context(), p.state().Nodes[0].Name))
		w.pass(5 * time.Minute)

		assert.Equal(t, provisioned, l.holds("train"))
		assert.Equal(t, []int64{5}, p.targets())
	})
}

func TestARequestIsAnsweredAfterItsGroupGetsAFixedSize(t *testing.T) {
	scenario(t, func(w *world) {
		l := w.withLens()
		p := w.ready("gpu", upToTen)
		l.request("train", atomicClass, 5)

		p.apply("fixed_node_count: 5")
		w.pass(5 * time.Minute)

		assert.Equal(t, provisioned, l.holds("train"))
		assert.Empty(t, p.state().Scaling.Orders)
	})
}

func TestNoPodIsMovedIntoBookedRoom(t *testing.T) {
	scenario(t, func(w *world) {
		l := w.withLens()
		p := w.ready("web", "autoscaling: {max_node_count: 10, scale_in_delay: 1m}")
		w.deploy("web", 1, asking("cpu: 1500m"))
		w.awaitServing("web", 1)

		l.request("train", atomicClass, 2)
		w.pass(8 * time.Minute)

		assert.Equal(t, []int64{1, 3}, p.targets())
	})
}
