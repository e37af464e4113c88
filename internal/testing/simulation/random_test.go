package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// story is a world in which the dice play the users and the faults.
type story struct {
	*world
	*rand.Rand

	groups []*drawnGroup
	mixed  bool
	// slack is how long a service may take to hear of a change.
	slack time.Duration
	// harm, if set, hears of the machines that a fault is about to hit.
	harm func(names ...string)

	writing sync.Mutex
	diary   []string
	// vanished names the machines that were deleted behind Drover's back.
	vanished sync.Map
}

func oneOf[T any](s *story, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *story) harmed(names ...string) {
	if s.harm != nil {
		s.harm(names...)
	}
}

func (s *story) note(words ...any) { s.noteAt(time.Now(), words...) }

func (s *story) noteAt(at time.Time, words ...any) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.diary = append(s.diary, fmt.Sprintf("%s %05d %s", at.UTC().Format("02 15:04:05.000"), len(s.diary), fmt.Sprintln(words...)))
}

func (s *story) tellIfFailed() {
	if s.Failed() {
		s.Log("\n" + s.told())
	}
}

// told returns the moves and the events, in the order of time.
func (s *story) told() string {
	for _, g := range s.groups {
		for _, commit := range s.commits(s.view.Get(g.id)) {
			for _, event := range commit.GetEvents() {
				s.noteAt(commit.GetTime().AsTime(), " ", g.name, group.TypeOf(event), event.GetNode(), group.Describe(event))
			}
		}
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	return strings.Join(slices.Sorted(slices.Values(s.diary)), "")
}

// requireEmpty looks from outside: no machine is stopped under a pod that nobody has asked to go.
func (s *story) requireEmpty(name string) {
	machine, err := s.cloud.Provider.Get(s.Context(), name)
	if _, stopped := s.cloud.stopped.Load(name); err != nil || stopped || machine.Stopped {
		return
	}
	if node, _ := kube.ReadOwn(s.Context(), s.cluster, name, machine.ProviderID); node == nil {
		return
	}
	for _, pod := range s.pods("shop") {
		assert.False(s, pod.Spec.NodeName == name && pod.DeletionTimestamp == nil && pods.IsReady(pod), "%s is stopped under %s", name, pod.Name)
	}
}

// requireProgress does what status asks of a user, and nothing else.
func (s *story) requireProgress() {
	for range 60 {
		s.pass(5 * time.Minute)
		for _, g := range s.groups {
			for _, wait := range g.state().Waits() {
				if version := g.state().Version; wait.GetCode() == "Scheduler" {
					s.pass(s.slack)
					require.NotEqual(s, version, g.state().Version, "progress: %s is stuck, and its status names nothing", g.name)
				}
				s.answer(g, wait)
			}
		}
		busy := func(g *drawnGroup) bool { return !g.state().Deleted && len(s.openWaits(g)) > 0 }
		if !slices.ContainsFunc(s.groups, busy) {
			return
		}
	}
	for _, g := range s.groups {
		require.Empty(s, s.openWaits(g), g.name)
	}
}

// openWaits leaves out the report of pods that get no node, for as long as each of them does lack one.
func (s *story) openWaits(g *drawnGroup) []*v1.Wait {
	isBound := func(reported *v1.PendingPods) bool {
		return !slices.ContainsFunc(s.cluster.Pods(), func(pod *corev1.Pod) bool {
			return pod.Namespace+"/"+pod.Name == reported.GetPod() && pods.IsUnschedulable(pod)
		})
	}
	return slices.DeleteFunc(g.state().Waits(), func(wait *v1.Wait) bool {
		// These stand until the group next tries.
		return group.WaitOfferingUnavailable.Is(wait) || group.WaitSwapBackoff.Is(wait) ||
			group.WaitPodsPending.Is(wait) && !slices.ContainsFunc(g.state().Scaling.Pending.GetPods(), isBound)
	})
}

func (s *story) answer(g *drawnGroup, wait *v1.Wait) {
	switch code := wait.GetCode(); {
	case code == "RolloutHalted" && len(g.events("DrainTimedOut")) > 20 && strings.Contains(g.strategy, "drain_timeout: 2m"):
		// A drainer that lags by a minute needs longer than that.
		g.strategy = strings.Replace(g.strategy, "drain_timeout: 2m", "drain_timeout: 10m", 1)
		g.declare()
	case code == "RolloutHalted" && g.state().Halt.GetReason() == v1.Halt_WORKLOADS_UNHEALTHY, code == "DrainBlocked" && strings.Contains(wait.GetMessage(), "successor"):
		// The pods have nowhere else to run, and the user puts up with that.
		for _, pod := range s.cluster.Pods() {
			_ = s.cluster.UpdatePod(pod.Namespace, pod.Name, func(pod *corev1.Pod) {
				metav1.SetMetaDataAnnotation(&pod.ObjectMeta, pods.AnnotationSuccessorFirst, "false")
			})
		}
		if code == "RolloutHalted" && !g.state().Deleting() && !strings.Contains(g.strategy, "workload_check") {
			g.strategy = "workload_check: OFF, " + g.strategy
			g.declare()
		} else if code == "RolloutHalted" {
			s.try(s.api.ResumeRollout(s.Context(), &v1.ResumeRolloutRequest{Id: g.id}))
		}
	case code == "RolloutHalted", code == "RolloutPaused", code == "LossBraked":
		s.try(s.api.ResumeRollout(s.Context(), &v1.ResumeRolloutRequest{Id: g.id}))
	case code == "OverLimits":
		g.mix.limited = false
		g.declare()
	case code == "ClusterFrozen":
		s.thaw()
	case code == "LocalVolume" && strings.Contains(wait.GetAdvice(), "drover remove"):
		g.strategy = strings.TrimSuffix(g.strategy, ", local_volumes: DELETE") + ", local_volumes: DELETE"
		g.declare()
	case code == "LocalVolume":
		s.try(s.api.ReplaceNode(s.Context(), &v1.NodeRequest{Name: wait.GetNode(), Force: true}))
	case code == "MaintenanceWindow" && !g.state().Deleting():
		g.window = ""
		g.declare()
	case code == "RepairBraked" && g.state().Deleting():
		g.delete(true)
	case code == "RepairBraked" && wait.GetNode() != "":
		s.try(s.api.ReplaceNode(s.Context(), &v1.NodeRequest{Name: wait.GetNode()}))
	case code == "DrainBlocked" && wait.GetNode() != "" && !awaitsRepair(g.state().Node(wait.GetNode())):
		// No number lets a budget give up pods that are not ready.
		_, err := s.cluster.Delete(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: shop}}`)
		s.note("the budget is deleted:", err)
	default:
		return
	}
	s.note("answer", g.name, wait.GetCode(), wait.GetNode())
}

func awaitsRepair(n *group.Node) bool { return n != nil && n.EverAvailable && !n.Healthy() }

// try lets the API refuse a request that makes no sense at the time.
func (s *story) try(_ *v1.Operation, err error) {
	if err != nil {
		require.Contains(s, []connect.Code{connect.CodeFailedPrecondition, connect.CodeInvalidArgument, connect.CodeNotFound}, connect.CodeOf(err), err)
	}
}

func (s *story) requireNoLeak() {
	for _, g := range s.groups {
		s.until(g.name+" comes to rest", func() bool { return !g.state().Reconciling })
		if g.state().Deletion.GetAbandon() {
			s.requireAbandoned(g)
		} else {
			g.converge()
		}
		for _, node := range g.nodes() {
			n := g.state().Node(node.Name)
			assert.Equal(s, n != nil && n.Spare, node.Spec.Unschedulable, "the cordon of %s", node.Name)
			assert.False(s, slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == "drover.dev/outdated" }), node.Name)
		}
		assert.Empty(s, g.events("StrayMachineFound"))
	}
}

func (s *story) requireAbandoned(g *drawnGroup) {
	var abandoned []string
	for _, event := range g.events("NodeAbandoned") {
		abandoned = append(abandoned, event.GetNode())
		if !s.hasVanished(event.GetNode()) {
			machine, err := s.cloud.Get(s.Context(), event.GetNode())
			require.NoError(s, err, "an abandoned machine runs on")
			assert.Equal(s, provider.Tags{}, machine.Tags)
		}
	}
	assert.Subset(s, abandoned, g.machines())
	assert.Subset(s, abandoned, slices.DeleteFunc(g.nodeNames(), s.hasVanished))
}

func (s *story) hasVanished(name string) bool {
	_, vanished := s.vanished.Load(name)
	return vanished
}
