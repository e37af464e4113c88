package memory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/drover-project/drover/internal/kube"
)

// demand is all that a pod asks of a node.
type demand struct {
	// key is the same for pods that the scheduler can't tell apart.
	key         string
	priority    int32
	requests    []request
	ports       []hostPort
	tolerations []corev1.Toleration
	required    nodeaffinity.RequiredNodeAffinity
	preferred   *nodeaffinity.PreferredSchedulingTerms
}

type request struct {
	name   corev1.ResourceName
	amount int64
}

// hostPort has an empty address if it takes the port on all of them.
type hostPort struct {
	address  string
	protocol corev1.Protocol
	port     int32
}

func demandOf(spec *corev1.PodSpec) *demand {
	d := &demand{
		priority:    *cmp.Or(spec.Priority, new(int32(0))),
		requests:    []request{{corev1.ResourcePods, 1}},
		ports:       hostPorts(spec),
		tolerations: spec.Tolerations,
		required:    nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity),
	}
	requested := amounts(effectiveRequests(spec))
	for _, name := range slices.Sorted(maps.Keys(requested)) {
		if requested[name] > 0 {
			d.requests = append(d.requests, request{name, requested[name]})
		}
	}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		// Manifests are validated, and a pod that is edited to hold broken terms prefers nothing.
		d.preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	d.key = digest([]any{d.priority, fmt.Sprint(d.requests, d.ports), spec.Tolerations, spec.NodeSelector, spec.Affinity})
	return d
}

func effectiveRequests(spec *corev1.PodSpec) corev1.ResourceList {
	return resourcehelper.PodRequests(&corev1.Pod{Spec: *spec}, resourcehelper.PodResourcesOptions{})
}

// amounts counts CPU in thousandths and all else in whole units.
func amounts(resources corev1.ResourceList) map[corev1.ResourceName]int64 {
	counted := make(map[corev1.ResourceName]int64, len(resources))
	for name, quantity := range resources {
		counted[name] = quantity.Value()
		if name == corev1.ResourceCPU {
			counted[name] = quantity.MilliValue()
		}
	}
	return counted
}

func hostPorts(spec *corev1.PodSpec) []hostPort {
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(container corev1.Container) bool {
		return container.RestartPolicy == nil || *container.RestartPolicy != corev1.ContainerRestartPolicyAlways
	})
	var ports []hostPort
	for _, container := range slices.Concat(sidecars, spec.Containers) {
		for _, port := range container.Ports {
			taken := hostPort{protocol: cmp.Or(port.Protocol, corev1.ProtocolTCP), port: port.HostPort}
			if spec.HostNetwork {
				taken.port = port.ContainerPort
			}
			if port.HostIP != "0.0.0.0" {
				taken.address = port.HostIP
			}
			if taken.port != 0 {
				ports = append(ports, taken)
			}
		}
	}
	return ports
}

func (p hostPort) collides(other hostPort) bool {
	return p.port == other.port && p.protocol == other.protocol && (p.address == other.address || p.address == "" || other.address == "")
}

func effectiveTaints(node *corev1.Node) []corev1.Taint {
	var keys []string
	if node.Spec.Unschedulable {
		keys = append(keys, corev1.TaintNodeUnschedulable)
	}
	switch kube.ReadyCondition(node).Status {
	case corev1.ConditionTrue:
	case corev1.ConditionUnknown:
		keys = append(keys, corev1.TaintNodeUnreachable)
	default:
		keys = append(keys, corev1.TaintNodeNotReady)
	}
	var taints []corev1.Taint
	for _, key := range keys {
		taints = append(taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	}
	return append(taints, node.Spec.Taints...)
}

func (d *demand) tolerationOf(taint *corev1.Taint) *corev1.Toleration {
	for i := range d.tolerations {
		if d.tolerations[i].ToleratesTaint(logr.Discard(), taint, false) {
			return &d.tolerations[i]
		}
	}
	return nil
}

// untolerated returns a node's taints with these effects that the pod doesn't tolerate.
func (d *demand) untolerated(n *node, effects ...corev1.TaintEffect) []*corev1.Taint {
	var taints []*corev1.Taint
	for i := range n.taints {
		if taint := &n.taints[i]; slices.Contains(effects, taint.Effect) && d.tolerationOf(taint) == nil {
			taints = append(taints, taint)
		}
	}
	return taints
}

func (d *demand) selects(n *node) bool {
	matches, err := d.required.Match(n.object)
	return matches && err == nil
}

// obstacles says why a pod can't go to a node, in kube-scheduler's order and terms. It is empty if the pod fits.
func (d *demand) obstacles(n *node) []string {
	if taints := d.untolerated(n, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute); len(taints) > 0 {
		if taints[0].Key == corev1.TaintNodeUnschedulable {
			return []string{"node(s) were unschedulable"}
		}
		return []string{"node(s) had untolerated taint {" + taints[0].Key + ": " + taints[0].Value + "}"}
	}
	if !d.selects(n) {
		return []string{"node(s) didn't match Pod's node affinity/selector"}
	}
	for taken := range n.ports {
		if slices.ContainsFunc(d.ports, taken.collides) {
			return []string{"node(s) didn't have free ports for the requested pod ports"}
		}
	}
	var lacking []string
	for _, r := range d.requests {
		switch {
		case r.amount <= n.allocatable[r.name]-n.used[r.name]:
		case r.name == corev1.ResourcePods:
			lacking = append(lacking, "Too many pods")
		default:
			lacking = append(lacking, "Insufficient "+string(r.name))
		}
	}
	return lacking
}

// preference orders the nodes that a pod fits on. The lowest wins.
type preference struct {
	discouragements int
	affinity        int64
	load            float64
	name            string
}

func (d *demand) preferenceFor(n *node) preference {
	p := preference{discouragements: len(d.untolerated(n, corev1.TaintEffectPreferNoSchedule)), name: n.name}
	if d.preferred != nil {
		p.affinity = d.preferred.Score(n.object)
	}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods} {
		p.load += float64(n.used[name]) / float64(max(n.allocatable[name], 1))
	}
	return p
}

func (p preference) compare(other preference) int {
	return cmp.Or(
		cmp.Compare(p.discouragements, other.discouragements),
		cmp.Compare(other.affinity, p.affinity),
		cmp.Compare(p.load, other.load),
		cmp.Compare(p.name, other.name),
	)
}
