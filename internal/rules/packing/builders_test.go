package packing_test

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/rules/packing"
)

const (
	zone = corev1.LabelTopologyZone
	host = corev1.LabelHostname
	gpu  = "nvidia.com/gpu"
)

// pairs reads "a=1 b=2".
func pairs(text string) map[string]string {
	read := map[string]string{}
	for field := range strings.FieldsSeq(text) {
		key, value, _ := strings.Cut(field, "=")
		switch key {
		case "zone":
			key = zone
		case "gpu":
			key = gpu
		}
		read[key] = value
	}
	return read
}

func list(text string) corev1.ResourceList {
	read := corev1.ResourceList{}
	for name, value := range pairs(text) {
		read[corev1.ResourceName(name)] = resource.MustParse(value)
	}
	return read
}

func container(requests string) corev1.Container {
	return corev1.Container{Name: "main", Image: "app", Resources: corev1.ResourceRequirements{Requests: list(requests)}}
}

type option = func(*corev1.Pod)

// pod has the label app, with its name up to the first dash.
func pod(name, requests string, options ...option) *corev1.Pod {
	app, _, _ := strings.Cut(name, "-")
	p := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{container(requests)}},
	}
	for _, o := range options {
		o(p)
	}
	return p
}

type pods = []*corev1.Pod

func replicas(n int, app, requests string, options ...option) pods {
	made := make(pods, n)
	for i := range made {
		made[i] = pod(fmt.Sprintf("%s-%d", app, i), requests, options...)
	}
	return made
}

func affinityOf(p *corev1.Pod) *corev1.Affinity {
	if p.Spec.Affinity == nil {
		p.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}, PodAffinity: &corev1.PodAffinity{}, PodAntiAffinity: &corev1.PodAntiAffinity{}}
	}
	return p.Spec.Affinity
}

func nodeTerm(key string, op corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: op, Values: values}}}
}

func requires(terms ...corev1.NodeSelectorTerm) option {
	return func(p *corev1.Pod) {
		affinityOf(p).NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms}
	}
}

func prefers(weight int32, key, value string) option {
	return func(p *corev1.Pod) {
		terms := &affinityOf(p).NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, corev1.PreferredSchedulingTerm{Weight: weight, Preference: nodeTerm(key, corev1.NodeSelectorOpIn, value)})
	}
}

type podTerm = corev1.PodAffinityTerm

func selector(labels string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: pairs(labels)}
}

func termFor(app, key string, edits []func(*podTerm)) podTerm {
	t := podTerm{TopologyKey: key, LabelSelector: selector("app=" + app)}
	for _, edit := range edits {
		edit(&t)
	}
	return t
}

func near(app, key string, edits ...func(*podTerm)) option {
	return func(p *corev1.Pod) {
		terms := &affinityOf(p).PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, termFor(app, key, edits))
	}
}

func apart(app, key string, edits ...func(*podTerm)) option {
	return func(p *corev1.Pod) {
		terms := &affinityOf(p).PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, termFor(app, key, edits))
	}
}

type constraint = corev1.TopologySpreadConstraint

// spreads spreads the pod's own app, with a skew of 1.
func spreads(key string, edits ...func(*constraint)) option {
	return func(p *corev1.Pod) {
		c := constraint{TopologyKey: key, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector("app=" + p.Labels["app"])}
		for _, edit := range edits {
			edit(&c)
		}
		p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints, c)
	}
}

func atLeast(domains int32) func(*constraint) { return func(c *constraint) { c.MinDomains = &domains } }

func honourTaints(c *constraint) { c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor) }

func ignoreAffinity(c *constraint) { c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore) }

func selects(labels string) option {
	return func(p *corev1.Pod) { p.Spec.NodeSelector = pairs(labels) }
}
func in(namespace string) option        { return func(p *corev1.Pod) { p.Namespace = namespace } }
func labelled(key, value string) option { return func(p *corev1.Pod) { p.Labels[key] = value } }
func priority(n int32) option           { return func(p *corev1.Pod) { p.Spec.Priority = &n } }
func nominated(node string) option      { return func(p *corev1.Pod) { p.Status.NominatedNodeName = node } }
func terminating(p *corev1.Pod)         { p.DeletionTimestamp = &metav1.Time{} }
func succeeded(p *corev1.Pod)           { p.Status.Phase = corev1.PodSucceeded }
func mirror(p *corev1.Pod)              { p.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} }

func gated(p *corev1.Pod) { p.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "quota"}} }

func claimsDevice(p *corev1.Pod) { p.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} }

func tolerates(key string) option {
	return func(p *corev1.Pod) {
		p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

func hostPort(number int32, protocol corev1.Protocol, address string) option {
	return func(p *corev1.Pod) {
		c := &p.Spec.Containers[0]
		c.Ports = append(c.Ports, corev1.ContainerPort{ContainerPort: number, HostPort: number, Protocol: protocol, HostIP: address})
	}
}

func initContainer(requests string) option {
	return func(p *corev1.Pod) { p.Spec.InitContainers = append(p.Spec.InitContainers, container(requests)) }
}

func sidecar(requests string) option {
	return func(p *corev1.Pod) {
		c := container(requests)
		c.Name, c.RestartPolicy = "sidecar", new(corev1.ContainerRestartPolicyAlways)
		p.Spec.InitContainers = append(p.Spec.InitContainers, c)
	}
}

func limits(text string) option {
	return func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Limits = list(text) }
}

func mounts(claim string) option {
	return func(p *corev1.Pod) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
	}
}

func ofDaemonSet(name string) option {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: name, Controller: new(true)}}
	}
}

type daemonSets = []*appsv1.DaemonSet

func daemonSet(name, requests string, options ...option) *appsv1.DaemonSet {
	p := pod(name, requests, options...)
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: name},
		Spec:       appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: p.Labels}, Spec: p.Spec}},
	}
}

// machine has room for 110 pods unless it says otherwise.
func machine(allocatable, labels string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: pairs(labels)}, Status: corev1.NodeStatus{Allocatable: list("pods=110 " + allocatable)}}
}

type groups = []packing.Group

// group gives its nodes the label group.
func group(name, allocatable, labels string, edits ...func(*packing.Group)) packing.Group {
	g := packing.Group{Name: name, Template: machine(allocatable, "group="+name+" "+labels), Room: 10000}
	for _, edit := range edits {
		edit(&g)
	}
	return g
}

func coming(n int) func(*packing.Group)       { return func(g *packing.Group) { g.Coming = n } }
func room(n int) func(*packing.Group)         { return func(g *packing.Group) { g.Room = n } }
func spare(n int) func(*packing.Group)        { return func(g *packing.Group) { g.Spare = n } }
func ranked(n int) func(*packing.Group)       { return func(g *packing.Group) { g.Priority = n } }
func blocked(why string) func(*packing.Group) { return func(g *packing.Group) { g.Blocked = why } }

func tainted(key string, effect corev1.TaintEffect) func(*packing.Group) {
	return func(g *packing.Group) {
		g.Template.Spec.Taints = append(g.Template.Spec.Taints, corev1.Taint{Key: key, Effect: effect})
	}
}

func onlyFor(namespace string) func(*packing.Group) {
	return func(g *packing.Group) {
		g.Refuses = func(p *corev1.Pod) string {
			if p.Namespace != namespace {
				return "it is reserved for namespace " + namespace
			}
			return ""
		}
	}
}

type nodes = []packing.Node

// node is in the group that its name starts with, up to the first dash.
func node(name, allocatable, labels string, bound ...*corev1.Pod) packing.Node {
	groupName, _, _ := strings.Cut(name, "-")
	object := machine(allocatable, fmt.Sprintf("group=%s %s=%s %s", groupName, host, name, labels))
	object.Name = name
	for _, p := range bound {
		p.Spec.NodeName = name
	}
	return packing.Node{Object: object, Pods: bound, Group: groupName}
}

func withTaint(key string, n packing.Node) packing.Node {
	n.Object.Spec.Taints = append(n.Object.Spec.Taints, corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule})
	return n
}

func cordoned(n packing.Node) packing.Node { n.Object.Spec.Unschedulable = true; return n }
func leaving(n packing.Node) packing.Node  { n.Leaving = true; return n }
func starting(n packing.Node) packing.Node { n.Starting = true; return n }

type adds = map[string]int

func added(plan packing.Plan) adds {
	counts := adds{}
	for _, g := range plan.Growth {
		counts[g.Group] = g.Add
	}
	return counts
}

// onTheirWay is the snapshot once the plan has been ordered.
func onTheirWay(s packing.Snapshot, plan packing.Plan) packing.Snapshot {
	s.Groups = append(groups{}, s.Groups...)
	for i := range s.Groups {
		n := added(plan)[s.Groups[i].Name]
		s.Groups[i].Coming += n
		s.Groups[i].Room -= n
	}
	return s
}
