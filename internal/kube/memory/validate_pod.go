package memory

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/drover-project/drover/internal/rules/pods"
)

// maxRequest keeps the sums of requests far from overflow.
const maxRequest = 1e15

func validatePodSpec(spec *corev1.PodSpec, path *field.Path) field.ErrorList {
	affinity := cmp.Or(spec.Affinity, &corev1.Affinity{})
	priority, isBuiltIn := pods.BuiltInPriorities[spec.PriorityClassName]
	return slices.Concat(
		unmodelled(path.Child("schedulerName"), spec.SchedulerName != "" && spec.SchedulerName != corev1.DefaultSchedulerName),
		unmodelled(path.Child("schedulingGates"), len(spec.SchedulingGates) > 0),
		unmodelled(path.Child("schedulingGroup"), spec.SchedulingGroup != nil),
		unmodelled(path.Child("resourceClaims"), len(spec.ResourceClaims) > 0),
		unmodelled(path.Child("runtimeClassName"), spec.RuntimeClassName != nil),
		unmodelled(path.Child("readinessGates"), len(spec.ReadinessGates) > 0),
		unmodelled(path.Child("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds != nil),
		unmodelled(path.Child("evictionResponders"), len(spec.EvictionResponders) > 0),
		oneOf(path.Child("priorityClassName"), spec.PriorityClassName, "system-cluster-critical", "system-node-critical"),
		invalidIf(isBuiltIn && *spec.Priority != priority, path.Child("priority"), *spec.Priority, "it follows from priorityClassName; remove it"),
		invalidIf(*spec.TerminationGracePeriodSeconds < 0, path.Child("terminationGracePeriodSeconds"), *spec.TerminationGracePeriodSeconds, "use 0 or more"),
		invalidIf(spec.NodeName != "" && len(apivalidation.NameIsDNSSubdomain(spec.NodeName, false)) > 0, path.Child("nodeName"), spec.NodeName, "use the name of a Node"),
		metavalidation.ValidateLabels(spec.NodeSelector, path.Child("nodeSelector")),
		validateNodeAffinity(cmp.Or(affinity.NodeAffinity, &corev1.NodeAffinity{}), path.Child("affinity", "nodeAffinity")),
		validatePodAffinity(affinity.PodAffinity, path.Child("affinity", "podAffinity")),
		validatePodAffinity((*corev1.PodAffinity)(affinity.PodAntiAffinity), path.Child("affinity", "podAntiAffinity")),
		validateSpreads(spec.TopologySpreadConstraints, path.Child("topologySpreadConstraints")),
		validateTolerations(spec.Tolerations, path.Child("tolerations")),
		validateContainers(spec, path),
	)
}

func validateNodeAffinity(affinity *corev1.NodeAffinity, path *field.Path) field.ErrorList {
	preferredPath := path.Child("preferredDuringSchedulingIgnoredDuringExecution")
	_, err := nodeaffinity.NewPreferredSchedulingTerms(affinity.PreferredDuringSchedulingIgnoredDuringExecution, field.WithPath(preferredPath))
	problems := fieldErrors(err, preferredPath)
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		problems = append(problems, validateWeight(term.Weight, preferredPath.Index(i))...)
	}
	if required := affinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		requiredPath := path.Child("requiredDuringSchedulingIgnoredDuringExecution")
		_, err := nodeaffinity.NewNodeSelector(required, field.WithPath(requiredPath))
		problems = append(problems, fieldErrors(err, requiredPath)...)
		if len(required.NodeSelectorTerms) == 0 {
			problems = append(problems, field.Required(requiredPath.Child("nodeSelectorTerms"), "add a term"))
		}
	}
	return problems
}

func fieldErrors(err error, path *field.Path) (problems field.ErrorList) {
	if all, isMany := errors.AsType[utilerrors.Aggregate](err); isMany {
		for _, one := range all.Errors() {
			problems = append(problems, fieldErrors(one, path)...)
		}
	} else if problem, hasField := errors.AsType[*field.Error](err); hasField {
		problems = append(problems, problem)
	} else if err != nil {
		problems = append(problems, field.Forbidden(path, err.Error()))
	}
	return problems
}

func validateTolerations(tolerations []corev1.Toleration, path *field.Path) (problems field.ErrorList) {
	for i, t := range tolerations {
		at, exists := path.Index(i), t.Operator == corev1.TolerationOpExists
		problems = append(problems, slices.Concat(
			oneOf(at.Child("operator"), t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists),
			oneOf(at.Child("effect"), t.Effect, taintEffects...),
			invalidIf(t.Key == "" && !exists, at.Child("key"), t.Key, "name a taint, or use the operator Exists for all"),
			forbiddenIf(exists && t.Value != "", at.Child("value"), "Exists matches any value; remove it, or use Equal"),
			forbiddenIf(t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute, at.Child("tolerationSeconds"), "it needs the effect NoExecute"),
		)...)
	}
	return problems
}

func validateContainers(spec *corev1.PodSpec, path *field.Path) (problems field.ErrorList) {
	if len(spec.Containers) == 0 {
		problems = append(problems, field.Required(path.Child("containers"), "add a container"))
	}
	for i := range spec.InitContainers {
		problems = append(problems, validateResources(&spec.InitContainers[i].Resources, path.Child("initContainers").Index(i).Child("resources"))...)
	}
	for i := range spec.Containers {
		problems = append(problems, validateResources(&spec.Containers[i].Resources, path.Child("containers").Index(i).Child("resources"))...)
	}
	if spec.Resources != nil {
		problems = append(problems, validateResources(spec.Resources, path.Child("resources"))...)
	}
	problems = append(problems, validateAmounts(spec.Overhead, path.Child("overhead"))...)
	total := pods.Requests(&corev1.Pod{Spec: *spec})
	for _, name := range slices.Sorted(maps.Keys(total)) {
		amount := total[name]
		problems = append(problems, invalidIf(amount.AsApproximateFloat64() > maxRequest, path.Key(string(name)), amount.String(), "request at most 1P in all")...)
	}
	return problems
}

func validateResources(resources *corev1.ResourceRequirements, path *field.Path) field.ErrorList {
	problems := validateAmounts(resources.Requests, path.Child("requests"))
	for _, name := range slices.Sorted(maps.Keys(resources.Limits)) {
		requested := resources.Requests[name]
		problems = append(problems, invalidIf(requested.Cmp(resources.Limits[name]) > 0,
			path.Child("requests").Key(string(name)), requested.String(), "it is above the limit; lower it, or raise the limit")...)
	}
	return problems
}

func validateAmounts(resources corev1.ResourceList, path *field.Path) (problems field.ErrorList) {
	standard := []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}
	for _, name := range slices.Sorted(maps.Keys(resources)) {
		amount, text := resources[name], string(name)
		known := slices.Contains(standard, name) || strings.HasPrefix(text, corev1.ResourceHugePagesPrefix) || strings.Contains(text, "/")
		if !known || len(metavalidation.ValidateLabelName(text, path)) > 0 {
			problems = append(problems, field.Invalid(path, text, "use cpu, memory, ephemeral-storage, hugepages-SIZE or a name such as nvidia.com/gpu"))
		} else if amount.Sign() < 0 {
			problems = append(problems, field.Invalid(path.Key(text), amount.String(), "use 0 or more"))
		}
	}
	return problems
}
