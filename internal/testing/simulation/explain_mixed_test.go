package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

var explainedMixes = flag.Int("explained-mixes", 6, "how many random stories of a mixed group to plan and explain; each has its number as its seed")

func (s *story) drawExplainedSpec() string {
	return fmt.Sprintf("%s, zones: [%s], template: {alternatives: [%s]}, maintenance: {max_node_age: %s}, strategy: %s",
		oneOf(s, "fixed_node_count: 2", "fixed_node_count: 4", "autoscaling: {min_node_count: 1, max_node_count: 6, scale_in_delay: 1m, scale_in_threshold_percent: 100}",
			`autoscaling: {max_node_count: 6, limits: {vcpus: 16}, schedules: [{start_time: "00:30", duration: 20m, min_node_count: 3}]}`),
		oneOf(s, "a", "a, b", "a, b, c", "b, c"), oneOf(s, "", "{preset: 8vcpu-32gb}", "{preemptible: true}, {preset: 2vcpu-8gb}"),
		oneOf(s, "0s", "0s", "1h"), oneOf(s, "{}", "{max_surge: 2}", "{max_surge: 0, max_unavailable: 1}"))
}

func TestEveryPlanOfAMixedGroupEndsAndEveryNodeIsExplained(t *testing.T) {
	for seed := range *explainedMixes {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			explainedScenario(t, func(w *world) {
				s := &story{world: w, Rand: rand.New(rand.NewPCG(uint64(seed), 3))}
				spec := s.drawExplainedSpec()
				web := w.create("web", spec)
				for range 25 {
					switch s.IntN(7) {
					case 0, 1:
						spec = s.drawExplainedSpec()
						web.apply(spec)
					case 2:
						w.deploy("shop", s.IntN(10), asking("cpu: 250m"))
					case 3:
						refused := oneOf(s, [2]string{corev1.LabelTopologyZone, "b"}, [2]string{kube.LabelPreemptible, "true"}, [2]string{kube.LabelPreset, "4vcpu-16gb"})
						w.refuseMachinesWith(refused[0], refused[1])
					case 4:
						w.cloud.onCreate(nil)
					case 5:
						oneOf(s, web.roll, w.freeze, w.thaw, w.thaw)()
					}
					w.pass(oneOf(s, time.Second, 30*time.Second, 3*time.Minute, 12*time.Minute))

					planned := oneOf(s, spec, s.drawExplainedSpec())
					forecast := web.plan(planned).GetForecast()
					if !web.state().Frozen {
						require.Equal(w, v1.Forecast_COMPLETES, forecast.GetOutcome(), "%s: %s", planned, forecast.GetReason())
					}
				}
			})
		})
	}
}
