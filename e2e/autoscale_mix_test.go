package e2e_test

import (
	"context"
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
)

const gpuResource = "nvidia.com/gpu"

var (
	zones    = []string{"a", "b", "c"}
	reserved = corev1.Taint{Key: "reserved", Effect: corev1.TaintEffectNoSchedule}
)

// mix is a random set of groups, DaemonSets and pods.
type mix struct {
	groups  []mixedGroup
	daemons []mixedDaemon
	apps    []mixedApp
	secrets []secret
}

type mixedGroup struct {
	name, zone string
	vcpus      int
	maxPods    int
	// A special group has a taint, and may have a GPU.
	special, gpu bool
	// The catalog tells Drover of arm and of devices. It has to learn volumes, the attach limit, from a node.
	arm, devices bool
	volumes      int32
}

type mixedDaemon struct {
	template  corev1.PodTemplateSpec
	zone      string
	tolerates bool
}

type mixedApp struct {
	template corev1.PodTemplateSpec
	replicas int
	// volumes is how many each replica has to itself.
	volumes int
	// rivals says that the replicas compete for zones, so the scheduler may give one the place that was made for another.
	rivals bool
}

type mixer struct {
	*rand.Rand

	tenant *tenant
}

func oneOf[T any](m mixer, choices ...T) T { return choices[m.IntN(len(choices))] }

// newMix gives each zone a group without taints. Wherever the scheduler puts the other pods, a node can then still be
// added for one that spreads over zones or follows another.
func newMix(seed uint64, c *tenant) mix {
	m := mixer{rand.New(rand.NewPCG(seed, 0)), c}
	var made mix
	for _, zone := range zones {
		made.groups = append(made.groups, mixedGroup{name: c.name + "-" + zone, zone: zone, vcpus: oneOf(m, 4, 4, 8), maxPods: oneOf(m, 8, 110)})
	}
	made.groups = append(made.groups, mixedGroup{name: c.name + "-x", zone: oneOf(m, zones...), vcpus: 16, maxPods: 110, special: true, gpu: m.IntN(2) == 0})
	made.groups = append(made.groups,
		mixedGroup{name: c.name + "-arm", zone: oneOf(m, zones...), vcpus: 4, maxPods: 110, arm: true},
		mixedGroup{name: c.name + "-dra", zone: oneOf(m, zones...), vcpus: 4, maxPods: 110, devices: true})
	for i := range made.groups {
		made.groups[i].volumes = oneOf[int32](m, 2, 3)
	}
	made.secrets = secretsByTurn[seed%uint64(len(secretsByTurn))]
	for i := range 1 + m.IntN(2) {
		made.daemons = append(made.daemons, m.daemon(fmt.Sprint("daemon-", i)))
	}
	made.apps = append(made.apps, mixedApp{template: c.asking("leader", corev1.ResourceCPU, "1"), replicas: 1})
	kinds := []func(*mixedApp){
		m.large, m.large, m.choosy, m.choosy, m.accelerated, m.layered, m.ported, m.solitary, m.following, m.spread, m.spread,
		m.built, m.built, m.stateful, m.claimant, m.claimant,
	}
	m.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	for i, kind := range kinds {
		app := mixedApp{template: c.asking(fmt.Sprint("app-", i), corev1.ResourceCPU, oneOf(m, "100m", "700m", "1500m", "2")), replicas: 1 + m.IntN(4)}
		if m.IntN(2) == 0 {
			app.template.Spec.Tolerations = []corev1.Toleration{{Key: reserved.Key, Operator: corev1.TolerationOpExists}}
		}
		kind(&app)
		made.apps = append(made.apps, app)
	}
	return made
}

func (m mixer) daemon(name string) mixedDaemon {
	d := mixedDaemon{template: m.tenant.asking(name, corev1.ResourceCPU, oneOf(m, "250m", "500m")), zone: oneOf(m, "", "", "a"), tolerates: m.IntN(2) == 0}
	spec := &d.template.Spec
	if m.IntN(2) == 0 {
		spec.Containers[0].Resources.Requests = nil
	}
	if d.tolerates {
		spec.Tolerations = tolerateAll
	}
	if d.zone != "" {
		spec.NodeSelector[corev1.LabelTopologyZone] = d.zone
	}
	return d
}

func (d mixedDaemon) runsOn(g mixedGroup) bool {
	return (d.zone == "" || d.zone == g.zone) && (d.tolerates || !g.special)
}

func request(app *mixedApp, name corev1.ResourceName, amount string) {
	app.template.Spec.Containers[0].Resources.Requests[name] = resource.MustParse(amount)
}

// large pods are near what a node has left after its DaemonSets.
func (m mixer) large(app *mixedApp) {
	request(app, corev1.ResourceCPU, oneOf(m, "3250m", "3500m", "3750m", "7500m", "7750m", "15500m", "16"))
	request(app, corev1.ResourceMemory, oneOf(m, "1Gi", "16Gi", "17Gi", "33Gi"))
	app.replicas = min(app.replicas, 2)
}

func (m mixer) choosy(app *mixedApp) {
	required := oneOf(m, nodesWith(corev1.LabelTopologyZone, oneOf(m, "a", "b", "nowhere")), nodesWith(groupLabel, m.tenant.name+"-x"))
	required.NodeSelectorTerms[0].MatchExpressions[0].Operator = oneOf(m, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn)
	app.template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
}

func (m mixer) accelerated(app *mixedApp) {
	request(app, gpuResource, oneOf(m, "1", "1", "2"))
	app.replicas = min(app.replicas, 2)
}

// built pods have an image for one architecture.
func (m mixer) built(app *mixedApp) {
	app.template.Spec.NodeSelector[corev1.LabelArchStable] = oneOf(m, "amd64", "arm64", "arm64", "s390x")
}

func (m mixer) stateful(app *mixedApp) {
	request(app, corev1.ResourceCPU, "100m")
	app.replicas, app.volumes = app.replicas+2, oneOf(m, 1, 2)
	app.template.Spec.NodeSelector[corev1.LabelTopologyZone] = oneOf(m, zones...)
}

func (m mixer) claimant(app *mixedApp) {
	app.template = m.tenant.claiming(app.template, oneOf(m, 1, 1, 2, 3), oneOf(m, "h100", "h100", "h100", "b200"))
}

// layered pods have an init container or a sidecar.
func (m mixer) layered(app *mixedApp) {
	extra := m.tenant.asking("", corev1.ResourceCPU, oneOf(m, "1", "3", "7")).Spec.Containers[0]
	extra.Name, extra.RestartPolicy = "extra", oneOf(m, nil, new(corev1.ContainerRestartPolicyAlways))
	app.template.Spec.InitContainers = []corev1.Container{extra}
}

func (m mixer) ported(app *mixedApp) {
	app.template.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
}

func (m mixer) solitary(app *mixedApp) {
	term := corev1.PodAffinityTerm{LabelSelector: appSelector(app.template.Labels["app"]), TopologyKey: oneOf(m, corev1.LabelHostname, corev1.LabelTopologyZone)}
	app.template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}}
	app.replicas, app.rivals = app.replicas+1, term.TopologyKey == corev1.LabelTopologyZone
}

func (m mixer) following(app *mixedApp) {
	term := corev1.PodAffinityTerm{LabelSelector: appSelector(oneOf(m, "leader", "leader", app.template.Labels["app"], "nobody")), TopologyKey: corev1.LabelTopologyZone}
	app.template.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}}
}

func (m mixer) spread(app *mixedApp) {
	constraint := corev1.TopologySpreadConstraint{
		MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: appSelector(app.template.Labels["app"]),
		TopologyKey: oneOf(m, corev1.LabelTopologyZone, corev1.LabelTopologyZone, corev1.LabelHostname),
	}
	if constraint.TopologyKey == corev1.LabelTopologyZone {
		constraint.MinDomains = oneOf(m, nil, new(int32(len(zones))))
	}
	app.template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{constraint}
	app.replicas += 2
}

func (g mixedGroup) file(tenant string) string {
	resources, taints := fmt.Sprintf("resources: {platform: cpu-d3, preset: %dvcpu-%dgb}", g.vcpus, 4*g.vcpus), ""
	switch {
	case g.gpu:
		resources = gpuNodes
	case g.arm:
		resources = armNodes
	case g.devices:
		resources = deviceNodes
	}
	if g.special {
		taints = "{key: " + reserved.Key + ", effect: NO_SCHEDULE}"
	}
	return fmt.Sprintf("{metadata: {name: %s}, spec: {zone: %s, autoscaling: {max_node_count: 100}, "+prepared+", "+
		"template: {%s, max_pods: %d, taints: [%s], metadata: {labels: {%s: %s}}}}}", g.name, g.zone, resources, g.maxPods, taints, tenantLabel, tenant)
}

// prepare does what the group's drivers would.
func (g mixedGroup) prepare(ctx context.Context, c *tenant, node *corev1.Node) error {
	if err := c.limitVolumes(ctx, node, g.volumes); err != nil || !g.devices {
		return err
	}
	return c.publishDevices(ctx, node, 2)
}

// probe is a cordoned Node like the group's, which Drover has no part in.
func (g mixedGroup) probe(tenant string) *corev1.Node {
	count := func(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }
	size := corev1.ResourceList{corev1.ResourceCPU: count(g.vcpus), corev1.ResourceMemory: count(g.vcpus << 32), corev1.ResourcePods: count(g.maxPods)}
	if g.gpu {
		size[corev1.ResourceMemory], size[gpuResource] = count(200<<30), count(1)
	}
	name := "probe." + g.name
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Annotations: map[string]string{testbed.KWOKAnnotation: "fake"},
			Labels: map[string]string{tenantLabel: tenant, groupLabel: g.name, corev1.LabelTopologyZone: g.zone, corev1.LabelHostname: name},
		},
		Spec:   corev1.NodeSpec{Unschedulable: true},
		Status: corev1.NodeStatus{Capacity: size, Allocatable: size},
	}
	if node.Labels[corev1.LabelArchStable] = "amd64"; g.arm {
		node.Labels[corev1.LabelArchStable] = "arm64"
	}
	if g.special {
		node.Spec.Taints = []corev1.Taint{reserved}
	}
	return node
}
