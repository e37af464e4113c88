package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube"
)

func (p *pool) awaitZero() {
	p.Helper()
	p.until("the group is at zero", func() bool { return len(p.state().Nodes) == 0 })
}

func TestWhatSomebodyDidToTheLastNodesLabelsDoesntStrandAGroupAtZero(t *testing.T) {
	const picky = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: " +
		"[{key: quarantine, operator: DoesNotExist}, {key: driver, operator: In, values: [ready]}]}]}}}"
	for name, edit := range map[string]func(*corev1.Node){
		"a new label":   func(node *corev1.Node) { node.Labels["quarantine"] = "true" },
		"another value": func(node *corev1.Node) { node.Labels["driver"] = "upgrading" },
	} {
		for _, nodes := range []int{1, 2} {
			t.Run(fmt.Sprint(name, " on one of ", nodes), func(t *testing.T) {
				scenario(t, func(w *world) {
					w.registerWith(func(node *corev1.Node) { node.Labels["driver"] = "ready" })
					p := w.ready("web", upToTen)
					w.deploy("fill", nodes, asking("cpu: 3"))
					w.pass(time.Hour)
					w.deploy("fill", 1, asking("cpu: 3"))
					w.editNode(w.pods("fill")[0].Spec.NodeName, edit)
					w.pass(time.Hour)
					w.deploy("fill", 0, asking("cpu: 3"))
					p.awaitZero()

					w.deploy("web", 1, picky)

					w.awaitServing("web", 1)
					w.pass(time.Hour)
					assert.Len(t, p.events("NodeRequested"), nodes+1)
				})
			})
		}
	}
}

func TestARestartDoesntMakeSomebodysTaintAPartOfTheSetup(t *testing.T) {
	scenario(t, func(w *world) {
		p := w.ready("web", upToTen)
		w.deploy("first", 1)
		w.awaitServing("first", 1)
		w.pass(3 * time.Minute)
		w.editNode(p.nodeNames()[0], addAgentTaint)

		w.restart("autoscaler")

		w.pass(time.Hour)
		assert.Empty(t, p.traits().GetTaints())
	})
}

func TestARequestDoesntWaitForALabelThatItsPodsCanDoWithout(t *testing.T) {
	for name, edit := range map[string]func(*corev1.Node){
		"another value": func(node *corev1.Node) { node.Labels["kernel"] = "6" },
		"no label":      func(*corev1.Node) {},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(w *world) {
				l := w.withLens()
				w.registerWith(func(node *corev1.Node) { node.Labels["kernel"] = "5" })
				p := w.ready("gpu", "autoscaling: {max_node_count: 10, scale_in_delay: 1m}")
				p.useOnce()
				w.registerWith(edit)

				l.request("train", atomicClass, 3, "ValidUntilSeconds", "600")

				w.pass(9 * time.Minute)
				assert.Equal(t, provisioned, l.holds("train"))
				assert.Equal(t, []int64{1, 0, 3}, p.targets())
			})
		})
	}
}

func TestAPodDoesntWaitForTheTaintedNodesOfAFixedGroup(t *testing.T) {
	scenario(t, func(w *world) {
		w.registerWith(func(node *corev1.Node) {
			if node.Labels[kube.LabelGroup] == "db" {
				addAgentTaint(node)
			}
		})
		web := w.ready("web", upToTen)
		w.ready("db", "fixed_node_count: 3")
		w.pass(3 * time.Minute)

		w.deploy("web", 1)

		assert.Equal(t, []int64{1}, web.targets())
	})
}

func TestASpareThatNeverLosesItsCordonIsNotBoughtAgain(t *testing.T) {
	for _, mode := range []string{"ON", "ONLY_SCALE_OUT"} {
		t.Run(mode, func(t *testing.T) {
			scenario(t, func(w *world) {
				w.registerWith(func(node *corev1.Node) { node.Spec.Unschedulable = true })
				p := w.ready("web", upToTen)
				p.apply("autoscaling: {max_node_count: 10, spare_node_count: 1, mode: " + mode + "}")

				w.pass(12 * time.Hour)
				assert.Equal(t, []int64{1}, p.targets())

				// Once it has been open, a cordon is somebody's doing.
				w.registerWith(func(*corev1.Node) {})
				for _, cordoned := range []bool{false, true} {
					w.editNode(p.nodeNames()[0], func(node *corev1.Node) { node.Spec.Unschedulable = cordoned })
					w.pass(time.Minute)
				}
				assert.Len(t, p.events("NodeRequested"), 2)
			})
		})
	}
}
