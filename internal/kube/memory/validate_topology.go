package memory

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// validatePodAffinity also takes anti-affinity, which has the same fields.
func validatePodAffinity(affinity *corev1.PodAffinity, path *field.Path) (problems field.ErrorList) {
	affinity = cmp.Or(affinity, &corev1.PodAffinity{})
	for i, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
		problems = append(problems, validatePodTerm(term, path.Child("requiredDuringSchedulingIgnoredDuringExecution").Index(i))...)
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		at := path.Child("preferredDuringSchedulingIgnoredDuringExecution").Index(i)
		problems = append(problems, slices.Concat(validateWeight(term.Weight, at), validatePodTerm(term.PodAffinityTerm, at.Child("podAffinityTerm")))...)
	}
	return problems
}

func validateWeight(weight int32, term *field.Path) field.ErrorList {
	return invalidIf(weight < 1 || weight > 100, term.Child("weight"), weight, "use 1 to 100")
}

func validatePodTerm(term corev1.PodAffinityTerm, path *field.Path) field.ErrorList {
	keys := slices.Concat(term.MatchLabelKeys, term.MismatchLabelKeys)
	badKey := func(key string) bool { return len(metavalidation.ValidateLabelName(key, path)) > 0 }
	badNamespace := func(name string) bool { return len(apivalidation.ValidateNamespaceName(name, false)) > 0 }
	return slices.Concat(
		invalidIf(badKey(term.TopologyKey), path.Child("topologyKey"), term.TopologyKey, "use a Node's label, such as "+corev1.LabelHostname),
		validateSelector(term.LabelSelector, path.Child("labelSelector")),
		validateSelector(term.NamespaceSelector, path.Child("namespaceSelector")),
		invalidIf(slices.ContainsFunc(term.Namespaces, badNamespace), path.Child("namespaces"), term.Namespaces, "use names of namespaces"),
		invalidIf(slices.ContainsFunc(keys, badKey), path, keys, "use keys of labels in matchLabelKeys and mismatchLabelKeys"),
		forbiddenIf(len(keys) > 0 && term.LabelSelector == nil, path, "matchLabelKeys and mismatchLabelKeys narrow a labelSelector; add one"),
	)
}

func validateSpreads(all []corev1.TopologySpreadConstraint, path *field.Path) (problems field.ErrorList) {
	policies := []corev1.NodeInclusionPolicy{corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore}
	seen := map[[2]string]bool{}
	for i, c := range all {
		at, when, hard := path.Index(i), c.WhenUnsatisfiable, c.WhenUnsatisfiable == corev1.DoNotSchedule
		problems = append(problems, slices.Concat(
			validatePodTerm(corev1.PodAffinityTerm{TopologyKey: c.TopologyKey, LabelSelector: c.LabelSelector, MatchLabelKeys: c.MatchLabelKeys}, at),
			invalidIf(c.MaxSkew < 1, at.Child("maxSkew"), c.MaxSkew, "use 1 or more"),
			invalidIf(!hard && when != corev1.ScheduleAnyway, at.Child("whenUnsatisfiable"), when, "use DoNotSchedule or ScheduleAnyway"),
			forbiddenIf(c.MinDomains != nil && (*c.MinDomains < 1 || !hard), at.Child("minDomains"), "use 1 or more, and only with DoNotSchedule"),
			oneOf(at.Child("nodeAffinityPolicy"), *cmp.Or(c.NodeAffinityPolicy, &policies[0]), policies...),
			oneOf(at.Child("nodeTaintsPolicy"), *cmp.Or(c.NodeTaintsPolicy, &policies[0]), policies...),
			forbiddenIf(seen[[2]string{c.TopologyKey, string(when)}], at, "an earlier constraint has this topologyKey and whenUnsatisfiable; keep one"),
		)...)
		seen[[2]string{c.TopologyKey, string(when)}] = true
	}
	return problems
}
