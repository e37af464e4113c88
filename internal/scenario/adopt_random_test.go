package scenario

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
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
	case move == 6 && g.state().AdoptionWait().GetCode() == group.WaitAdoptionUnconfirmed:
		g.resume()
	case move == 7:
		g.apply(fmt.Sprint("fixed_node_count: ", s.IntN(5)))
	default:
		g.apply(adopting(oneOf(s, "a", "b", "none"), s.IntN(5)))
	}
}
