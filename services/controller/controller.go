// Package controller is the service that turns NodeGroup objects into commits, and shows each group in its object's status.
// It is a part of the drover command, and not for other programs.
//
// It works by name and not by group, since an object may have no group and a group no object.
package controller

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/drover-project/drover/internal/engine/admit"
	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/trouble"
	"github.com/drover-project/drover/internal/engine/view"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/store/catalogs"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/secrets"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	workers = 4
	// statusDelay gathers the commits of a busy group into one write of its status.
	statusDelay = 250 * time.Millisecond

	firstRetry   = 10 * time.Millisecond
	longestRetry = 30 * time.Second
)

// Options are what the controller works with in one cluster.
type Options struct {
	Installation string
	// Config has its defaults filled in.
	Config     *configv1.Cluster
	Cluster    kube.Cluster
	ClusterUID string
	Secrets    *secrets.Store
	Catalogs   *catalogs.Store
	Troubles   *trouble.List
	// Report is told why the objects can't be watched, and then nil.
	Report func(error)

	// The rest is for admission.
	GroupsPerCluster int
	Traits           provider.Traits
	Join             provider.Join
}

type controller struct {
	Options

	loop     *loop.Loop
	objects  kube.NodeGroups
	admitter admit.Admitter
	// queue holds the names to look at.
	queue workqueue.TypedRateLimitingInterface[string]
	// watches is never nil once the controller has started.
	watches atomic.Pointer[watches]
	// verdicts holds a verdict by name.
	verdicts sync.Map
	// others holds, by name, the UIDs of the objects that are known to be another installation's.
	others sync.Map
}

// New returns the service. It has nothing to do in the embedded cluster.
func New(opts Options) loop.Service {
	return loop.Service{Start: func(ctx context.Context, l *loop.Loop) (loop.Decide, error) {
		idle := func(*loop.Step) {}
		objects, ok := opts.Cluster.(kube.NodeGroups)
		if !ok {
			return idle, nil
		}
		c := &controller{
			Options: opts, loop: l, objects: objects,
			admitter: admit.Admitter{View: l.View(), Secrets: opts.Secrets, GroupsPerCluster: opts.GroupsPerCluster},
			queue:    workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, longestRetry)),
		}
		context.AfterFunc(ctx, c.queue.ShutDown)
		return idle, c.start(ctx)
	}}
}

func (c *controller) start(ctx context.Context) error {
	if err := c.watchDefinition(ctx); err != nil {
		return err
	}
	c.loop.OnCommit(func(entry *view.Entry) {
		if g := entry.Group; g != nil && (g.OwningObject != nil || c.watches.Load().object(g.Name) != nil) {
			c.queue.AddAfter(g.Name, statusDelay)
		}
	})
	c.loop.Go("follow the troubles", func() {
		for ctx.Err() == nil {
			changed := c.Troubles.NextChange()
			c.wakeAll()
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	})
	for range workers {
		c.loop.Go("reconcile objects", func() {
			for name, over := c.queue.Get(); !over; name, over = c.queue.Get() {
				c.work(ctx, name)
			}
		})
	}
	return nil
}

// wakeAll queues every object, and every group that has one on record.
func (c *controller) wakeAll() {
	c.watches.Load().wakeObjects(c)
	for _, entry := range c.loop.View().Live(c.Config.GetName()) {
		if entry.Group.OwningObject != nil {
			c.queue.Add(entry.Group.Name)
		}
	}
}

func (c *controller) work(ctx context.Context, name string) {
	defer c.queue.Done(name)
	err := func() (err error) {
		// One object must not stop the others, nor the services that share the process.
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
		}()
		return c.reconcile(ctx, name)
	}()
	if err == nil {
		c.queue.Forget(name)
		return
	}
	c.queue.AddRateLimited(name)
	if ctx.Err() == nil && !isRace(err) {
		c.loop.Logger().ErrorContext(ctx, "a NodeGroup object could not be reconciled, and will be tried again", "name", name, "error", err)
	}
}

// isRace reports whether an error only says that the object or the group has changed since it was read.
func isRace(err error) bool {
	return errors.Is(err, eventlog.ErrConflict) || apierrors.IsConflict(err) || apierrors.IsNotFound(err)
}
