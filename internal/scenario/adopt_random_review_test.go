package scenario

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func TestReviewRandomAdoption(t *testing.T) {
	for seed := range 400 {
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
				w.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
					if request.Tags.Revision == int64(2+seed%3) {
						return provider.Machine{}, fmt.Errorf("%w: no such subnet", provider.ErrInvalid)
					}
					return w.cloud.make(ctx, request)
				})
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
