package e2e_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/providers/sim"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func inZones(zones ...string) string { return "zones: [" + strings.Join(zones, ", ") + "]" }

func spreadOverZones(template corev1.PodTemplateSpec, when corev1.UnsatisfiableConstraintAction) corev1.PodTemplateSpec {
	template.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: when, LabelSelector: &metav1.LabelSelector{MatchLabels: template.Labels},
	}}
	return template
}

// runOnZonalVolumes starts a StatefulSet with a pod for each zone, whose network disk only that zone reaches.
func (c *tenant) runOnZonalVolumes(template corev1.PodTemplateSpec, zones []string) {
	c.t.Helper()
	name := template.Labels["service"]
	claim := corev1.PersistentVolumeClaimSpec{
		StorageClassName: &c.name, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}
	for i, zone := range zones {
		pod := fmt.Sprint(name, "-", i)
		_, err := c.client.CoreV1().PersistentVolumes().Create(c.t.Context(), &corev1.PersistentVolume{
			ObjectMeta: metav1.ObjectMeta{Name: c.volumeOf(pod)},
			Spec: corev1.PersistentVolumeSpec{
				StorageClassName: c.name, AccessModes: claim.AccessModes, Capacity: claim.Resources.Requests,
				ClaimRef:               &corev1.ObjectReference{Namespace: c.name, Name: "data-" + pod},
				PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "disks.example.com", VolumeHandle: c.volumeOf(pod)}},
				NodeAffinity:           &corev1.VolumeNodeAffinity{Required: nodesWith(corev1.LabelTopologyZone, zone)},
			},
		}, metav1.CreateOptions{})
		require.NoError(c.t, err)
	}
	_, err := c.client.AppsV1().StatefulSets(c.name).Create(c.t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(len(zones))), Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template,
			PodManagementPolicy:  appsv1.ParallelPodManagement,
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: claim}},
		},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// zonalShop is a group in three zones. Each zone has two pods of a Deployment, which don't fit on one node, and one of a StatefulSet.
type zonalShop struct {
	*installation

	zones []string
}

const frontPods, shopPods = 6, 9

func openZonalShop(d *installation, spec string) zonalShop {
	d.t.Helper()
	s := zonalShop{d, d.threeZones()}
	s.declare(spec+", strategy: {max_surge: 2}, "+inZones(s.zones...), smallNodes)
	front := spreadOverZones(s.servicePod("front", "2500m"), corev1.DoNotSchedule)
	// These pods leave a dead zone at once, and spread over the others.
	front.Spec.TopologySpreadConstraints[0].NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
	front.Spec.Tolerations = []corev1.Toleration{{
		Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(0)),
	}}
	s.awaitRollout()
	s.runService(frontPods, front)
	s.runOnZonalVolumes(s.servicePod("db", "500m"), s.zones)
	s.awaitServing(workload, shopPods)
	s.awaitFleet(s.evenFleet())
	return s
}

func (s zonalShop) evenFleet() fleet {
	return fleet{small(s.zones[0]): 2, small(s.zones[1]): 2, small(s.zones[2]): 2}
}

// rollOut checks that each node is replaced in its own zone, and only once its successor serves.
func (s zonalShop) rollOut() {
	t := s.t
	t.Helper()
	s.awaitASecondOld()
	before, witness := s.offerings(), s.startWitness()

	s.run("rollout", "restart", s.group)

	s.awaitRollout()
	s.awaitServing(workload, shopPods)
	s.awaitFleet(s.evenFleet())
	after, successors := s.offerings(), map[string]string{}
	for _, event := range s.events("NodeRequested") {
		if o, isNew := after[event.GetNode()]; isNew {
			successors[event.GetEvent().GetNodeRequested().GetReplaces()] = o.Zone
		}
	}
	for name, o := range before {
		assert.Equal(t, o.Zone, successors[name], "the zone of the successor of %s", name)
	}
	seen := witness.testify()
	seen.assertGentle(t)
	assert.Equal(t, len(before), seen.nodesAdded, "nodes added")
	assert.Equal(t, len(before), seen.nodesDeleted, "nodes deleted")
	assert.LessOrEqual(t, seen.mostNodes, len(before)+2, "surge")
	assert.GreaterOrEqual(t, seen.podsEvicted, shopPods, "pods evicted")
	for _, zone := range s.zones {
		assert.Equal(t, 2, witness.fewestServingNodesIn(zone), "the fewest serving nodes in %s", zone)
	}
}

// fewestServingNodesIn is for a witness that has testified.
func (w *witness) fewestServingNodesIn(zone string) int {
	fewest := len(w.start.nodes)
	w.replayTo(func(now snapshot) {
		fewest = min(fewest, countOf(now.nodes, func(node *corev1.Node) bool { return nodeServes(node) && offeringOf(node).Zone == zone }))
	})
	return fewest
}

// loseZone cuts the first zone off for as long as meanwhile runs, and then waits for the group to be even again.
func (s zonalShop) loseZone(meanwhile func(cutOff []string)) {
	t := s.t
	t.Helper()
	cloud, witness := s.cloud(), s.startWitness()

	cutOff, err := cloud.StartOutage(t.Context(), s.zones[0], time.Hour)

	require.NoError(t, err)
	require.Len(t, cutOff, 2)
	meanwhile(cutOff)
	witness.testify()
	for _, zone := range s.zones[1:] {
		assert.Equal(t, 2, witness.fewestServingNodesIn(zone), "the fewest serving nodes in %s", zone)
	}

	_, err = cloud.StartOutage(t.Context(), s.zones[0], 0)

	require.NoError(t, err)
	s.awaitServing(workload, shopPods)
	s.awaitFleet(s.evenFleet())
	s.awaitServing(workload, shopPods)
	seen := witness.testify()
	assert.Empty(t, seen.servicesDown, "services without a serving pod")
	for _, pod := range slices.Concat(seen.podsDeleted, seen.podsStranded) {
		was := witness.start.pods[pod]
		assert.True(t, was != nil && slices.Contains(cutOff, was.Spec.NodeName), "%s was outside the outage, and left without an eviction", pod)
	}
	s.assertAtRest(s.evenFleet().size())
}

// awaitFrontElsewhere waits until all of the Deployment's pods serve on other nodes than these.
func (s zonalShop) awaitFrontElsewhere(cutOff []string) {
	s.t.Helper()
	awaitTrue(s.t, "the Deployment to serve outside the outage", func() bool {
		now, _, _ := s.snapshot()
		return frontPods == countOf(now.pods, func(pod *corev1.Pod) bool {
			return pod.Labels["service"] == "front" && podServes(pod) && !slices.Contains(cutOff, pod.Spec.NodeName)
		})
	})
}

// requestsIn counts the nodes that the group has ever requested in a zone.
func (s zonalShop) requestsIn(zone string) int {
	return len(slices.DeleteFunc(s.events("NodeRequested"), func(e *v1.EventRecord) bool { return e.GetEvent().GetNodeRequested().GetOffering().GetZone() != zone }))
}

// awaitRepairsElsewhere waits until the nodes are gone, and checks that the other zones have their successors and pods.
func (s zonalShop) awaitRepairsElsewhere(cutOff []string) {
	s.t.Helper()
	awaitTrue(s.t, "the repairs", func() bool {
		return !slices.ContainsFunc(s.nodeNames(), func(n string) bool { return slices.Contains(cutOff, n) })
	})
	var zones []string
	for _, event := range s.events("NodeRequested") {
		if requested := event.GetEvent().GetNodeRequested(); slices.Contains(cutOff, requested.GetReplaces()) {
			zones = append(zones, requested.GetOffering().GetZone())
		}
	}
	require.Len(s.t, zones, len(cutOff))
	require.NotContains(s.t, zones, s.zones[0])
	s.awaitFrontElsewhere(cutOff)
}

const (
	quickRepair    = "repair: {unknown_timeout: 2s}"
	autoscaledShop = "autoscaling: {min_node_count: 3, max_node_count: 12, scale_in_delay: 3s}"
)

func TestAFixedGroupInThreeZonesCarriesItsPodsThroughARolloutAndAnOutage(t *testing.T) {
	t.Parallel()
	s := openZonalShop(install(t, quickRepair, "rollout: {out_of_stock_delay: 1s}"), "fixed_node_count: 6")
	s.rollOut()

	s.loseZone(s.awaitRepairsElsewhere)

	for _, event := range s.events("SwapStarted") {
		// The pod that waits for its volume asks for room there, and the balance for the rest.
		swap := event.GetEvent().GetSwapStarted()
		assert.Contains(t, []v1.SwapStarted_Reason{v1.SwapStarted_ROOM, v1.SwapStarted_BALANCE}, swap.GetReason())
		for _, o := range swap.GetOfferings() {
			assert.Equal(t, s.zones[0], o.GetZone())
		}
	}
}

func TestAnAutoscaledGroupInThreeZonesCarriesItsPodsThroughARolloutAndAnOutage(t *testing.T) {
	t.Parallel()
	s := openZonalShop(install(t), autoscaledShop)
	s.rollOut()

	before := s.requestsIn(s.zones[0])
	s.loseZone(func(cutOff []string) {
		s.awaitFrontElsewhere(cutOff)
		assert.Equal(t, before, s.requestsIn(s.zones[0]), "requests in the dead zone")
		assert.Len(t, s.nodes(), 8)
	})
}

func TestAnAutoscaledGroupThatHasLostAllNodesOfAZoneReturnsThereForAVolume(t *testing.T) {
	t.Parallel()
	s := openZonalShop(install(t, quickRepair), autoscaledShop)

	before := s.requestsIn(s.zones[0])
	s.loseZone(func(cutOff []string) {
		s.awaitRepairsElsewhere(cutOff)
		awaitTrue(t, "a request for the pod that only the dead zone suits", func() bool { return s.requestsIn(s.zones[0]) > before })
		assert.Equal(t, before+1, s.requestsIn(s.zones[0]), "requests in the dead zone")
	})
}

func TestGroupsThatDifferOnlyInTheirZoneGrowEvenly(t *testing.T) {
	t.Parallel()
	d := install(t)
	var groups []*user
	for i, zone := range d.threeZones() {
		groups = append(groups, d.autoscale(fmt.Sprint("-", i), "min_node_count: 1, max_node_count: 10, scale_in_delay: 10s", smallNodes, "zone: "+zone))
	}
	for _, u := range groups {
		u.awaitRollout()
	}

	// Two fit on a node, and Kubernetes would put them all in one zone if only that had room.
	d.serve(18, spreadOverZones(d.asking(workload, corev1.ResourceCPU, "1500m"), corev1.ScheduleAnyway))

	podsByZone := map[string]int{}
	for _, pod := range d.pods(workload) {
		podsByZone[offeringOf(d.kubeNode(pod.Spec.NodeName)).Zone]++
	}
	for i, u := range groups {
		assert.Len(t, u.events("NodeRequested"), 3, u.group)
		assert.Equal(t, 6, podsByZone[d.threeZones()[i]], u.group)
	}
}

func TestAddingAnOfferingOutdatesNoNodeAndRemovingOneOnlyItsOwn(t *testing.T) {
	t.Parallel()
	d := install(t, "rollout: {out_of_stock_delay: 1h}")
	const size, withAlternative = "fixed_node_count: 4, ", smallNodes + ", alternatives: [{preset: 8vcpu-32gb}]"
	a, b, c := d.threeZones()[0], d.threeZones()[1], d.threeZones()[2]
	d.declare(size+inZones(a, b), smallNodes)
	d.awaitFleet(fleet{small(a): 2, small(b): 2})
	d.runService(4, d.servicePod("front", "100m"))
	d.awaitServing(workload, 4)
	d.awaitASecondOld()
	cloud, witness := d.cloud(), d.startWitness()
	// change returns the nodes that a new spec has cost the group, and those that it has outdated.
	change := func(spec, template string, suits func(fleet) bool) (gone, outdated []string) {
		before, earlier := d.offerings(), len(d.events("NodeOutdated"))
		d.declare(size+spec, template)
		d.awaitSettled(spec, suits)
		for name := range d.offerings() {
			delete(before, name)
		}
		for _, event := range d.events("NodeOutdated")[earlier:] {
			outdated = append(outdated, event.GetNode())
		}
		return slices.Collect(maps.Keys(before)), outdated
	}
	nodesIn := func(zone string) (names []string) {
		for name, o := range d.offerings() {
			if o.Zone == zone {
				names = append(names, name)
			}
		}
		return names
	}

	// The new zone has only the alternative.
	require.NoError(t, cloud.SetStock(sim.StockRule{Zone: c, Preset: small(c).Preset}))
	larger := small(c)
	larger.Preset = "8vcpu-32gb"
	gone, outdated := change(inZones(a, b, c), withAlternative, func(f fleet) bool { return f[larger] == 1 })

	assert.Empty(t, outdated)
	swaps := d.events("SwapStarted")
	swap := swaps[len(swaps)-1].GetEvent().GetSwapStarted()
	assert.Equal(t, v1.SwapStarted_BALANCE, swap.GetReason())
	assert.Equal(t, swap.GetNodes(), gone)
	assert.Len(t, gone, 1)

	require.NoError(t, cloud.SetStock(sim.StockRule{InStock: true}))
	ofAlternative := nodesIn(c)
	gone, outdated = change(inZones(a, b, c), smallNodes, func(f fleet) bool { return f[small(c)] == 1 })

	assert.Equal(t, ofAlternative, outdated)
	assert.Equal(t, ofAlternative, gone)

	ofZone := nodesIn(a)
	gone, outdated = change(inZones(b, c), smallNodes, func(f fleet) bool { return maps.Equal(f, fleet{small(b): 2, small(c): 2}) })

	assert.ElementsMatch(t, ofZone, outdated)
	assert.ElementsMatch(t, ofZone, gone)
	d.awaitServing(workload, 4)
	seen := witness.testify()
	seen.assertGentle(t)
	assert.Equal(t, 2+len(ofZone), seen.nodesAdded, "nodes added")
	assert.Equal(t, 4, seen.fewestServingNodes, "availability")
	assert.Equal(t, 5, seen.mostNodes, "surge")
	d.assertAtRest(4)
}
