package pods

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// allocatorFeatures are all but the experimental ones. An API server drops the fields of those that are off in its cluster.
var allocatorFeatures = structured.Features{
	AdminAccess: true, ConsumableCapacity: true, DeviceBindingAndStatus: true, DeviceTaints: true,
	FractionalCapacityRange: true, PartitionableDevices: true, PrioritizedList: true,
}

// celCache is made on first use, since a CEL environment is large.
var celCache = sync.OnceValue(func() *cel.Cache { return cel.NewCache(64, cel.Features{EnableConsumableCapacity: true}) })

const maxAllocatorSteps = 20_000

var errTooManySteps = errors.New("there are too many combinations of devices to try")

// stepLimit bounds a search without a clock. The allocator asks for its context's error at each step.
type stepLimit struct {
	context.Context
	left int
}

func (l *stepLimit) Err() error {
	if l.left--; l.left < 0 {
		return errTooManySteps
	}
	return nil
}

type deviceClasses []*resourcev1.DeviceClass

func (c deviceClasses) List() ([]*resourcev1.DeviceClass, error) { return c, nil }

func (c deviceClasses) Get(name string) (*resourcev1.DeviceClass, error) {
	if i := slices.IndexFunc(c, func(class *resourcev1.DeviceClass) bool { return class.Name == name }); i >= 0 {
		return c[i], nil
	}
	return nil, fmt.Errorf("device class %s doesn't exist", name)
}

// answer is what the allocator said. It has no results if the claims don't fit.
type answer struct {
	results []resourcev1.AllocationResult
	err     error
	// changes is the sum of the pools' changes at the time.
	changes int
	// room is how often the claims fit, once it has been counted up to roomLimit.
	room      DeviceRoom
	roomLimit int
}

// question returns the key of an answer, and the changes that it has to be up to.
func (d *nodeDevices) question(specs []*claimSpec, settled bool) (key string, changes int) {
	s := signature{}.flag(settled)
	for _, spec := range specs {
		s = s.count(spec.id)
	}
	for _, p := range d.pools {
		if settled {
			changes += p.settledChanges
		} else {
			changes += p.changes
		}
	}
	return string(s), changes
}

// allocate finds devices on the node for all of the claims at once, and takes none.
func (x *deviceIndex) allocate(n *Node, specs []*claimSpec) answer {
	d := x.devicesOf(n)
	key, changes := d.question(specs, n.settled)
	a, known := d.answers[key]
	if !known || a.changes != changes {
		a = answer{changes: changes}
		a.results, a.err = x.runAllocator(d, d.state(n.settled), specs)
		d.answers[key] = a
	}
	return a
}

// state has what is allocated of the node's pools.
func (d *nodeDevices) state(settled bool) structured.AllocatedState {
	state := structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}
	for _, p := range d.pools {
		for a := range p.held {
			for i := range a.devices {
				if device := &a.devices[i]; (!settled || !a.moving) && p.poolID == (poolID{device.Driver, device.Pool}) {
					markAllocated(state, device)
				}
			}
		}
	}
	return state
}

func markAllocated(state structured.AllocatedState, device *resourcev1.DeviceRequestAllocationResult) {
	switch id := structured.MakeDeviceID(device.Driver, device.Pool, device.Device); {
	case ptr.Deref(device.AdminAccess, false): // It leaves the device free for others.
	case device.ShareID != nil:
		state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, device.ShareID))
		state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, device.ConsumedCapacity))
	default:
		state.AllocatedDevices.Insert(id)
	}
}

func (x *deviceIndex) runAllocator(d *nodeDevices, state structured.AllocatedState, specs []*claimSpec) ([]resourcev1.AllocationResult, error) {
	var reachable []*resourcev1.ResourceSlice
	for _, p := range d.pools {
		reachable = append(reachable, p.slices...)
	}
	// Like claims share an answer, so its errors name them by their place in the pod.
	claims := make([]*resourcev1.ResourceClaim, len(specs))
	for i, s := range specs {
		claims[i] = &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: "#" + strconv.Itoa(i+1)}, Spec: *s.spec}
	}
	ctx := &stepLimit{klog.NewContext(context.Background(), klog.Logger{}), maxAllocatorSteps}
	allocator, err := structured.NewAllocator(ctx, allocatorFeatures, state, x.classes, reachable, celCache())
	if err != nil {
		return nil, err
	}
	results, err := allocator.Allocate(ctx, d.object, claims)
	if err != nil && ctx.left < 0 {
		err = errTooManySteps
	}
	return results, err
}

// unallocated lists what has to be allocated for one more pod, as the node sees it.
func (d *deviceDemand) unallocated(settled bool) []*claimSpec {
	specs := slices.Clip(d.own)
	for _, claim := range d.named {
		if !claim.isAllocated(settled) {
			specs = append(specs, claim.spec)
		}
	}
	return specs
}

// whyNot says why the claims keep a pod off the node, or returns "". The demand may be nil.
func (d *deviceDemand) whyNot(n *Node) string {
	if d == nil {
		return ""
	}
	for _, claim := range d.named {
		if claim.isAllocated(n.settled) && !claim.allocation.reaches(d.index.devicesOf(n).object) {
			return "a node can't reach the devices that are allocated to resource claim " + claim.object.Name
		}
	}
	specs := d.unallocated(n.settled)
	if len(specs) == 0 {
		return ""
	}
	switch a := d.index.allocate(n, specs); {
	case a.err != nil:
		firstLine, _, _ := strings.Cut(a.err.Error(), "\n")
		return "the pod's resource claims can't be allocated: " + firstLine
	case a.results == nil:
		return "a node lacks the devices that the pod's resource claims ask for"
	}
	return ""
}
