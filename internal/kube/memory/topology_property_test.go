package memory_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/testing/seeded"
)

// rule is a pod's one rule about the pods of an app. Its kind is near, apart, spread or empty.
type rule struct{ kind, app, key string }

// story creates bare pods one at a time, and judges each step by counting pods afresh.
type story struct {
	world
	rules map[string]rule
	// seen counts what has happened, over all stories.
	seen map[string]int
}

func (s story) addPod(name, app string, r rule) {
	s.rules[name] = r
	spec := map[string]string{
		"": container, "near": near(r.app, r.key), "apart": apart(r.app, r.key), "spread": container + ", " + spreading(r.app, r.key, "DoNotSchedule"),
	}[r.kind]
	s.apply(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %s}}, spec: {%s}}", name, app, spec))
}

// fits says whether the pod may go to the node while the bound pods are where they are.
func (s story) fits(p *corev1.Pod, node *corev1.Node, bound []*corev1.Pod) bool {
	labelsOf := map[string]map[string]string{}
	r, perDomain := s.rules[p.Name], map[string]int{}
	for _, n := range s.Nodes() {
		if labelsOf[n.Name] = n.Labels; n.Labels[r.key] != "" {
			perDomain[n.Labels[r.key]] = 0
		}
	}
	onNode, anywhere := 0, 0
	for _, other := range bound {
		its, there := s.rules[other.Name], labelsOf[other.Spec.NodeName]
		if its.kind == "apart" && its.app == p.Labels["app"] && there[its.key] != "" && there[its.key] == node.Labels[its.key] {
			return false
		}
		if other.Spec.NodeName == node.Name {
			onNode++
		}
		if other.Labels["app"] == r.app && there[r.key] != "" {
			perDomain[there[r.key]]++
			anywhere++
		}
	}
	domain, self := node.Labels[r.key], p.Labels["app"] == r.app
	here := perDomain[domain]
	switch {
	case node.Spec.Unschedulable || onNode >= 3:
		return false
	case r.kind == "near":
		return domain != "" && (here > 0 || self && anywhere == 0)
	case r.kind == "apart":
		return here == 0
	case r.kind == "spread":
		if self {
			here++
		}
		for _, count := range perDomain {
			if here-count > 1 {
				return false
			}
		}
		return domain != ""
	}
	return true
}

// judge takes a step, and checks that the pods that it bound have an order in which each fitted, and that no other fits.
func (s story) judge(t *rapid.T, step func()) {
	wasBound, waited := map[string]bool{}, map[string]bool{}
	for _, p := range s.Pods() {
		wasBound[p.Name], waited[p.Name] = p.Spec.NodeName != "", p.Spec.NodeName == ""
	}
	step()
	var old, fresh, waiting []*corev1.Pod
	for _, p := range s.Pods() {
		switch {
		case p.Spec.NodeName == "":
			waiting = append(waiting, p)
			s.seen["waiting "+s.rules[p.Name].kind]++
		case wasBound[p.Name]:
			old = append(old, p)
		default:
			fresh = append(fresh, p)
			if waited[p.Name] {
				s.seen["woken "+s.rules[p.Name].kind]++
			}
		}
	}
	require.True(t, s.fitInSomeOrder(fresh, old), "a pod was bound against a rule")
	for _, p := range waiting {
		for _, node := range s.Nodes() {
			require.False(t, s.fits(p, node, slices.Concat(old, fresh)), "%s waits, but fits on %s", p.Name, node.Name)
		}
	}
}

func (s story) fitInSomeOrder(fresh, bound []*corev1.Pod) bool {
	for i, p := range fresh {
		node, err := s.GetNode(s.t.Context(), p.Spec.NodeName)
		require.NoError(s.t, err)
		if s.fits(p, node, bound) && s.fitInSomeOrder(slices.Concat(fresh[:i], fresh[i+1:]), append(slices.Clone(bound), p)) {
			return true
		}
	}
	return len(fresh) == 0
}

func drawStep(t *rapid.T, s story, serial int) func(story) {
	zoned := pick(t, inZone("west"), inZone("east"), inZone("north"), func(n *corev1.Node) { delete(n.Labels, "zone") })
	name, action := fmt.Sprint("x", serial), rapid.IntRange(0, 9).Draw(t, "action")
	switch nodes, pods := s.Nodes(), s.Pods(); {
	case action <= 1 && len(nodes) < 5:
		return func(s story) { s.addNode(name, holding("pods", "3"), zoned) }
	case action == 2 && len(nodes) > 0:
		node, edit := pick(t, nodes...).Name, pick(t, zoned, func(n *corev1.Node) { n.Spec.Unschedulable = !n.Spec.Unschedulable })
		return func(s story) { s.editNode(node, edit) }
	case action == 3 && len(nodes) > 0:
		node := pick(t, nodes...).Name
		return func(s story) { s.deleteNode(node) }
	case action == 4 && len(pods) > 0:
		manifest := pod(pick(t, pods...).Name, container)
		return func(s story) { s.delete(manifest) }
	}
	app, r := pick(t, "web", "db"), rule{pick(t, "spread", "apart", "near", ""), pick(t, "web", "db"), pick(t, "zone", host)}
	return func(s story) { s.addPod(name, app, r) }
}

func TestNoPodBreaksARuleOrWaitsWithoutOneAndEveryRunIsTheSame(t *testing.T) {
	seen := map[string]int{}
	seeded.Check(t, 300, func(rt *rapid.T) {
		first, second := story{open(t, instant), map[string]rule{}, seen}, story{open(t, instant), map[string]rule{}, nil}
		placed := func(s story) (all []string) {
			for _, p := range s.Pods() {
				all = append(all, p.Name+" on "+p.Spec.NodeName)
			}
			return all
		}
		for serial := range 30 {
			step := drawStep(rt, first, serial)
			first.judge(rt, func() { step(first) })
			step(second)
			require.Equal(rt, placed(first), placed(second))
		}
	})
	for _, kind := range []string{"near", "apart", "spread"} {
		require.Greater(t, seen["waiting "+kind], 50, kind)
		require.Greater(t, seen["woken "+kind], 50, kind)
	}
}
