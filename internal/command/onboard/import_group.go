package onboard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// The limits of a template.
const (
	minPods, maxPods = 8, 256
	maxLabels        = 100
)

// groupDraft is a group for some of a cluster's Nodes.
type groupDraft struct {
	cluster       *cluster
	clusterConfig clusterConfig
	nodes         []*corev1.Node
	size          size
	// split is set if it has one zone's part of a pool.
	split bool

	name  string
	group *v1.NodeGroup
	// comments go before the group in its file. The warnings are among them, and go to the terminal too.
	comments, warnings []string
}

// draftGroups drafts a group for each set of similar workers. The settings are nil without --config.
func draftGroups(c *cluster, settings *configv1.Cluster) (drafts []*groupDraft) {
	at := clusterConfig{settings}
	for _, nodes := range partition(c.workers(), at.sizeOf) {
		for _, part := range at.splitIfUneven(nodes) {
			drafts = append(drafts, &groupDraft{cluster: c, clusterConfig: at, nodes: part, size: at.sizeOf(part[0]), split: len(part) < len(nodes)})
		}
	}
	nameGroups(drafts, c)
	for _, d := range drafts {
		d.compose()
	}
	return drafts
}

func (d *groupDraft) compose() {
	d.commentf("%s: %s", group.Plural(len(d.nodes), "Node"), someOf(distinct(d.nodes, nameOf)))
	spec := &v1.NodeGroupSpec{
		Size:     &v1.NodeGroupSpec_FixedNodeCount{FixedNodeCount: int64(len(d.nodes))},
		Template: &v1.NodeTemplate{Resources: &v1.ResourcesSpec{Platform: d.size.platform, Size: &v1.ResourcesSpec_Preset{Preset: d.size.preset}}},
		Adopt:    &v1.Adopt{NodeSelector: d.selector()},
	}
	if from := poolOf(d.nodes[0]); from.name != "" {
		advice := "Stop that from managing them first, without deleting them, or the two will fight."
		if d.clusterConfig.GetProvider().GetClusterApi() != nil && d.nodes[0].Annotations[annotationClusterAPIOwnerKind] == "MachineSet" {
			advice = "Drover takes their Machines out of it, and lowers its replicas. First stop whatever else sets those, such as a GitOps tool."
		}
		d.warnf("its Nodes are in the pool %s of %s. %s", from.name, from.manager, advice)
		if from.key != "" {
			d.commentf("New nodes won't have the label %s, so change the pods that select it.", from.key)
		}
	}
	if providers.KindOf(d.clusterConfig.Cluster).ListsCatalog && d.size.platform != sizeOf(d.nodes[0]).platform {
		d.warnf("its Nodes name no instance type of the catalog, and %s only has their size. Check resources.platform.", d.size.platform)
	}
	spec.Version = d.version()
	spec.Template.MaxPods = d.maxPods()
	d.setLabels(spec.GetTemplate())
	d.setTaints(spec.GetTemplate())
	if d.size.gpus > 0 {
		// Pods must not be drained towards a node whose GPUs don't work yet.
		spec.Template.ReadyResources = []string{group.GPUResource}
	}
	d.setZone(spec)
	d.fitToProvider(spec)
	d.group = &v1.NodeGroup{Metadata: &v1.ResourceMetadata{Name: d.name, ParentId: d.clusterConfig.GetName()}, Spec: spec}
}

func (d *groupDraft) commentf(format string, args ...any) {
	d.comments = append(d.comments, fmt.Sprintf(format, args...))
}

func (d *groupDraft) warnf(format string, args ...any) {
	d.warnings = append(d.warnings, fmt.Sprintf(format, args...))
	d.commentf("Warning: "+format, args...)
}

func (d *groupDraft) selector() map[string]string {
	if selector := selectorFor(d.nodes, d.cluster.nodes); selector != nil {
		return selector
	}
	selector, command := newSelector(d.name, d.nodes, d.cluster.nodes)
	d.warnf("no label tells its Nodes from the others. Run the kubectl command of its comment first, or it adopts none and makes new machines.")
	d.commentf("  %s", command)
	return selector
}

// version is the newest that the Nodes run, if a new node could have that.
func (d *groupDraft) version() string {
	var newest *utilversion.Version
	for _, node := range d.nodes {
		if v := kubeletVersion(node); v != nil && (newest == nil || v.GreaterThan(newest)) {
			newest = v
		}
	}
	own := minorOf(d.cluster.version)
	chosen := minorOf(cmp.Or(newest, d.cluster.version))
	if !admission.CanJoin(chosen, own) {
		chosen = own
	}
	if offered := d.clusterConfig.versionsOf(d.size.platform, d.cluster.version); len(offered) > 0 && !slices.Contains(offered, chosen) {
		chosen = offered[0]
	}
	running := slices.DeleteFunc(distinct(d.nodes, kubeletMinor), func(minor string) bool { return minor == "" })
	if slices.ContainsFunc(running, func(minor string) bool { return minor != chosen }) {
		d.warnf("its Nodes run Kubernetes %s, and their successors will run %s.", strings.Join(running, " and "), chosen)
	}
	return chosen
}

func kubeletMinor(node *corev1.Node) string {
	if v := kubeletVersion(node); v != nil {
		return minorOf(v)
	}
	return ""
}

// maxPods returns the highest pod capacity among the Nodes, so that their pods fit on the nodes that replace them.
func (d *groupDraft) maxPods() int64 {
	most := slices.Max(distinct(d.nodes, func(node *corev1.Node) int64 { return node.Status.Capacity.Pods().Value() }))
	allowed := min(max(most, minPods), maxPods)
	if most == 0 {
		return 0
	}
	if allowed != most {
		d.warnf("its Nodes take %d pods, and max_pods goes from %d to %d.", most, minPods, maxPods)
	}
	return allowed
}

func (d *groupDraft) setLabels(template *v1.NodeTemplate) {
	shared, others := labelsForNewNodes(d.nodes)
	plain, system := map[string]string{}, map[string]string{}
	var surplus []string
	for _, key := range slices.Sorted(maps.Keys(shared)) {
		into := plain
		if group.KubernetesLabel(key) {
			into = system
		}
		// One place stays free for the zone.
		if len(into) < maxLabels-1 {
			into[key] = shared[key]
		} else {
			surplus = append(surplus, key)
		}
	}
	if len(plain) > 0 {
		template.Metadata = &v1.NodeMetadataTemplate{Labels: plain}
	}
	template.SystemLabels = system
	if len(others) > 0 {
		d.commentf("New nodes won't have these labels, which differ from Node to Node: %s", someOf(others))
	}
	if len(surplus) > 0 {
		d.warnf("its Nodes have more labels than a template takes, and these are left out: %s", someOf(surplus))
	}
}

var taintEffects = map[corev1.TaintEffect]v1.NodeTaint_Effect{
	corev1.TaintEffectNoExecute:        v1.NodeTaint_NO_EXECUTE,
	corev1.TaintEffectNoSchedule:       v1.NodeTaint_NO_SCHEDULE,
	corev1.TaintEffectPreferNoSchedule: v1.NodeTaint_PREFER_NO_SCHEDULE,
}

func (d *groupDraft) setTaints(template *v1.NodeTemplate) {
	shared, others := common(d.nodes, permanentTaints)
	for _, text := range slices.Sorted(maps.Keys(shared)) {
		taint := shared[text]
		template.Taints = append(template.Taints, &v1.NodeTaint{Key: taint.Key, Value: taint.Value, Effect: taintEffects[taint.Effect]})
	}
	if len(others) > 0 {
		d.warnf("only some of its Nodes have these taints, so new nodes won't: %s", someOf(others))
	}
}

func (d *groupDraft) setZone(spec *v1.NodeGroupSpec) {
	if d.split {
		d.commentf("Its pool has a group for each zone. One group with spec.zones has at most %d, and would replace Nodes to make them even.", admission.MaxZones)
	}
	switch zone := commonZone(d.nodes); {
	case d.clusterConfig.placesInZones(d.nodes):
		spec.Zones = distinct(d.nodes, zoneOf)
	case len(distinct(d.nodes, zoneOf)) > 1:
		d.warnf("its Nodes are in several zones, and a successor may be in any. If pods have volumes in one zone, make a group for each.")
	case zone == "":
	case d.clusterConfig.honoursZone():
		spec.Zone = zone
	default:
		spec.Template.SystemLabels[corev1.LabelTopologyZone] = zone
		d.commentf("The provider places no machine by zone, so the zone is only a label.")
	}
}

func (d *groupDraft) fitToProvider(spec *v1.NodeGroupSpec) {
	if reason := d.clusterConfig.whyNoReplacement(d.size, spec.GetZone()); reason != "" {
		d.warnf("no Node of it can be replaced, because %s.", reason)
	} else {
		for _, zone := range spec.GetZones() {
			if reason := d.clusterConfig.whyNoPlace(d.size, zone); reason != "" {
				d.warnf("no Node of it in zone %s can be replaced, because %s.", zone, reason)
			}
		}
	}
	// A node with zonal volumes can have a successor only in its own zone.
	lacksSpare := func(zone string) bool { return d.clusterConfig.lacksSpareHost(d.size, zone, d.cluster.nodes) }
	if lacksSpare(spec.GetZone()) || slices.ContainsFunc(spec.GetZones(), lacksSpare) {
		spec.Strategy = &v1.NodeGroupDeploymentStrategy{
			MaxSurge:       &v1.PercentOrCount{Value: &v1.PercentOrCount_Count{Count: 0}},
			MaxUnavailable: &v1.PercentOrCount{Value: &v1.PercentOrCount_Count{Count: 1}},
		}
		d.commentf("The pool has no spare host of this size, so a rollout takes one node out at a time.")
	}
}
