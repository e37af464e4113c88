package simulation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/store/eventlog"
)

func TestARestoreDoesNotConfirmAnAdoptionThatMatchedTooMuch(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 1")
		hosts.kubeadmJoin("a", "db1", "db2", "db3")
		restore := w.backUp()
		web.apply(adopting("a", 1))
		web.waitsFor(group.WaitAdoptionUnconfirmed)

		restore()
		web.waitsFor("OnResume")
		web.resume()
		w.pass(time.Hour)

		assert.Len(w, hosts.hosts, 3, "the restored spec has no adopt, and nobody confirmed these nodes")
		assert.NotContains(w, w.node("db1").Labels, kube.LabelGroupID)
	})
}

func TestDeletingARestoredGroupGivesBackUnconfirmedNodes(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 1")
		hosts.kubeadmJoin("a", "db1", "db2", "db3")
		restore := w.backUp()
		web.apply(adopting("a", 1))
		web.waitsFor(group.WaitAdoptionUnconfirmed)

		restore()
		web.waitsFor("OnResume")
		web.delete(false)
		w.pass(time.Hour)

		assert.Len(w, hosts.hosts, 3)
	})
}

// The machine's tags have revision 3, and the restored log calls the same template revision 2.
func TestARestoreKeepsAnAdoptedMachineWhoseRevisionHasAnotherNumber(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		web := w.ready("web", "fixed_node_count: 0")
		hosts.kubeadmJoin("a", "one")
		restore := w.backUp()
		web.apply("fixed_node_count: 0, template: {max_pods: 40}")
		current := adopting("a", 1) + ", template: {max_pods: 50}"
		web.apply(current)
		web.settle()

		restore()
		web.apply(current)
		web.waitsFor("OnResume")
		web.resume()
		web.settle()
		assert.Equal(w, group.Identified, web.state().Node("one").Origin)
	})
}

func TestApplyingTheCurrentFileAfterARestoreConfirmsNoSurplus(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "db1", "db2", "db3")
		w.pass(time.Hour)
		web := w.ready("web", "fixed_node_count: 1")
		restore := w.backUp()
		web.apply("fixed_node_count: 4")
		web.converge()
		web.apply(adopting("a", 4))
		web.waitsFor(group.WaitAdoptionUnconfirmed)

		restore()
		web.apply(adopting("a", 4))
		assert.Contains(w, web.waitsFor("OnResume"), "adopt any other Node")
		web.resume()
		w.pass(time.Hour)

		assert.Len(w, hosts.hosts, 3, "seven nodes for a target of 4, and nobody confirmed that")
	})
}

func TestALostLogKeepsNodesOfAnEarlierSelector(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "a1", "a2")
		hosts.kubeadmJoin("b", "b1")
		web := w.create("web", adopting("a", 2))
		web.settle()
		web.apply(adopting("b", 3))
		web.settle()
		w.pass(time.Hour)

		w.stopDrover()
		w.startDrover(&eventlog.Memory{})
		web.apply(adopting("b", 3))
		web.waitsFor("OnResume")
		web.resume()
		w.pass(3 * time.Hour)

		assert.Len(w, hosts.hosts, 3)
		assert.NotNil(w, web.state().Node("a1"))
		assert.Empty(w, web.events("NodeRequested"))
	})
}

func TestARestoreRemovesNoNodeThatWasLabelledLater(t *testing.T) {
	scenario(t, func(w *world) {
		hosts := w.useRack()
		hosts.kubeadmJoin("a", "one", "two")
		web := w.ready("web", "fixed_node_count: 0")
		restore := w.backUp()
		web.apply(adopting("a", 2))
		web.settle()
		hosts.kubeadmJoin("a", "later1", "later2")
		restore()
		web.apply(adopting("a", 2))
		assert.Contains(w, web.waitsFor("OnResume"), "adopt any other Node")
		web.resume()
		w.pass(time.Hour)
		assert.Len(w, hosts.hosts, 4)
	})
}
