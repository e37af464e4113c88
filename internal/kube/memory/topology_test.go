package memory_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/kube/memory"
)

const host = corev1.LabelHostname

func term(app, key string) string {
	return fmt.Sprintf("{topologyKey: %s, labelSelector: {matchLabels: {app: %s}}}", key, app)
}

func required(kind, term string) string {
	return fmt.Sprintf("affinity: {%s: {requiredDuringSchedulingIgnoredDuringExecution: [%s]}}", kind, term)
}

func preferred(kind string, weight int, term string) string {
	return fmt.Sprintf("affinity: {%s: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: %d, podAffinityTerm: %s}]}}", kind, weight, term)
}

// spreading has a skew of 1. Further fields may follow the action.
func spreading(app, key, action string) string {
	return fmt.Sprintf("topologySpreadConstraints: [{maxSkew: 1, topologyKey: %s, labelSelector: {matchLabels: {app: %s}}, whenUnsatisfiable: %s}]", key, app, action)
}

func near(app, key string) string { return container + ", " + required("podAffinity", term(app, key)) }

func apart(app, key string) string {
	return container + ", " + required("podAntiAffinity", term(app, key))
}

// nodesOf counts an app's pods by node.
func (w world) nodesOf(app string) map[string]int {
	counts := map[string]int{}
	for _, pod := range w.Pods() {
		if pod.Labels["app"] == app {
			counts[pod.Spec.NodeName]++
		}
	}
	return counts
}

// reason is why the first waiting pod waits.
func (w world) reason() string {
	for _, pod := range w.Pods() {
		if _, reason := memory.PodStatus(pod); reason != "" {
			return reason
		}
	}
	return ""
}

func TestPodsFollowTheirRulesAboutOtherPods(t *testing.T) {
	type counts = map[string]int
	db := pod("db", container+", nodeName: c")
	elsewhere := "---\n{apiVersion: v1, kind: Pod, metadata: {name: db, namespace: data, labels: {app: db}}, spec: {nodeName: c, " + container + "}}\n"
	inData := "{topologyKey: zone, labelSelector: {}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: data}}}"
	spread := func(key, action string) string { return container + ", " + spreading("web", key, action) }
	for name, c := range map[string]struct {
		others, spec string
		want         counts
		reason       string
	}{
		"one to a node":              {"", apart("web", host), counts{"a": 1, "b": 1, "c": 1, "": 3}, "3 node(s) didn't match pod anti-affinity rules"},
		"one to a zone":              {"", apart("web", "zone"), counts{"a": 1, "c": 1, "": 4}, "3 node(s) didn't match pod anti-affinity rules"},
		"kept away by another pod":   {pod("db", apart("web", "zone")+", nodeName: a"), container, counts{"c": 6}, ""},
		"beside another pod":         {db, near("db", host), counts{"c": 6}, ""},
		"not beside another's pod":   {elsewhere, near("db", host), counts{"": 6}, "3 node(s) didn't match pod affinity rules"},
		"by a namespace's name":      {elsewhere, container + ", " + required("podAffinity", inData), counts{"c": 6}, ""},
		"together, from the first":   {"", near("web", "zone"), counts{"a": 3, "b": 3}, ""},
		"evenly over zones":          {"", spread("zone", "DoNotSchedule"), counts{"a": 2, "b": 1, "c": 3}, ""},
		"too few zones":              {"", spread("zone", "DoNotSchedule, minDomains: 3"), counts{"a": 1, "c": 1, "": 4}, "3 node(s) didn't match pod topology spread constraints"},
		"over a label that is not":   {"", spread("rack", "DoNotSchedule"), counts{"": 6}, "3 node(s) didn't match pod topology spread constraints (missing required label)"},
		"over the selected zones":    {"", spread("zone", "DoNotSchedule") + ", nodeSelector: {zone: west}", counts{"a": 3, "b": 3}, ""},
		"preferably over zones":      {"", spread("zone", "ScheduleAnyway"), counts{"a": 2, "b": 1, "c": 3}, ""},
		"anyway without the label":   {"", spread("rack", "ScheduleAnyway"), counts{"a": 2, "b": 2, "c": 2}, ""},
		"preferably beside another":  {db, container + ", " + preferred("podAffinity", 1, term("db", host)), counts{"c": 6}, ""},
		"preferably away from other": {db, container + ", " + preferred("podAntiAffinity", 1, term("db", host)), counts{"a": 3, "b": 3}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := open(t, instant)
			w.addNode("a", inZone("west"))
			w.addNode("b", inZone("west"))
			w.addNode("c", inZone("east"))
			w.apply(c.others + deployment("web", 6, c.spec))
			require.Equal(t, c.want, w.nodesOf("web"))
			if c.reason != "" {
				require.Equal(t, "0/3 nodes are available: "+c.reason+".", w.reason())
			}
		})
	}
}

// Node b takes no pod, so each change is on another node than the one that the waiting pod then gets.
func TestAWaitingPodIsWokenByAChangeOnAnotherNode(t *testing.T) {
	db, guard := pod("db", container+", nodeName: b"), pod("guard", apart("web", "zone")+", nodeName: b")
	spread := container + ", " + spreading("web", host, "DoNotSchedule")
	for name, c := range map[string]struct {
		others, spec string
		change       func(world)
	}{
		"the pod that it needs comes":  {"", near("db", "zone"), func(w world) { w.apply(db) }},
		"the pod that it avoids goes":  {db, apart("db", "zone"), func(w world) { w.delete(db) }},
		"the pod that avoids it goes":  {guard, container, func(w world) { w.delete(guard) }},
		"that pod's node goes":         {db, apart("db", "zone"), func(w world) { w.deleteNode("b") }},
		"that pod's node changes zone": {db, apart("db", "zone"), func(w world) { w.editNode("b", inZone("east")) }},
		"that pod is relabelled":       {db, apart("db", "zone"), func(w world) { w.editPod(w.Pods()[0], func(p *corev1.Pod) { p.Labels["app"] = "old" }) }},
		"that pod finishes":            {db, apart("db", "zone"), func(w world) { w.editPod(w.Pods()[0], func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }) }},
		"the emptiest domain goes":     {"", spread, func(w world) { w.deleteNode("b") }},
		"the emptiest domain fills":    {"", spread, func(w world) { w.apply(pod("web", container+", nodeName: b")) }},
	} {
		t.Run(name, func(t *testing.T) {
			w := open(t, instant)
			w.addNode("a", inZone("west"))
			w.addNode("b", inZone("west"), cordoned)
			w.apply(c.others + deployment("web", 2, c.spec))
			require.Positive(t, w.nodesOf("web")[""])

			c.change(w)

			require.Equal(t, 2, w.nodesOf("web")["a"])
		})
	}
}

func TestATerminatingPodCountsForAntiAffinityAndNotForSpread(t *testing.T) {
	for spec, waiting := range map[string]int{apart("web", host): 1, container + ", " + spreading("web", host, "DoNotSchedule"): 0} {
		simulate(t, slow, func(t *testing.T, w world) {
			w.addNode("a")
			w.addNode("b", cordoned)
			w.apply(deployment("web", 1, spec))
			require.NoError(t, w.evict(w.Pods()[0]))
			require.Equal(t, waiting, w.nodesOf("web")[""])
			pass(stopTime)
			require.Equal(t, map[string]int{"a": 1}, w.nodesOf("web"))
		})
	}
}

func TestACordonedNodeIsADomainUnlessTheSpreadHonoursTaints(t *testing.T) {
	for policy, want := range map[string]int{"Ignore": 1, "Honor": 3} {
		w := open(t, instant)
		w.addNode("a")
		w.addNode("b", cordoned)
		w.apply(deployment("web", 3, container+", "+spreading("web", host, "DoNotSchedule, nodeTaintsPolicy: "+policy)))
		require.Equal(t, want, w.nodesOf("web")["a"], policy)
	}
}

func TestMatchLabelKeysLetANewTemplateShareANodeWithTheOldOne(t *testing.T) {
	rule := ", " + required("podAntiAffinity", "{topologyKey: "+host+", labelSelector: {matchLabels: {app: web}}, matchLabelKeys: [pod-template-hash]}")
	w := open(t, instant)
	w.addNode("a")
	w.apply(deployment("web", 1, container+rule))
	w.apply(deployment("web", 1, requesting("cpu: 1")+rule))
	require.Equal(t, map[string]int{"Running": 1}, w.statuses())
	w.apply(deployment("web", 2, requesting("cpu: 1")+rule))
	require.Equal(t, map[string]int{"Running": 1, "Pending": 1}, w.statuses())
}

func TestADaemonSetPodKeepsItsPodAffinityAndWaitsForIt(t *testing.T) {
	w := open(t, instant)
	w.addNode("a", inZone("west"))
	w.addNode("b", inZone("west"))
	w.apply(agent(near("db", "zone")))
	require.Equal(t, "0/1 nodes are available: 1 node(s) didn't match pod affinity rules.", w.reason())

	w.apply(pod("db", container))

	require.Equal(t, map[string]int{"a": 1, "b": 1}, w.nodesOf("agent"))
}

func TestRulesStillHoldAfterManyNodesHaveComeAndGone(t *testing.T) {
	w := open(t, instant)
	w.addNode("a")
	w.apply(deployment("web", 3, apart("web", host)))
	for range 2500 {
		w.addNode("b")
		require.Equal(t, map[string]int{"a": 1, "b": 1, "": 1}, w.nodesOf("web"))
		w.deleteNode("b")
	}
}
