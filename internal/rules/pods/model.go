package pods

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
)

// Options say what a Model knows beside nodes and pods.
type Options struct {
	// Namespaces are for namespace selectors. One that isn't listed has only the label with its name.
	Namespaces []*corev1.Namespace
	// Storage is nil if volumes keep no pod off a node.
	Storage *Storage
	// Devices is nil if resource claims keep no pod off a node.
	Devices *Devices
	// Preferences makes the model read preferred pod affinity and ScheduleAnyway constraints, for Demand.TopologyScore.
	Preferences bool
	// SoftZoneSpreads makes it read the ScheduleAnyway constraints over zones, for Demand.SoftSkew.
	SoftZoneSpreads bool
}

// Storage is what decides where a pod's claims can be used.
type Storage struct {
	Claims    []*corev1.PersistentVolumeClaim
	Volumes   []*corev1.PersistentVolume
	Classes   []*storagev1.StorageClass
	BoundPods iter.Seq[*corev1.Pod]
	Pending   []*corev1.Pod
	CSINodes  []*storagev1.CSINode
	// LimitedDrivers are the CSI drivers in any Expected.AttachLimits.
	LimitedDrivers []string
}

// Model says whether pods fit nodes, as kube-scheduler's filters do. It tracks only what the pods to be placed ask about,
// so it is filled in this order:
//
//  1. DemandOf for each pod that may be placed.
//  2. NewNode and Register for each node, and Reserve and Count with the UsageOf each pod on it. Then HoldClaims.
//  3. ClassOf for each pod that may be placed.
//
// A pod then fits a node if its class Fits and has no Conflict there. Nodes and pods may come and go afterwards, for as
// long as Version stays the same. Ids follow the order of the calls, so no decision may rest on them.
type Model struct {
	// Resources are those that the demands request.
	Resources ResourceNames
	// Keys are the topology keys that any pod names.
	Keys map[string]*TopologyKey

	options   Options
	policies  []func(*corev1.Pod) string
	claims    *claimIndex
	attach    *attachIndex
	devices   *deviceIndex
	selectors selectorIndex
	// countsPods says whether any demand has a rule about other pods.
	countsPods     bool
	eligible       []*eligibleNodes
	allCounters    []*counter
	nodes, classes int

	// Equal things are made once, and found again by their signature.
	knownFilters  map[string]*NodeFilter
	knownShapes   map[string]*Shape
	knownDemands  map[string]*Demand
	knownClasses  map[string]*Class
	knownRepels   map[string][]*counter
	knownEligible map[string]*eligibleNodes

	// Buffers that each pod reuses.
	scratch  signature
	requests Amounts
	refusals []string
	matched  []*Selector
}

// NewModel returns a model without nodes and pods.
func NewModel(options Options) *Model {
	return &Model{
		Resources: BaseResources(), Keys: map[string]*TopologyKey{}, options: options,
		selectors:    selectorIndex{namespaces: options.Namespaces, known: map[string]*Selector{}, byLabel: map[indexKey][]*Selector{}},
		knownFilters: map[string]*NodeFilter{}, knownShapes: map[string]*Shape{}, knownDemands: map[string]*Demand{},
		knownClasses: map[string]*Class{}, knownRepels: map[string][]*counter{}, knownEligible: map[string]*eligibleNodes{},
	}
}

// Version goes up when a pod brings a resource or a rule that is new to the model. Earlier nodes and classes lack it.
func (m *Model) Version() int { return len(m.Resources) + len(m.allCounters) }

// Size measures the model's memory, which never shrinks.
func (m *Model) Size() int { return m.nodes + len(m.knownShapes) + len(m.knownDemands) + m.classes }

// PolicyID names a policy of a model. The zero value is none.
type PolicyID int16

// AddPolicy adds a function that says why a pod may not run on certain nodes, or returns "". Call it before DemandOf.
func (m *Model) AddPolicy(refuses func(*corev1.Pod) string) PolicyID {
	m.policies = append(m.policies, refuses)
	return PolicyID(len(m.policies))
}

// Demand is all that a pod's spec asks for. Pods that ask for the same share one.
type Demand struct {
	*Shape
	topologyRules
	Priority int32

	id int
	// unselected is the class of its pods that match no selector.
	unselected *Class
}

// DemandOf also returns a problem if no node would help the pod. The demand is nil if the problem is with a claim.
func (m *Model) DemandOf(pod *corev1.Pod) (d *Demand, problem string) {
	shape, problem := m.ShapeOf(pod)
	if shape == nil {
		return nil, problem
	}
	priority := schedulinghelper.PodPriority(pod)
	m.scratch = m.scratch[:0].count(shape.ShapeID).number(int64(priority)).
		podTerms(pod, affinityTerms(pod)).podTerms(pod, antiAffinityTerms(pod)).spreads(pod, spreadConstraints(pod, corev1.DoNotSchedule))
	if m.options.Preferences {
		m.scratch = m.scratch.preferences(pod)
	}
	if m.options.SoftZoneSpreads {
		m.scratch = m.scratch.spreads(pod, SoftZoneSpreads(pod))
	}
	d = intern(m.knownDemands, m.scratch, func() *Demand {
		return &Demand{Shape: shape, topologyRules: m.rulesOf(pod, shape.NodeFilter), id: len(m.knownDemands), Priority: priority}
	})
	if d.invalid {
		problem = "a label selector in its affinity or spread is not valid"
	}
	return d, problem
}

// ShapeOf is DemandOf for a caller that leaves out the rules about other pods.
func (m *Model) ShapeOf(pod *corev1.Pod) (shape *Shape, problem string) {
	filter, problem := m.filterOf(pod)
	if filter == nil {
		return nil, problem
	}
	devices, problem := m.deviceDemandOf(pod)
	if problem != "" {
		return nil, problem
	}
	m.learnDrivers(pod)
	requests, ports := Requests(pod), hostPorts(pod)
	m.requests = m.Resources.learn(m.requests, requests)
	shared := m.requestVolumes(pod)
	s := m.scratch[:0].count(filter.id).flag(devices != nil).count(len(shared)).count(len(ports))
	if devices != nil {
		s = s.count(devices.id)
	}
	for _, v := range shared {
		s = s.count(v.id)
	}
	for _, p := range ports {
		s = s.text(p.address).text(string(p.protocol)).number(int64(p.number))
	}
	for _, n := range m.requests {
		s = s.number(n)
	}
	m.scratch = s
	return intern(m.knownShapes, s, func() *Shape {
		return &Shape{
			NodeFilter: filter, ShapeID: len(m.knownShapes), Requests: slices.Clone(m.requests), GPUs: CountGPUs(requests), Ports: ports,
			sharedVolumes: shared, devices: devices,
		}
	}), ""
}

func (m *Model) filterOf(pod *corev1.Pod) (filter *NodeFilter, problem string) {
	m.refusals = m.refusals[:0]
	for _, refuses := range m.policies {
		m.refusals = append(m.refusals, refuses(pod))
	}
	s := m.scratch[:0].nodeChoice(pod).tolerations(pod.Spec.Tolerations).texts(m.refusals)
	var volumes []*volumeRule
	for i := range pod.Spec.Volumes {
		name := ClaimName(pod, &pod.Spec.Volumes[i])
		if name == "" || m.options.Storage == nil {
			continue
		}
		if m.claims == nil {
			m.claims, m.attach = newClaimIndex(m.options.Storage), newAttachIndex(m.options.Storage)
		}
		rule, problem := m.claims.ruleFor(pod, &pod.Spec.Volumes[i])
		if problem != "" {
			return nil, fmt.Sprintf("its claim %s %s", name, problem)
		}
		volumes, s = append(volumes, rule), s.count(rule.id)
	}
	m.scratch = s
	return intern(m.knownFilters, s, func() *NodeFilter {
		f := NewNodeFilter(pod)
		f.id, f.volumes, f.refusals = len(m.knownFilters), volumes, slices.Clone(m.refusals)
		return f
	}), ""
}

// NewNode returns a node without pods. The object must not change afterwards.
func (m *Model) NewNode(object *corev1.Node) Node { return m.NewExpectedNode(object, Expected{}) }

// Expected is what the drivers on a node will report once they have started.
type Expected struct {
	// AttachLimits says, by CSI driver, how many volumes it can attach.
	AttachLimits map[string]int32
	// Slices name no node. The node and each of its clones get pools of their own.
	Slices []*resourcev1.ResourceSliceSpec
}

// NewExpectedNode is NewNode for one that is new or still starting.
func (m *Model) NewExpectedNode(object *corev1.Node, expected Expected) Node {
	m.nodes++
	free := m.Resources.Read(make(Amounts, len(m.Resources)), object.Status.Allocatable)
	n := Node{Object: object, Free: free, id: int32(m.nodes - 1), name: object.Name, hostname: object.Labels[corev1.LabelHostname], slices: expected.Slices}
	m.setAttachLimits(&n, expected.AttachLimits)
	return n
}

// Register makes topology spread see the node's domains, with 1, or no longer, with -1.
func (m *Model) Register(n *Node, delta int) {
	for _, e := range m.eligible {
		e.add(n, delta)
	}
}

// UsageOf takes a pod and its Requests. The result is valid until the model's next call, unless it is cloned.
func (m *Model) UsageOf(pod *corev1.Pod, requests corev1.ResourceList) Usage {
	m.requests = m.Resources.Read(m.requests, requests)
	m.requests[PodCount] = 1
	u := Usage{requests: m.requests, ports: hostPorts(pod), repels: m.repelsOf(pod), Workload: !BelongsToNode(pod), terminating: pod.DeletionTimestamp != nil}
	u.sharedVolumes = m.requestVolumes(pod)
	if m.countsPods {
		m.matched = m.selectors.matching(m.matched, pod)
		u.matches = m.matched
	}
	return u
}

// UsageOfNodePod is for a pod that belongs to its node, and of which only the requests are known.
func (m *Model) UsageOfNodePod(requests corev1.ResourceList) Usage {
	u := Usage{requests: m.Resources.Read(nil, requests)}
	u.requests[PodCount] = 1
	return u
}

// Class is pods that the scheduler can't tell apart: they have one demand, and match the same selectors.
type Class struct {
	*Demand
	// ClassID counts a model's classes from 0.
	ClassID int
	Matches []*Selector
	// avoids has the counters of its own anti-affinity, and then those of other pods' anti-affinity to it.
	avoids []*counter
}

// ClassOf takes a pod and its demand.
func (m *Model) ClassOf(pod *corev1.Pod, d *Demand) *Class {
	m.matched = m.selectors.matching(m.matched, pod)
	if len(m.matched) == 0 {
		if d.unselected == nil {
			d.unselected = m.newClass(d)
		}
		return d.unselected
	}
	m.scratch = m.scratch[:0].count(d.id)
	for _, s := range m.matched {
		m.scratch = m.scratch.count(s.id)
	}
	return intern(m.knownClasses, m.scratch, func() *Class { return m.newClass(d) })
}

func (m *Model) newClass(d *Demand) *Class {
	var others []*counter
	for _, s := range m.matched {
		others = append(others, s.repelledBy...)
	}
	slices.SortFunc(others, func(a, b *counter) int { return cmp.Compare(a.key.name, b.key.name) })
	m.classes++
	return &Class{Demand: d, ClassID: m.classes - 1, Matches: slices.Clone(m.matched), avoids: slices.Concat(d.antiAffinity, others)}
}

// Usage is that of a running pod of the class.
func (c *Class) Usage() Usage {
	return Usage{requests: c.Requests, ports: c.Ports, sharedVolumes: c.sharedVolumes, matches: c.Matches, repels: c.repels, Workload: true}
}
