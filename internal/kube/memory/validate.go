package memory

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

var (
	metadataPath = field.NewPath("metadata")
	specPath     = field.NewPath("spec")
	taintEffects = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
)

func validateNode(node *corev1.Node) field.ErrorList {
	problems := apivalidation.ValidateObjectMeta(&node.ObjectMeta, false, apivalidation.NameIsDNSSubdomain, metadataPath)
	for i, taint := range node.Spec.Taints {
		path := specPath.Child("taints").Index(i)
		problems = append(problems, metavalidation.ValidateLabels(labels.Set{taint.Key: taint.Value}, path)...)
		if !slices.Contains(taintEffects, taint.Effect) {
			problems = append(problems, field.NotSupported(path.Child("effect"), taint.Effect, taintEffects))
		}
		if kube.HasTaint(node.Spec.Taints[:i], taint) {
			problems = append(problems, field.Duplicate(path, taint.ToString()))
		}
	}
	return problems
}

func validateMetadata(object metav1.Object) field.ErrorList {
	if object.GetName() == "" {
		return field.ErrorList{field.Required(metadataPath.Child("name"), "give the object a name")}
	}
	return apivalidation.ValidateObjectMetaAccessor(object, true, apivalidation.NameIsDNSSubdomain, metadataPath)
}

func validateManifest(object metav1.Object) field.ErrorList {
	problems := slices.Concat(validateMetadata(object), unmodelled(metadataPath.Child("finalizers"), len(object.GetFinalizers()) > 0))
	switch object := object.(type) {
	case *appsv1.Deployment:
		return append(problems, validateDeployment(&object.Spec)...)
	case *appsv1.DaemonSet:
		return append(problems, validateDaemonSet(&object.Spec)...)
	case *corev1.Pod:
		return append(problems, validatePodSpec(&object.Spec, specPath)...)
	default:
		return append(problems, validateBudget(&object.(*policyv1.PodDisruptionBudget).Spec)...)
	}
}

func validateDeployment(spec *appsv1.DeploymentSpec) field.ErrorList {
	strategy, path := spec.Strategy, specPath.Child("strategy", "rollingUpdate")
	rolling := cmp.Or(strategy.RollingUpdate, &appsv1.RollingUpdateDeployment{})
	return slices.Concat(
		validateTemplate(spec.Selector, &spec.Template),
		invalidIf(*spec.Replicas < 0 || *spec.Replicas > maxPods, specPath.Child("replicas"), *spec.Replicas, fmt.Sprintf("use 0 to %d", maxPods)),
		unmodelled(specPath.Child("paused"), spec.Paused),
		unmodelled(specPath.Child("minReadySeconds"), spec.MinReadySeconds != 0),
		oneOf(specPath.Child("strategy", "type"), strategy.Type, appsv1.RollingUpdateDeploymentStrategyType, appsv1.RecreateDeploymentStrategyType),
		forbiddenIf(strategy.Type == appsv1.RecreateDeploymentStrategyType && strategy.RollingUpdate != nil, path, "Recreate doesn't use it; remove it"),
		validateShare(path.Child("maxSurge"), rolling.MaxSurge),
		validateShare(path.Child("maxUnavailable"), rolling.MaxUnavailable),
		forbiddenIf(isZero(rolling.MaxSurge) && isZero(rolling.MaxUnavailable), path, "maxSurge and maxUnavailable are both 0; raise one"),
	)
}

func validateDaemonSet(spec *appsv1.DaemonSetSpec) field.ErrorList {
	strategy, path := spec.UpdateStrategy, specPath.Child("updateStrategy", "rollingUpdate")
	rolling := cmp.Or(strategy.RollingUpdate, &appsv1.RollingUpdateDaemonSet{})
	return slices.Concat(
		validateTemplate(spec.Selector, &spec.Template),
		unmodelled(specPath.Child("minReadySeconds"), spec.MinReadySeconds != 0),
		oneOf(specPath.Child("updateStrategy", "type"), strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType),
		unmodelled(path.Child("maxSurge"), rolling.MaxSurge != nil && !isZero(rolling.MaxSurge)),
		validateShare(path.Child("maxUnavailable"), rolling.MaxUnavailable),
		forbiddenIf(isZero(rolling.MaxUnavailable), path.Child("maxUnavailable"), "at 0 no pod could be replaced; raise it"),
	)
}

func validateTemplate(selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) field.ErrorList {
	path := specPath.Child("template")
	problems := validateSelector(selector, specPath.Child("selector"))
	if selector == nil || len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		problems = append(problems, field.Required(specPath.Child("selector"), "put the template's labels in its matchLabels"))
	} else if len(problems) == 0 && !pods.ParseSelector(selector).Matches(labels.Set(template.Labels)) {
		problems = append(problems, field.Invalid(path.Child("metadata", "labels"), template.Labels, "spec.selector doesn't select them; make the two agree"))
	}
	return slices.Concat(
		problems,
		metavalidation.ValidateLabels(template.Labels, path.Child("metadata", "labels")),
		apivalidation.ValidateAnnotations(template.Annotations, path.Child("metadata", "annotations")),
		unmodelled(path.Child("metadata", "finalizers"), len(template.Finalizers) > 0),
		oneOf(path.Child("spec", "restartPolicy"), template.Spec.RestartPolicy, corev1.RestartPolicyAlways),
		validatePodSpec(&template.Spec, path.Child("spec")),
	)
}

func validateBudget(spec *policyv1.PodDisruptionBudgetSpec) field.ErrorList {
	policy := *cmp.Or(spec.UnhealthyPodEvictionPolicy, new(policyv1.IfHealthyBudget))
	return slices.Concat(
		validateSelector(spec.Selector, specPath.Child("selector")),
		forbiddenIf(spec.MinAvailable != nil && spec.MaxUnavailable != nil, specPath.Child("maxUnavailable"), "minAvailable is set too; keep one"),
		validateShare(specPath.Child("minAvailable"), spec.MinAvailable),
		validateShare(specPath.Child("maxUnavailable"), spec.MaxUnavailable),
		oneOf(specPath.Child("unhealthyPodEvictionPolicy"), policy, policyv1.IfHealthyBudget, policyv1.AlwaysAllow),
	)
}

func validateSelector(selector *metav1.LabelSelector, path *field.Path) field.ErrorList {
	return metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, path)
}

func validateShare(path *field.Path, share *intstr.IntOrString) field.ErrorList {
	if share == nil || share.Type == intstr.Int && share.IntVal >= 0 {
		return nil
	}
	digits, isPercent := strings.CutSuffix(share.StrVal, "%")
	percent, err := strconv.ParseUint(digits, 10, 8)
	return invalidIf(!isPercent || err != nil || percent > 100, path, share, "use a count of 0 or more without quotes, or 0% to 100%")
}

func isZero(share *intstr.IntOrString) bool { return share != nil && scaled(share, 100, true) == 0 }

func unmodelled(path *field.Path, isSet bool) field.ErrorList {
	return forbiddenIf(isSet, path, "the embedded cluster doesn't model it; remove it, or rehearse on a real cluster")
}

func forbiddenIf(wrong bool, path *field.Path, detail string) field.ErrorList {
	if wrong {
		return field.ErrorList{field.Forbidden(path, detail)}
	}
	return nil
}

func invalidIf(wrong bool, path *field.Path, value any, detail string) field.ErrorList {
	if wrong {
		return field.ErrorList{field.Invalid(path, value, detail)}
	}
	return nil
}

// oneOf also allows the empty value, which stands for the default.
func oneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, string(value), allowed)}
}
