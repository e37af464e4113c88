package simulation

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Two groups race for the same Nodes while their user changes their mind, and the services crash and lose the cluster.
func TestAdoptionGivesNoNodeTwoGroupsAndDeletesNoneThatIsNotDrovers(t *testing.T) {
	for seed := range 60 {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			scenario(t, func(w *world) {
				s := &story{world: w, Rand: rand.New(rand.NewPCG(uint64(seed), 2))}
				hosts, theirs := w.useRack(), []string{"theirs-a", "theirs-b"}
				hosts.kubeadmJoin("a", "ours-a1", "ours-a2")
				hosts.kubeadmJoin("b", "ours-b")
				w.kubeadmJoin("a", theirs[0])
				w.kubeadmJoin("b", theirs[1])
				w.deploy("shop", 4)
				groups := []*pool{w.create("left", adopting("a", s.IntN(5))), w.create("right", adopting(oneOf(s, "a", "b"), s.IntN(5)))}
				for range 12 {
					s.stirAdoption(oneOf(s, groups...), hosts)
					w.pass(oneOf(s, 0, 0, time.Second, 2*time.Minute))
					for _, n := range groups[0].state().Nodes {
						require.Nil(w, groups[1].state().Node(n.Name), "%s is in both groups", n.Name)
					}
				}

				w.network.down.Store(false)
				hosts.silent.Store(false)
				for _, g := range groups {
					if !g.state().Deleted {
						g.delete(false)
					}
					g.await("NodeGroupDeleted")
					assert.Empty(w, g.nodes())
				}
				w.pass(time.Hour)
				for _, name := range theirs {
					node := w.node(name)
					assert.NotContains(w, node.Annotations, kube.AnnotationAdoptedBy)
					assert.Equal(w, node.Spec.Unschedulable, node.Annotations[kube.AnnotationReleased] != "", name)
				}
				for name, host := range hosts.hosts {
					assert.Zero(w, host.Tags)
					assert.Empty(w, w.node(name).Spec, name)
				}
				s.requireExplained()
			})
		})
	}
}

func (s *story) stirAdoption(g *pool, hosts *rack) {
	switch move := s.IntN(12); {
	case move < 2:
		s.restart(oneOf(s, "provisioner", "provisioner", "scheduler", "drainer"))
	case move == 2:
		s.network.down.Store(!s.network.down.Load())
	case move == 3:
		hosts.silent.Store(!hosts.silent.Load())
	case g.state().Deleting():
	case move == 4 && s.IntN(2) == 0:
		g.delete(false)
	case move == 5:
		g.roll()
	case move == 6 && group.WaitAdoptionUnconfirmed.Is(g.state().AdoptionWait()):
		g.resume()
	case move == 7:
		g.apply(fmt.Sprint("fixed_node_count: ", s.IntN(5)))
	default:
		g.apply(adopting(oneOf(s, "a", "b", "none"), s.IntN(5)))
	}
}

func TestNoChangeLeavesAGroupWithAdoptedNodesStuckOrLooping(t *testing.T) {
	for seed := range 40 {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			scenario(t, func(w *world) {
				s := &story{world: w, Rand: rand.New(rand.NewPCG(uint64(seed), 7))}
				hosts := w.useRack()
				hosts.kubeadmJoin("a", "a1", "a2")
				hosts.kubeadmJoin("b", "b1")
				w.kubeadmJoin("a", "ta")
				w.kubeadmJoin("b", "tb")
				names := []string{"a1", "a2", "b1", "ta", "tb"}
				w.deploy("shop", 3)
				w.refuseRevision(int64(2 + seed%3))
				policy := oneOf(s, "DEFAULT", "RESTART_IN_PLACE", "MIGRATE_WITHIN_NODE_GROUP", "MIGRATE_WITHIN_NODE_GROUP")
				strategy := oneOf(s, "on_failure: ROLL_BACK", "metadata_updates: IN_PLACE", "max_surge: {count: 0}, max_unavailable: {count: 1}, on_failure: ROLL_BACK")
				pods := 50
				spec := func() string {
					size := oneOf(s, "fixed_node_count: 3", "fixed_node_count: 4", "fixed_node_count: 5", "fixed_node_count: 2", "autoscaling: {min_node_count: 3, max_node_count: 5}")
					if policy == "MIGRATE_WITHIN_NODE_GROUP" && size[0] == 'a' {
						size = "fixed_node_count: 4"
					}
					text := fmt.Sprintf("%s, adopt: {node_selector: {pool: %s}}, maintenance: {policy: %s}, strategy: {%s}, template: {max_pods: %d, metadata: {labels: {x: v%d}}}",
						size, oneOf(s, "a", "a", "b"), policy, strategy, pods, s.IntN(2))
					w.Log(text)
					return text
				}
				if s.IntN(3) == 0 {
					w.setReady(corev1.ConditionUnknown, oneOf(s, names...))
				}
				g := w.create("web", spec())
				for range 8 {
					move, name := s.IntN(11), oneOf(s, names...)
					w.Log(time.Now().Format(time.TimeOnly), "move", move, name)
					switch move {
					case 0:
						pods++
						g.apply(spec())
					case 1, 2:
						g.apply(spec())
					case 3:
						_, _ = w.api.RestartRollout(w.Context(), &v1.RolloutRequest{Id: g.id})
					case 4:
						_, _ = w.api.UndoRollout(w.Context(), &v1.UndoRolloutRequest{Id: g.id})
					case 5:
						_, _ = w.api.ResumeRollout(w.Context(), &v1.ResumeRolloutRequest{Id: g.id})
					case 6, 7:
						_, _ = w.api.MaintainNode(w.Context(), &v1.MaintainNodeRequest{Name: name})
					case 8:
						_, _ = w.api.ReplaceNode(w.Context(), &v1.NodeRequest{Name: name})
					case 9:
						hosts.silent.Store(!hosts.silent.Load())
					case 10:
						w.restart(oneOf(s, "provisioner", "scheduler", "observer"))
					}
					w.pass(oneOf(s, 0, time.Second, 20*time.Second, 3*time.Minute))
				}
				hosts.silent.Store(false)
				w.pass(2 * time.Hour)
				version := g.state().Version
				w.pass(time.Hour)
				state := g.state()
				if state.Halt == nil {
					assert.Less(w, int(state.Version-version), 4, "it loops: %v", state.Waits())
				}
				if state.Reconciling {
					assert.NotEmpty(w, state.Waits(), "stuck without a word")
					if state.Halt == nil && !state.Adopting() {
						w.Error("stuck", state.Waits())
					}
				}
				if !state.Adopting() {
					g.requireVerified()
				}
				s.requireExplained()
			})
		})
	}
}
