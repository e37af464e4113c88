package simulation

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/sim"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/pkg/provider"
)

const reconnectTime = 30 * time.Second

var errDown = errors.New("connection refused")

type createFunc func(context.Context, provider.Request) (provider.Machine, error)

// cloud is the sim provider with faults.
type cloud struct {
	*sim.Provider

	down, listsNothing atomic.Bool
	listsPart          atomic.Bool
	// knowsNothing is a provider that looks in the wrong project. It finds no machine, and deletes none without an error.
	knowsNothing     atomic.Bool
	restartsNothing  atomic.Bool
	creates, deletes atomic.Int64
	instead          atomic.Pointer[createFunc]
	stopped          sync.Map
	// warned has the time of each announced preemption, and unlisted the machines that are not listed yet.
	warned, unlisted sync.Map
	// beforeStop is called before a machine is deleted or restarted.
	beforeStop    atomic.Pointer[func(name string)]
	refusesToStop atomic.Bool
	// made, if set, hears of each machine that make returns.
	made func(provider.Machine)
}

// onCreate replaces the create call. Nil puts it back.
func (c *cloud) onCreate(create createFunc) { c.instead.Store(&create) }

func (c *cloud) Create(ctx context.Context, request provider.Request) (provider.Machine, error) {
	c.creates.Add(1)
	if instead := c.instead.Load(); instead != nil && *instead != nil {
		return (*instead)(ctx, request)
	}
	return c.make(ctx, request)
}

// make is a create without a fault.
func (c *cloud) make(ctx context.Context, request provider.Request) (provider.Machine, error) {
	machine, err := c.Provider.Create(ctx, request)
	if err == nil && c.made != nil {
		c.made(machine)
	}
	return machine, err
}

func (c *cloud) Get(ctx context.Context, name string) (provider.Machine, error) {
	if c.down.Load() {
		return provider.Machine{}, errDown
	}
	if c.knowsNothing.Load() {
		return provider.Machine{}, provider.ErrNotFound
	}
	if _, late := c.unlisted.Load(name); late {
		return provider.Machine{}, provider.ErrNotListed
	}
	machine, err := c.Provider.Get(ctx, name)
	return c.withFaults(machine), err
}

func (c *cloud) withFaults(machine provider.Machine) provider.Machine {
	_, stopped := c.stopped.Load(machine.Name)
	machine.Stopped = machine.Stopped || stopped
	if at, warned := c.warned.Load(machine.Name); warned {
		machine.PreemptAt = at.(time.Time)
	}
	return machine
}

func (c *cloud) List(ctx context.Context, installation, cluster string) ([]provider.Machine, error) {
	if c.down.Load() {
		return nil, errDown
	}
	if c.listsPart.Load() {
		return nil, provider.ErrIncomplete
	}
	if c.listsNothing.Load() || c.knowsNothing.Load() {
		return nil, nil
	}
	machines, err := c.Provider.List(ctx, installation, cluster)
	for i := range machines {
		machines[i] = c.withFaults(machines[i])
	}
	return slices.DeleteFunc(machines, func(machine provider.Machine) bool {
		_, late := c.unlisted.Load(machine.Name)
		return late
	}), err
}

func (c *cloud) Delete(ctx context.Context, name string) error {
	if c.deletes.Add(1); c.knowsNothing.Load() {
		return nil
	}
	if err := c.mayStop(name); err != nil {
		return err
	}
	return c.Provider.Delete(ctx, name)
}

func (c *cloud) Restart(ctx context.Context, name string) error {
	if c.restartsNothing.Load() {
		return nil
	}
	if err := c.mayStop(name); err != nil {
		return err
	}
	return c.Provider.Restart(ctx, name)
}

func (c *cloud) mayStop(name string) error {
	if c.refusesToStop.Load() {
		return errDown
	}
	if before := c.beforeStop.Load(); before != nil {
		(*before)(name)
	}
	return nil
}

// network counts and breaks the calls to a cluster.
type network struct {
	kube.Cluster

	down                          atomic.Bool
	refusesEvents, refusesPatches atomic.Bool
	// podDeletes leaves out the pods that are cleared away after their machine.
	evictions, refusedEvictions, podDeletes atomic.Int64
	schedulingWatches                       atomic.Int64
	// beforeDelete is called before a Node is deleted.
	beforeDelete atomic.Pointer[func(name string)]
}

func (n *network) WatchNodes(ctx context.Context, changed kube.Handler[*corev1.Node]) (kube.Cache[*corev1.Node], error) {
	for n.down.Load() {
		if !sleep(ctx, reconnectTime) {
			return nil, ctx.Err()
		}
	}
	return n.Cluster.WatchNodes(ctx, changed)
}

func (n *network) GetNode(ctx context.Context, name string) (*corev1.Node, error) {
	if n.down.Load() {
		return nil, errDown
	}
	return n.Cluster.GetNode(ctx, name)
}

func (n *network) PatchNode(ctx context.Context, before, after *corev1.Node) error {
	if n.down.Load() || n.refusesPatches.Load() {
		return errDown
	}
	return n.Cluster.PatchNode(ctx, before, after)
}

func (n *network) DeleteNode(ctx context.Context, node *corev1.Node) error {
	if before := n.beforeDelete.Load(); before != nil {
		(*before)(node.Name)
	}
	return n.Cluster.DeleteNode(ctx, node)
}

func (n *network) EvictPod(ctx context.Context, pod *corev1.Pod, grace *int64) error {
	err := n.Cluster.EvictPod(ctx, pod, grace)
	if errors.Is(err, kube.ErrRefusedByBudget) {
		n.refusedEvictions.Add(1)
	} else {
		n.evictions.Add(1)
	}
	return err
}

func (n *network) DeletePod(ctx context.Context, pod *corev1.Pod, grace int64) error {
	if grace > 0 {
		n.podDeletes.Add(1)
	}
	return n.Cluster.DeletePod(ctx, pod, grace)
}

type unreadableLog struct{ eventlog.Memory }

func (*unreadableLog) Head(context.Context) (eventlog.Head, error) { return eventlog.Head{}, errDown }

func (w *world) startWithoutLog(name string) {
	service := w.service(name)
	w.processOn(w.log, name, func(ctx context.Context, _ *view.View) { w.run(ctx, name, view.New(&unreadableLog{}), service) })
}
