package simulation

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func (w *world) whyNode(name string) string {
	w.Helper()
	e, err := w.why.Why(w.Context(), &v1.WhyRequest{Name: name})
	require.NoError(w, err)
	return e.GetSummary()
}

func TestANodeComesBackForAMovedPodThatFindsNoOther(t *testing.T) {
	for name, fields := range map[string][]string{"evicted": {evictAtOnce}, "with a successor": nil} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.withLens()
				p := w.ready("web", startingAt(1, ""))
				w.deploy("web", 1, fields...)
				w.registerWith(hide)
				w.ready("other", "fixed_node_count: 1")
				node := p.nodeNames()[0]

				calledOff := p.await("RemovalCalledOff")
				w.pass(time.Minute)

				assert.Contains(t, calledOff.GetRemovalCalledOff().GetReason(), "finds no other node")
				assert.Equal(t, 1, w.servingPods("web"))
				w.pass(24 * time.Hour)
				assert.Equal(t, []string{node}, p.nodeNames())
				assert.Len(t, p.events("NodeRequested"), 1)
				assert.LessOrEqual(t, len(p.events("RemovalCalledOff")), 8, "the pause doubles")
				assert.Contains(t, w.whyNode(node), "its last removal was called off")
			})
		})
	}
}

func TestEveryNodeComesBackWhoseMovedPodNeedsIt(t *testing.T) {
	scenario(t, func(w *world) {
		w.withLens()
		p := w.ready("web", startingAt(4, ""))
		w.deploy("web", 4, evictAtOnce, "containers: [{name: main, image: app, ports: [{containerPort: 80, hostPort: 80}]}]")
		w.registerWith(hide)
		w.ready("other", "fixed_node_count: 4")

		w.pass(15 * time.Minute)

		assert.Len(t, p.events("RemovalCalledOff"), 4)
		assert.Len(t, p.events("NodeRequested"), 4)
		assert.Equal(t, 4, w.servingPods("web"))
	})
}

func TestTheRoomOfAPodThatIsStillStoppingIsNotGivenAway(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", startingAt(3, "scale_in_threshold_percent: 100, scale_in_delay: 1m"))
		// An operator's pod, whose successor comes only once it has gone.
		for i, node := range p.nodeNames() {
			w.kubectl(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: db-%d, labels: {app: db}}, spec: {nodeName: %s, %s}}", i, node, asking("cpu: 1500m")))
		}
		for _, pod := range w.pods("db") {
			w.editPod(pod, func(pod *corev1.Pod) {
				pod.OwnerReferences, pod.ManagedFields = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Database", Name: pod.Name, Controller: new(true)}}, nil
			})
		}

		drained := p.await("NodeDrained")

		for _, change := range p.events("TargetChanged")[1:] {
			assert.False(t, change.at.Before(drained.at), "three pods don't fit on one node")
		}
	})
}

func TestASystemPodWithoutABudgetMovesOnlyOnceItRunsElsewhere(t *testing.T) {
	for name, test := range map[string]struct {
		strategy, more string
		stays          bool
	}{
		"it can surge":    {strategy: "RollingUpdate"},
		"it can't":        {strategy: "Recreate", stays: true},
		"it has a budget": {strategy: "Recreate", more: "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: dns, namespace: kube-system}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: dns}}}}"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				p := w.ready("web", startingAt(1, ""))
				w.ready("other", "fixed_node_count: 1")
				w.kubectl(fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: dns, namespace: kube-system}, spec: {replicas: 2, strategy: {type: %s}, %s}}\n---\n%s",
					test.strategy, podTemplate("dns", []string{asking("cpu: 100m")}), test.more))
				node, fewest := p.nodeNames()[0], w.fewestServing("dns")

				w.pass(time.Hour)

				assert.Equal(t, test.stays, len(p.nodes()) == 1)
				if test.stays {
					assert.Contains(t, w.whyNode(node), "is a system pod without a disruption budget, and can't be started elsewhere first")
				} else if test.more == "" {
					assert.Equal(t, 2, fewest())
				}
			})
		})
	}
}

func TestExpendablePodsNeitherGetANodeNorKeepOne(t *testing.T) {
	scenario(t, func(w *world) {
		w.settings().GetAutoscaler().PriorityCutoff = new(int32(1))
		w.restart("autoscaler")
		w.restart("drainer")
		p := w.ready("web", startingAt(3, "spare_node_count: 1"))

		w.deploy("filler", 10, asking("cpu: 3"))
		for _, node := range p.nodeNames() {
			w.barePod("bare-"+node, node)
		}
		w.pass(time.Hour)

		assert.Equal(t, []int64{1}, p.targets(), "one of the nodes counts as the spare")
		assert.Len(t, p.nodes(), 1)
		assert.Empty(t, p.events("RemovalCalledOff"))
	})
}

func TestWhyALittleUsedNodeStaysIsInTheLogForAsLongAsItHolds(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", startingAt(1, ""))
		node := p.nodeNames()[0]
		w.deploy("web", 1)
		assert.Contains(t, w.whyNode(node), "The autoscaler keeps it until it has been under 50% requested for 10m")

		w.pass(11 * time.Minute)
		assert.Contains(t, w.whyNode(node), "It is little used, and stays because pod default/"+w.pods("web")[0].Name+" fits on no other node")
		w.barePod("lone", node)
		w.pass(time.Minute)
		assert.Equal(t, "little used, and stays because pod default/lone has no controller", p.state().NodeResource(p.state().Node(node)).GetReason())

		version := p.state().Version
		w.restart("autoscaler")
		w.pass(24 * time.Hour)
		assert.Equal(t, version, p.state().Version, "a group at rest writes nothing")

		w.deploy("busy", 1, asking("cpu: 3"))
		w.pass(time.Minute)
		assert.NotContains(t, w.whyNode(node), "little used, and stays")
	})
}

func TestWhyAPodGetsNoNodeIsInTheLogForAsLongAsItHolds(t *testing.T) {
	scenario(t, func(w *world) {
		small, other := w.ready("small", upToTen+", template: {metadata: {labels: {pool: small}}}"), w.ready("other", upToTen)

		w.deploy("huge", 3, asking("cpu: 64"), "nodeSelector: {pool: small}")
		w.pass(10 * time.Second)

		assert.Contains(t, small.waitsFor(group.WaitPodsPending), "(a node offers 4 cpu, and the pod asks for 64)")
		assert.Empty(t, other.status().GetWaitingFor())
		assert.Contains(t, w.whyPod("huge"), "Group small adds no node for it: a node offers 4 cpu, and the pod asks for 64. Nothing is done for it in other.")
		w.deploy("huge", 1, asking("cpu: 1"), "nodeSelector: {pool: small}")
		w.awaitServing("huge", 1)
		w.pass(time.Minute)
		assert.Empty(t, small.status().GetWaitingFor())
		assert.Contains(t, w.whyPod("huge"), "is bound to node small-")
	})
}

func TestReasonsThatKeepChangingReachTheLogRarely(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen)
		w.deploy("huge", 1, asking("cpu: 64"))

		for range 360 {
			require.NoError(t, w.cluster.DeletePod(w.Context(), w.pods("huge")[0], 0))
			w.pass(10 * time.Second)
		}

		assert.InDelta(t, 15, len(p.events("PendingPodsReported")), 5)
	})
}

// A steady load is one whose pods come and go, while each workload keeps its size.
func TestUnderASteadyLoadNoNodeIsAddedAndRemovedAgainInADay(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			scenario(t, func(w *world) {
				dice := rand.New(rand.NewPCG(seed, 0))
				settings := fmt.Sprintf("autoscaling: {max_node_count: 100, scale_in_threshold_percent: %d}", []int{50, 100}[seed%2])
				groups := []*pool{w.ready("small", settings), w.ready("large", settings+", template: {resources: {platform: cpu-e2, preset: 8vcpu-32gb}}")}
				w.daemonSet("agent", asking("cpu: 200m"))
				total := 0
				for i := range 8 {
					app, replicas := fmt.Sprint("app", i), 1+dice.IntN(6)
					fields := []string{asking(fmt.Sprintf("cpu: %dm", []int{100, 250, 700, 1200, 2400, 3500}[dice.IntN(6)]))}
					if dice.IntN(4) == 0 {
						fields = append(fields, "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
							"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: "+app+"}}}]}}")
					}
					w.deploy(app, replicas, fields...)
					total += replicas
				}
				w.deploy("hopeless", 1, asking("cpu: 64"))
				w.pass(2 * time.Hour)
				began := time.Now()

				for time.Since(began) < 24*time.Hour {
					replicas := w.pods(fmt.Sprint("app", dice.IntN(8)))
					require.NoError(t, w.cluster.DeletePod(w.Context(), replicas[dice.IntN(len(replicas))], 0))
					w.pass(time.Duration(1+dice.IntN(30)) * time.Minute)
				}

				for _, p := range groups {
					// Pods that land elsewhere may make a cheaper node do, and then that one stays.
					for _, requested := range p.events("NodeRequested") {
						stays := requested.GetNodeRequested().GetReason() == v1.NodeRequested_SWAP && p.state().Node(requested.GetNode()) != nil
						assert.True(t, requested.at.Before(began) || stays, "%s was added", requested.GetNode())
					}
					assert.Empty(t, p.events("RemovalCalledOff"))
				}
				serving := 0
				for _, pod := range w.cluster.Pods() {
					if pods.IsMovable(pod) && pod.Status.Phase == corev1.PodRunning {
						serving++
					}
				}
				assert.Equal(t, total, serving)
			})
		})
	}
}
