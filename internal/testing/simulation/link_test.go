package simulation

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

var errLostReply = errors.New("the reply was lost")

// link is one process's way to the log, the cluster and the provider. Its calls take effect, and then it may lose
// their replies or crash the process, which so never records what it has done.
type link struct {
	sim  *simulation
	name string
	// life ends with the process. Crash is nil for one that doesn't crash.
	life  context.Context
	crash func()

	logLag, cacheLag time.Duration

	mu   sync.Mutex
	dice *rand.Rand
}

func (l *link) percent() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dice.Int64N(100)
}

// call is for whatever changes the log, the cluster or the cloud.
func (l *link) call(ctx context.Context, what string, effect func() error) error {
	key, readOnly := loop.EffectOf(ctx)
	assert.False(l.sim, readOnly, "the effect %v claims to be read-only, and calls %s", key, what)
	if what != "append" {
		l.sim.yield(l.name, key, what)
	}
	if err := l.life.Err(); err != nil {
		return err
	}
	began := time.Now()
	if err := effect(); err != nil {
		return err
	}
	if time.Since(began) > 0 {
		l.sim.yield(l.name, key, "has its answer")
	}
	odds, roll := l.sim.mishaps.Load(), l.percent()
	if what == "append" {
		// Appends outnumber all other calls, and would otherwise get most of the crashes.
		odds /= 4
	}
	switch {
	case roll >= odds:
		return nil
	case roll%3 == 0 && l.crash != nil:
		l.sim.saw("a crash after "+what, l.name)
		l.sim.yield(l.name, key, "crashes")
		l.crash()
		return l.life.Err()
	default:
		l.sim.saw("a lost reply to "+what, l.name)
		return errLostReply
	}
}

type linkedLog struct {
	view.Log
	*link
}

func (l linkedLog) Append(ctx context.Context, commit *v1.Commit, after uint64) (sequence uint64, err error) {
	if commit.GetService() == "observer" && l.sim.hadTwo("observer") && l.sim.witness.busy() {
		// Two observers contradict each other for as long as their caches differ, which needs time to pass.
		l.sim.sleep(ctx, 10*time.Second, l.name, "goes on with", commit.GetGroupId())
	}
	if l.life.Err() == nil && l.percent() < l.sim.mishaps.Load()/8 {
		l.sim.saw("a late append", l.name)
		l.sim.later(time.Second, func(ctx context.Context) { _, _ = l.sim.witness.append(ctx, commit, after) })
		return 0, errLostReply
	}
	err = l.call(ctx, "append", func() (err error) {
		sequence, err = l.sim.witness.append(ctx, commit, after)
		return err
	})
	return sequence, err
}

type linkedCloud struct {
	provider.Provider
	*link
}

func (l linkedCloud) Create(ctx context.Context, request provider.Request) (machine provider.Machine, err error) {
	wanted := l.sim.witness.isPending(request)
	err = l.call(ctx, "create", func() (err error) {
		if wanted && l.sim.witness.isDoneWith(request) {
			// Another replica has recorded and retired the machine between this one's guard and its call. That takes a
			// frozen process, which docs/guarantees.md leaves out.
			return errDown
		}
		machine, err = l.Provider.Create(ctx, request)
		return err
	})
	if err != nil {
		return provider.Machine{}, err
	}
	return machine, nil
}

func (l linkedCloud) Delete(ctx context.Context, name string) error {
	return l.call(ctx, "delete", func() error {
		l.sim.witness.deleteMachine(name)
		return l.Provider.Delete(ctx, name)
	})
}

func (l linkedCloud) Restart(ctx context.Context, name string) error {
	return l.call(ctx, "restart", func() error { return l.Provider.Restart(ctx, name) })
}

func (l linkedCloud) Release(ctx context.Context, name string) error {
	return l.call(ctx, "release", func() error { return l.Provider.Release(ctx, name) })
}

type linkedCluster struct {
	kube.Cluster
	*link
}

func (l linkedCluster) PatchNode(ctx context.Context, before, after *corev1.Node) error {
	return l.call(ctx, "patch", func() error {
		patch := func() error { return l.Cluster.PatchNode(ctx, before, after) }
		if after.Spec.Unschedulable && !before.Spec.Unschedulable {
			return l.sim.witness.cordon(after, patch)
		}
		return patch()
	})
}

func (l linkedCluster) DeleteNode(ctx context.Context, node *corev1.Node) error {
	return l.call(ctx, "delete Node", func() error {
		l.sim.witness.deleteNode(node)
		return l.Cluster.DeleteNode(ctx, node)
	})
}

func (l linkedCluster) EvictPod(ctx context.Context, pod *corev1.Pod, grace *int64) error {
	return l.call(ctx, "evict", func() error {
		return l.sim.witness.evict(pod, func() error { return l.Cluster.EvictPod(ctx, pod, grace) })
	})
}

func (l linkedCluster) PatchPod(ctx context.Context, before, after *corev1.Pod) error {
	return l.call(ctx, "patch pod", func() error { return l.Cluster.PatchPod(ctx, before, after) })
}

func (l linkedCluster) DeleteClaim(ctx context.Context, namespace, name string, uid types.UID) error {
	return l.call(ctx, "delete claim", func() error {
		l.sim.witness.deleteClaim(name)
		return l.Cluster.DeleteClaim(ctx, namespace, name, uid)
	})
}

func (l linkedCluster) DeletePod(ctx context.Context, pod *corev1.Pod, grace int64) error {
	return l.call(ctx, "delete pod", func() error {
		l.sim.witness.deletePod(pod, grace)
		return l.Cluster.DeletePod(ctx, pod, grace)
	})
}

func (l linkedCluster) PutTenancy(ctx context.Context, policy kube.TenancyPolicy) error {
	return l.call(ctx, "put policy", func() error { return l.Cluster.PutTenancy(ctx, policy) })
}

func (l linkedCluster) DeleteTenancy(ctx context.Context, installation, groupID string) error {
	return l.call(ctx, "delete policy", func() error { return l.Cluster.DeleteTenancy(ctx, installation, groupID) })
}
