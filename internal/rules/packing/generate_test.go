package packing_test

import (
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/rules/packing"
)

// dice makes clusters from one drawn seed. rapid's own draws favour small values, which leaves most clusters trivial.
type dice struct{ *rand.Rand }

func roll(t *rapid.T) dice { return dice{rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "cluster"), 0))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) of(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) app() string  { return d.of("web", "api", "db", "job") }
func (d dice) zone() string { return d.of("a", "b", "c") }
func (d dice) key() string  { return d.of(host, host, zone, zone, "rack") }

func (d dice) termEdits() (edits []func(*podTerm)) {
	switch d.IntN(10) {
	case 0:
		edits = append(edits, func(t *podTerm) { t.Namespaces = []string{"default", "ml"} })
	case 1:
		edits = append(edits, func(t *podTerm) { t.NamespaceSelector = selector("team=ml") })
	case 2:
		edits = append(edits, func(t *podTerm) { t.MatchLabelKeys = []string{"release"} })
	case 3, 4:
		op := metav1.LabelSelectorOperator(d.of("In", "NotIn"))
		e := metav1.LabelSelectorRequirement{Key: "app", Operator: op, Values: []string{d.app(), d.app()}}
		edits = append(edits, func(t *podTerm) {
			t.LabelSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{e}}
		})
	}
	return edits
}

func (d dice) spread(key string) option {
	skew, app := int32(1+d.IntN(2)), d.app()
	edits := []func(*constraint){func(c *constraint) { c.MaxSkew = skew }}
	for _, edit := range []func(*constraint){
		atLeast(3), honourTaints, ignoreAffinity,
		func(c *constraint) { c.MatchLabelKeys = []string{"release"} },
		func(c *constraint) { c.LabelSelector = selector("app=" + app) },
	} {
		if d.oneIn(6) {
			edits = append(edits, edit)
		}
	}
	return spreads(key, edits...)
}

// workload returns a maker of like pods.
func (d dice) workload() func(serial string) *corev1.Pod {
	app, requests := d.app(), fmt.Sprintf("cpu=%dm memory=%dGi", 500*d.IntN(6), d.IntN(6))
	if d.oneIn(10) {
		requests += " gpu=1"
	}
	options := []option{labelled("release", d.of("1", "2"))}
	for _, o := range []struct {
		oneIn int
		option
	}{
		{6, in("ml")},
		{6, priority(10)},
		{4, tolerates("dedicated")},
		{12, tolerates("")},
		{10, hostPort(80, "TCP", "")},
		{10, selects("zone=" + d.zone())},
		{10, requires(nodeTerm("group", corev1.NodeSelectorOpNotIn, "g0"))},
		{5, prefers(10, zone, d.zone())},
		{10, sidecar("cpu=500m")},
		{10, initContainer("cpu=2")},
		{12, mounts(d.zone())},
		{6, near(d.app(), d.key(), d.termEdits()...)},
		{30, near(app, zone)},
		{6, apart(app, host)},
		{10, apart(d.app(), d.key(), d.termEdits()...)},
		{5, d.spread(zone)},
		{8, d.spread(host)},
		{15, d.spread("rack")},
	} {
		if d.oneIn(o.oneIn) {
			options = append(options, o.option)
		}
	}
	return func(serial string) *corev1.Pod { return pod(app+"-"+serial, requests, options...) }
}

func (d dice) group(name string) packing.Group {
	g := group(name, d.of("cpu=4 memory=8Gi", "cpu=4 memory=16Gi pods=4", "cpu=8 memory=32Gi", "cpu=8 memory=16Gi gpu=2"),
		d.of("zone=a", "zone=b", "zone=c", "zone=a rack=r0", "zone=b rack=r1", ""))
	for _, edit := range []func(*packing.Group){
		coming(d.IntN(3)), room(d.IntN(4)), ranked(1), spare(1 + d.IntN(2)), blocked("it is off"), onlyFor("ml"), tainted("dedicated", corev1.TaintEffectNoSchedule),
	} {
		if d.oneIn(6) {
			edit(&g)
		}
	}
	return g
}

func (d dice) cluster() snapshot { return d.equipped(d.bareCluster()) }

// bareCluster has now and then so many racks that the package treats them as it does hostnames.
func (d dice) bareCluster() snapshot {
	s := snapshot{Namespaces: []*corev1.Namespace{
		{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, {ObjectMeta: metav1.ObjectMeta{Name: "ml", Labels: pairs("team=ml")}},
	}}
	s.Claims = []*claimObject{claim("a", "", "pv-a"), claim("b", "", "pv-b"), claim("c", "late", "")}
	s.Claims = append(s.Claims, each(s.Claims, func(c *claimObject) *claimObject { c = c.DeepCopy(); c.Namespace = "ml"; return c })...)
	s.Volumes = []*volumeObject{volume("pv-a", "", nodeTerm(zone, corev1.NodeSelectorOpIn, "a")), volume("pv-b", "", nodeTerm(zone, corev1.NodeSelectorOpIn, "b"))}
	s.StorageClasses = append(s.StorageClasses, lateClass("late", "csi", "c"))
	for i := range 1 + d.IntN(4) {
		s.Groups = append(s.Groups, d.group(fmt.Sprint("g", i)))
	}
	for _, set := range (daemonSets{
		daemonSet("logs", "", limits("cpu=500m"), tolerates("")),
		daemonSet("proxy", "memory=1Gi", hostPort(80, "TCP", ""), selects("zone=a"), labelled("app", d.app())),
	}) {
		if d.oneIn(2) {
			s.DaemonSets = append(s.DaemonSets, set)
		}
	}
	var workloads []func(string) *corev1.Pod
	for w := range 1 + d.IntN(6) {
		workloads = append(workloads, d.workload())
		for i := range d.IntN(8) {
			s.Pending = append(s.Pending, workloads[w](fmt.Sprint(w, "-", i)))
		}
	}
	count, racks := d.IntN(7), 3
	if d.oneIn(8) {
		count, racks = 24, 18
	}
	for i := range count {
		s.Nodes = append(s.Nodes, d.node(s.Groups[d.IntN(len(s.Groups))], i, racks, workloads))
	}
	if count > 0 && d.oneIn(6) {
		s.Pending = append(s.Pending, pod("nominee", "cpu=1", nominated(s.Nodes[0].Object.Name)))
	}
	return s
}

func (d dice) node(g packing.Group, serial, racks int, workloads []func(string) *corev1.Pod) packing.Node {
	var bound pods
	for i := range d.IntN(4) {
		p := workloads[d.IntN(len(workloads))](fmt.Sprint("on-", serial, "-", i))
		if options := []option{terminating, succeeded, ofDaemonSet("logs")}; d.oneIn(5) {
			options[d.IntN(len(options))](p)
		}
		bound = append(bound, p)
	}
	n := node(fmt.Sprint(g.Name, "-", serial), "", fmt.Sprint("rack=r", serial%racks), bound...)
	n.Object.Status.Allocatable, n.Object.Spec.Taints = g.Template.Status.Allocatable, slices.Clone(g.Template.Spec.Taints)
	if z := g.Template.Labels[zone]; z != "" {
		n.Object.Labels[zone] = z
	}
	switch d.IntN(15) {
	case 0:
		return cordoned(withTaint(corev1.TaintNodeUnschedulable, n))
	case 1:
		return leaving(n)
	case 2, 3:
		return starting(n)
	}
	return n
}

func shuffle[T any](d dice, list []T) []T {
	list = slices.Clone(list)
	d.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
	return list
}

func (d dice) shuffled(s snapshot) snapshot {
	return snapshot{
		Nodes:   each(shuffle(d, s.Nodes), func(n packing.Node) packing.Node { n.Pods = shuffle(d, n.Pods); return n }),
		Pending: shuffle(d, s.Pending), DaemonSets: shuffle(d, s.DaemonSets), Claims: shuffle(d, s.Claims), Volumes: shuffle(d, s.Volumes),
		StorageClasses: shuffle(d, s.StorageClasses), Namespaces: shuffle(d, s.Namespaces), Groups: shuffle(d, s.Groups),
		CSINodes: shuffle(d, s.CSINodes), ResourceClaims: shuffle(d, s.ResourceClaims), ResourceSlices: shuffle(d, s.ResourceSlices), DeviceClasses: s.DeviceClasses,
	}
}

func (d dice) candidates(s snapshot) packing.Candidates {
	var c packing.Candidates
	for _, n := range shuffle(d, s.Nodes) {
		if !d.oneIn(4) {
			c.Nodes = append(c.Nodes, n.Object.Name)
		}
	}
	return c
}

// equipped adds attach limits, devices and learnt node pods to half of the clusters.
func (d dice) equipped(s snapshot) snapshot {
	if d.oneIn(2) {
		return s
	}
	for i := range s.Groups {
		for _, edit := range []func(*packing.Group){
			attaches(int32(1 + d.IntN(3))), publishes(1 + d.IntN(4)), learnt("DaemonSet default/logs", "cpu=1"), learnt("Pod default/static", "cpu=500m"),
		} {
			if d.oneIn(2) {
				edit(&s.Groups[i])
			}
		}
	}
	free := map[string]int{}
	for _, n := range s.Nodes {
		if name := n.Object.Name; !n.Starting && !d.oneIn(4) {
			free[name] = 1 + d.IntN(4)
			s.CSINodes, s.ResourceSlices = append(s.CSINodes, csiNode(name, new(int32(1+d.IntN(3))))), append(s.ResourceSlices, nodeSlice(name, free[name]))
		}
	}
	for _, p := range everyPod(s) {
		if d.oneIn(3) {
			ownDisk(p)
		}
		if d.oneIn(5) {
			mounts("disk-" + d.of("x", "y"))(p)
		}
		if count := 1 + d.IntN(2); d.oneIn(3) && p.Status.NominatedNodeName == "" && (p.Spec.NodeName == "" || free[p.Spec.NodeName] >= count) {
			free[p.Spec.NodeName] -= count
			ownDevices(count)(p)
		}
	}
	return withDevices(withDisks(s))
}

// smallCluster is small enough to try every order of landing, and tight enough for the order to matter.
func (d dice) smallCluster() snapshot {
	var workloads []func(string) *corev1.Pod
	for range 2 + d.IntN(3) {
		app, requests := d.app(), fmt.Sprintf("cpu=%dm memory=%dGi", 500*d.IntN(5), d.IntN(4))
		var options []option
		for _, o := range []option{
			hostPort(80, "TCP", ""), selects("zone=" + d.of("a", "b")), near(d.app(), d.key()), apart(app, host), apart(d.app(), d.key()), d.spread(zone), d.spread(host),
		} {
			if d.oneIn(9) {
				options = append(options, o)
			}
		}
		workloads = append(workloads, func(serial string) *corev1.Pod { return pod(app+"-"+serial, requests, options...) })
	}
	made := 0
	some := func(count int) (list pods) {
		for range count {
			made++
			list = append(list, workloads[d.IntN(len(workloads))](fmt.Sprint(made)))
		}
		return list
	}
	s := snapshot{Pending: some(d.IntN(5) / 4)}
	for i := range 4 + d.IntN(2) {
		count := d.IntN(2)
		if i < 2 {
			count += 2 - i
		}
		allocatable := fmt.Sprintf("cpu=%d memory=%dGi pods=%d", 2+d.IntN(4), 3+d.IntN(6), 2+d.IntN(5))
		s.Nodes = append(s.Nodes, node(fmt.Sprint("g-", i), allocatable, "zone="+d.of("a", "b")+" "+d.of("", "rack=r0", "rack=r1"), some(count)...))
	}
	s.Nodes[3].Leaving = d.oneIn(8)
	return d.equipped(s)
}
