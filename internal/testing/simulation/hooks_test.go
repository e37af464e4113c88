package simulation

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
)

func (p *pool) hookOf(node string) string {
	return p.node(node).Annotations[group.HookAnnotationPrefix+"check"]
}

func (p *pool) answerHook(node, answer string) {
	p.editNode(node, func(node *corev1.Node) { node.Annotations[group.HookAnnotationPrefix+"check"] = answer })
}

func TestANewNodeTakesNoPodBeforeItsHookIsDone(t *testing.T) {
	scenario(t, func(w *world) {
		w.deploy("shop", 1)
		gpu := w.create("gpu", "fixed_node_count: 1, hooks: [{name: check, when: BEFORE_READY}]")
		first := gpu.await("HookStarted").GetNode()
		w.pass(30 * time.Minute)
		require.Equal(w, "pending", gpu.hookOf(first))
		require.Zero(w, w.servingPods("shop"), "hooks: a pod runs on the node")
		gpu.tells(first, "*waits for its hook")

		gpu.answerHook(first, "failed")
		w.until("another node is tried", func() bool { return len(gpu.events("HookStarted")) == 2 })
		w.pass(time.Second)
		assert.Zero(w, w.servingPods("shop"))
		gpu.answerHook(gpu.newest(), "done")
		gpu.converge()
		w.awaitServing("shop", 1)
		gpu.tells(first, "was deleted*hook check failed")
	})
}

func TestAHookHoldsADrainOrADeletion(t *testing.T) {
	for when, evicted := range map[string]bool{"BEFORE_DRAIN": false, "BEFORE_DELETE": true} {
		t.Run(when, func(t *testing.T) {
			scenario(t, func(w *world) {
				spec := "fixed_node_count: 1, hooks: [{name: check, when: " + when + ", timeout: 20m}]"
				db := w.ready("db", spec)
				old := db.newest()
				w.deploy("shop", 1)
				// The answer of an earlier run counts for nothing.
				w.editNode(old, func(node *corev1.Node) {
					metav1.SetMetaDataAnnotation(&node.ObjectMeta, group.HookAnnotationPrefix+"check", "done")
				})
				assert.Contains(w, db.plan(spec+", "+bigger).GetNotes(), "Each node waits for the "+when+" hook check. The plan assumes that it passes.")
				db.roll()
				db.await("HookStarted")
				w.restart("drainer")
				w.pass(19 * time.Minute)
				require.Contains(w, db.machines(), old, "hooks: the machine is deleted")
				assert.Equal(w, "pending", db.hookOf(old))
				assert.Equal(w, evicted, w.pods("shop")[0].Spec.NodeName != old)

				w.pass(time.Hour)
				assert.Contains(w, db.waitsFor(group.WaitHookFailed), "hook check timed out")
				assert.Equal(w, "failed", db.hookOf(old))
				db.answerHook(old, "pending")
				db.waitsFor(group.WaitHookPending)
				db.answerHook(old, "done")
				db.converge()
				assert.Len(w, db.events("HookStarted"), 2)
			})
		})
	}
}

func TestAHookThatMayTimeOutOnlyDelaysTheDrain(t *testing.T) {
	scenario(t, func(w *world) {
		db := w.ready("db", "fixed_node_count: 1, hooks: [{name: check, when: BEFORE_DRAIN, timeout: 5m, on_timeout: CONTINUE}]")
		db.roll()
		assert.Equal(w, 5*time.Minute, db.await("DrainStarted").at.Sub(db.await("HookStarted").at))
		db.converge()
	})
}

func TestAnUndoWithdrawsAPendingHook(t *testing.T) {
	scenario(t, func(w *world) {
		db := w.ready("db", "fixed_node_count: 1")
		old := db.newest()
		db.apply("fixed_node_count: 1, hooks: [{name: check, when: BEFORE_DRAIN, timeout: 5m, on_timeout: CONTINUE}], " + bigger)
		db.waitsFor(group.WaitHookPending)
		db.undo()
		db.converge()
		assert.Empty(w, db.hookOf(old))
	})
}

func TestNoPodCallsOffAScaleInOnceItsHookBeforeTheDeletionRuns(t *testing.T) {
	scenario(t, func(w *world) {
		const spec = "autoscaling: {min_node_count: %d, max_node_count: 5, scale_in_delay: 1m}, hooks: [{name: check, when: BEFORE_DELETE}]"
		web := w.ready("web", fmt.Sprintf(spec, 2))
		web.apply(fmt.Sprintf(spec, 1))
		node := web.await("HookStarted").GetNode()
		w.runOn(node, "wipe", ofAJob+", annotations: {drover.dev/hook-of: "+node+"}")
		w.pass(time.Minute)
		web.answerHook(node, "done")
		web.converge()
		assert.Empty(w, web.events("RemovalCalledOff"))
	})
}
