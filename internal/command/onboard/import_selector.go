package onboard

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// labelAdopt is what the user puts on Nodes that no other label tells apart.
const labelAdopt = "adopt.drover.dev/group"

// selectorFor returns a few labels that the members have and that together no other Node has, or nil if there are none.
func selectorFor(members, all []*corev1.Node) map[string]string {
	shared, _ := common(members, (*corev1.Node).GetLabels)
	// A selector may not have Drover's own keys, which a Node may keep from an earlier group.
	maps.DeleteFunc(shared, func(key, _ string) bool { return strings.HasPrefix(key, "drover.dev/") })
	others := without(all, members)
	if len(shared) == 0 || len(matching(others, shared)) > 0 {
		return nil
	}
	keys := slices.SortedFunc(maps.Keys(shared), func(a, b string) int { return cmp.Or(cmp.Compare(rankOf(a), rankOf(b)), strings.Compare(a, b)) })
	selector := map[string]string{keys[0]: shared[keys[0]]}
	others = matching(others, selector)
	// The best label stays even if it is not needed, because it says what the group is. Each further one has to exclude a Node.
	for _, key := range keys[1:] {
		if left := matching(others, map[string]string{key: shared[key]}); len(left) < len(others) {
			selector[key], others = shared[key], left
		}
	}
	return selector
}

// rankOf puts the labels first that best say why Nodes belong together.
func rankOf(key string) int {
	return slices.Index([]bool{
		key == labelAdopt,
		slices.ContainsFunc(poolLabels, func(label poolLabel) bool { return label.key == key }),
		strings.HasPrefix(key, rolePrefix),
		key == corev1.LabelInstanceTypeStable || key == corev1.LabelTopologyZone,
		!isSystemLabel(key),
		key == corev1.LabelHostname,
		key == corev1.LabelOSStable,
		true,
	}, true)
}

func matching(nodes []*corev1.Node, selector map[string]string) []*corev1.Node {
	matches := labels.SelectorFromValidatedSet(selector).Matches
	return slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !matches(labels.Set(node.Labels)) })
}

func without(nodes, unwanted []*corev1.Node) []*corev1.Node {
	isUnwanted := sets.New(unwanted...).Has
	return slices.DeleteFunc(slices.Clone(nodes), isUnwanted)
}

// newSelector returns a label that no other Node has, and the command that gives it to the members.
func newSelector(name string, members, all []*corev1.Node) (selector map[string]string, command string) {
	selector = map[string]string{labelAdopt: name}
	for n, others := 2, without(all, members); len(matching(others, selector)) > 0; n++ {
		// No draft's name has a dot, so this can't be the label that another draft asks for.
		selector[labelAdopt] = fmt.Sprintf("%s.%d", name, n)
	}
	return selector, fmt.Sprintf("kubectl label --overwrite nodes %s %s=%s", strings.Join(distinct(members, nameOf), " "), labelAdopt, selector[labelAdopt])
}
