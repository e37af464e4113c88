package simulation

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/store/eventlog"
)

const slowHead = 2 * time.Second

// slowLog names its head to a guard as slowly as NATS can while one of three servers is down.
type slowLog struct {
	view.Log
	meanwhile func()
}

func (l slowLog) Head(ctx context.Context) (eventlog.Head, error) {
	if key, _ := loop.EffectOf(ctx); key != (loop.Key{}) {
		sleep(ctx, slowHead)
		l.meanwhile()
	}
	return l.Log.Head(ctx)
}

func TestAProvisionerWhoseLogIsSlowStillDeletesAMachine(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.kill("provisioner")
		w.runService(slowLog{w.log, func() {}}, "provisioner", w.service("provisioner"))
		web.delete(false)
		w.pass(time.Minute)
		assert.Empty(w, web.machines())
	})
}

func TestAProvisionerWhoseLogIsTooSlowToStopAMachineSaysSo(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		name := web.newest()
		// A Node that has changed may have been without its cordon.
		change := func() {
			assert.NoError(w, w.cluster.UpdateNode(name, func(node *corev1.Node) {
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, "example.org/seen", time.Now().String())
			}))
		}
		w.kill("provisioner")
		w.runService(slowLog{w.log, change}, "provisioner", w.service("provisioner"))
		web.delete(false)
		assert.Contains(w, web.waitsFor("NodeStalled"), "the log answers too slowly")
		w.pass(time.Hour)
		assert.Len(w, web.machines(), 1)
	})
}
