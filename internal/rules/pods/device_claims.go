package pods

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Devices is what decides where a pod's resource claims can be allocated.
type Devices struct {
	Claims    []*resourcev1.ResourceClaim
	Slices    []*resourcev1.ResourceSlice
	Classes   []*resourcev1.DeviceClass
	BoundPods iter.Seq[*corev1.Pod]
	Pending   []*corev1.Pod
}

// deviceIndex has the claims and devices of a model. It is built when the first pod to be placed has a resource claim.
type deviceIndex struct {
	claims  map[types.NamespacedName]*deviceClaim
	classes deviceClasses
	specs   map[string]*claimSpec
	demands map[string]*deviceDemand
	pools   map[poolID]*devicePool
	// local has the pools that only one node can reach, by its name, and networked the others.
	local     map[string][]*devicePool
	networked []*devicePool
}

// deviceClaim is a ResourceClaim and its allocation in the model.
type deviceClaim struct {
	id     int
	object *resourcev1.ResourceClaim
	spec   *claimSpec
	// shared says that several pods name it, and pinned that it stays allocated wherever the model's pods go.
	shared, pinned bool
	allocation     *allocation
	holders        holders
}

// holders counts a claim's pods that are on a node.
type holders struct{ settled, moving int }

func (h *holders) add(delta int, moving bool) {
	if moving {
		h.moving += delta
	} else {
		h.settled += delta
	}
}

// claimSpec is what like claims ask for.
type claimSpec struct {
	id   int
	spec *resourcev1.ResourceClaimSpec
}

// deviceDemand is a pod's claims. Those that come and go with the pod go by their spec, so that replicas keep one shape.
type deviceDemand struct {
	id    int
	index *deviceIndex
	own   []*claimSpec
	named []*deviceClaim
}

func newDeviceIndex(d *Devices) *deviceIndex {
	x := &deviceIndex{
		claims: make(map[types.NamespacedName]*deviceClaim, len(d.Claims)), classes: d.Classes, specs: map[string]*claimSpec{},
		demands: map[string]*deviceDemand{}, pools: map[poolID]*devicePool{}, local: map[string][]*devicePool{},
	}
	x.addSlices(d.Slices)
	for i, object := range d.Claims {
		claim := &deviceClaim{id: i, object: object}
		x.claims[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}] = claim
		if result := object.Status.Allocation; result != nil {
			claim.set(x.newAllocation(result, false))
		}
	}
	users, bound := map[*deviceClaim][]string{}, map[*deviceClaim]bool{}
	for pod := range allPods(d.BoundPods, d.Pending) {
		claims, _ := x.claimsOf(pod)
		for _, claim := range claims {
			users[claim], bound[claim] = append(users[claim], pod.Name), bound[claim] || pod.Spec.NodeName != ""
		}
	}
	for claim, names := range users {
		unknown := func(r resourcev1.ResourceClaimConsumerReference) bool {
			return r.Resource != "pods" || !slices.Contains(names, r.Name)
		}
		claim.shared = len(names) > 1
		claim.pinned = claim.allocation != nil && (!bound[claim] || slices.ContainsFunc(claim.object.Status.ReservedFor, unknown))
	}
	return x
}

// allPods yields the bound and the pending pods that aren't finished.
func allPods(bound iter.Seq[*corev1.Pod], pending []*corev1.Pod) iter.Seq[*corev1.Pod] {
	return func(yield func(*corev1.Pod) bool) {
		for _, list := range []iter.Seq[*corev1.Pod]{bound, slices.Values(pending)} {
			for pod := range list {
				if !IsFinished(pod) && !yield(pod) {
					return
				}
			}
		}
	}
}

// claimsOf returns the pod's claims that exist, and the first problem with any that no node would solve.
func (x *deviceIndex) claimsOf(pod *corev1.Pod) (claims []*deviceClaim, problem string) {
	for _, entry := range pod.Spec.ResourceClaims {
		name := entry.ResourceClaimName
		if name == nil {
			i := slices.IndexFunc(pod.Status.ResourceClaimStatuses, func(s corev1.PodResourceClaimStatus) bool { return s.Name == entry.Name })
			if i < 0 {
				problem = cmp.Or(problem, fmt.Sprintf("its resource claim %s has not been created yet", entry.Name))
				continue
			}
			if name = pod.Status.ResourceClaimStatuses[i].ResourceClaimName; name == nil {
				continue // Kubernetes has found that none is needed.
			}
		}
		claim := x.claims[types.NamespacedName{Namespace: pod.Namespace, Name: *name}]
		if claim == nil {
			problem = cmp.Or(problem, fmt.Sprintf("its resource claim %s doesn't exist", *name))
			continue
		}
		if claim.object.DeletionTimestamp != nil {
			problem = cmp.Or(problem, fmt.Sprintf("its resource claim %s is being deleted", *name))
		}
		if !slices.Contains(claims, claim) {
			claims = append(claims, claim)
		}
	}
	// The allocator's answer depends on the order, so it is the one in which a demand lists them.
	slices.SortStableFunc(claims, func(a, b *deviceClaim) int { return a.rank() - b.rank() })
	return claims, problem
}

func (c *deviceClaim) isNamed() bool { return c.shared || c.pinned }

func (c *deviceClaim) rank() int {
	if c.isNamed() {
		return 1
	}
	return 0
}

func (x *deviceIndex) specOf(claim *deviceClaim) *claimSpec {
	if claim.spec == nil {
		spec := &claim.object.Spec
		encoded, _ := spec.Marshal() // It can't fail.
		claim.spec = intern(x.specs, encoded, func() *claimSpec { return &claimSpec{len(x.specs), spec} })
	}
	return claim.spec
}

// deviceDemandOf returns nil for a pod without claims, and for one with a problem.
func (m *Model) deviceDemandOf(pod *corev1.Pod) (_ *deviceDemand, problem string) {
	if len(pod.Spec.ResourceClaims) == 0 || m.options.Devices == nil {
		return nil, ""
	}
	if m.devices == nil {
		m.devices = newDeviceIndex(m.options.Devices)
	}
	x := m.devices
	claims, problem := x.claimsOf(pod)
	if problem != "" || len(claims) == 0 {
		return nil, problem
	}
	d, s := &deviceDemand{id: len(x.demands) + 1, index: x}, signature{}
	for _, claim := range claims {
		spec := x.specOf(claim)
		if class := x.missingClass(spec); class != "" && (claim.allocation == nil || !claim.isNamed()) {
			return nil, fmt.Sprintf("its resource claim %s asks for device class %s, which doesn't exist", claim.object.Name, class)
		}
		if s = s.flag(claim.isNamed()); claim.isNamed() {
			d.named, s = append(d.named, claim), s.count(claim.id)
		} else {
			d.own, s = append(d.own, spec), s.count(spec.id)
		}
	}
	return intern(x.demands, s, func() *deviceDemand { return d }), ""
}

func (x *deviceIndex) missingClass(s *claimSpec) string {
	for _, request := range s.spec.Devices.Requests {
		for _, option := range optionsOf(request) {
			if _, err := x.classes.Get(option.DeviceClassName); err != nil {
				return option.DeviceClassName
			}
		}
	}
	return ""
}

// optionsOf lists the class, mode and count of each way to meet a request.
func optionsOf(request resourcev1.DeviceRequest) []resourcev1.DeviceSubRequest {
	if e := request.Exactly; e != nil {
		return []resourcev1.DeviceSubRequest{{DeviceClassName: e.DeviceClassName, AllocationMode: e.AllocationMode, Count: e.Count}}
	}
	return request.FirstAvailable
}

// HasClaims reports whether the shape's pods have resource claims.
func (s *Shape) HasClaims() bool { return s.devices != nil }

// ClaimsSpanNodes reports whether a pod that leaves one node can make the shape fit another.
func (s *Shape) ClaimsSpanNodes() bool {
	return s.devices != nil && len(s.devices.named)+len(s.devices.index.networked) > 0
}
