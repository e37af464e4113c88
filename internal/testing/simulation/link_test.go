package simulation

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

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

func (l *link) call(what string, effect func() error) error {
	if err := l.life.Err(); err != nil {
		return err
	}
	if err := effect(); err != nil {
		return err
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
		sleep(ctx, 10*time.Second)
	}
	if l.life.Err() == nil && l.percent() < l.sim.mishaps.Load()/8 {
		l.sim.saw("a late append", l.name)
		l.sim.later(time.Second, func(ctx context.Context) { _, _ = l.sim.witness.append(ctx, commit, after) })
		return 0, errLostReply
	}
	err = l.call("append", func() (err error) {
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
	err = l.call("create", func() (err error) {
		machine, err = l.Provider.Create(ctx, request)
		return err
	})
	if err != nil {
		return provider.Machine{}, err
	}
	return machine, nil
}

func (l linkedCloud) Delete(ctx context.Context, name string) error {
	return l.call("delete", func() error { return l.Provider.Delete(ctx, name) })
}

func (l linkedCloud) Restart(ctx context.Context, name string) error {
	return l.call("restart", func() error { return l.Provider.Restart(ctx, name) })
}

func (l linkedCloud) Release(ctx context.Context, name string) error {
	return l.call("release", func() error { return l.Provider.Release(ctx, name) })
}

type linkedCluster struct {
	kube.Cluster
	*link
}

func (l linkedCluster) PatchNode(ctx context.Context, before, after *corev1.Node) error {
	return l.call("patch", func() error {
		patch := func() error { return l.Cluster.PatchNode(ctx, before, after) }
		if after.Spec.Unschedulable && !before.Spec.Unschedulable {
			return l.sim.witness.cordon(after, patch)
		}
		return patch()
	})
}

func (l linkedCluster) DeleteNode(ctx context.Context, node *corev1.Node) error {
	return l.call("delete Node", func() error {
		l.sim.witness.deleteNode(node)
		return l.Cluster.DeleteNode(ctx, node)
	})
}

func (l linkedCluster) EvictPod(ctx context.Context, pod *corev1.Pod, grace *int64) error {
	return l.call("evict", func() error { return l.Cluster.EvictPod(ctx, pod, grace) })
}

func (l linkedCluster) DeletePod(ctx context.Context, pod *corev1.Pod, grace int64) error {
	return l.call("delete pod", func() error {
		l.sim.witness.deletePod(pod)
		return l.Cluster.DeletePod(ctx, pod, grace)
	})
}
