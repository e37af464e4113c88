package kube

import (
	"encoding/json"
	"fmt"
	"regexp"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	labelInstallation = "drover.dev/installation"
	// policyNamePrefix is followed by the group's id, in the names of both the policy and its binding.
	policyNamePrefix = "drover-tenancy-"
)

// targetNode is the node that a Pod or a Binding names, or "". An error in it would refuse pods all over the cluster,
// so it reads no field before it knows that it is there.
const targetNode = `(has(object.target) && has(object.target.name) ? object.target.name : ` +
	`has(object.spec) && has(object.spec.nodeName) ? object.spec.nodeName : "")`

func (p TenancyPolicy) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:   policyNamePrefix + p.GroupID,
		Labels: map[string]string{labelInstallation: p.Installation, LabelGroup: p.Group, LabelGroupID: p.GroupID},
	}
}

// policySpec refuses all that it matches, so whatever goes wrong after the match stays on the group's nodes.
// It spells out the API server's defaults, so that it equals what is read back.
func (p TenancyPolicy) policySpec() admissionv1.ValidatingAdmissionPolicySpec {
	// A pod's node can't be changed by an update, so these are all the ways onto one.
	placements := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule: admissionv1.Rule{
			APIGroups: []string{corev1.GroupName}, APIVersions: []string{"v1"},
			Resources: []string{"pods", "pods/binding", "bindings"}, Scope: new(admissionv1.AllScopes),
		},
	}
	otherNamespaces := metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: p.Namespaces}
	// CEL reads a string literal as Go writes it.
	ofGroup := fmt.Sprintf("%s.matches(%q)", targetNode, "^"+regexp.QuoteMeta(p.NodePrefix)+"-[^-]*$")
	if len(p.Adopted) > 0 {
		names, _ := json.Marshal(p.Adopted)
		ofGroup += fmt.Sprintf(" || %s in %s", targetNode, names)
	}
	return admissionv1.ValidatingAdmissionPolicySpec{
		FailurePolicy: new(admissionv1.Fail),
		MatchConstraints: &admissionv1.MatchResources{
			ResourceRules:     []admissionv1.NamedRuleWithOperations{{RuleWithOperations: placements}},
			NamespaceSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{otherNamespaces}},
			ObjectSelector:    &metav1.LabelSelector{},
			MatchPolicy:       new(admissionv1.Equivalent),
		},
		MatchConditions: []admissionv1.MatchCondition{{Name: "node-of-the-group", Expression: ofGroup}},
		Validations:     []admissionv1.Validation{{Expression: "false", Message: p.Refusal(), Reason: new(metav1.StatusReasonForbidden)}},
	}
}

func (p TenancyPolicy) bindingSpec() admissionv1.ValidatingAdmissionPolicyBindingSpec {
	return admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: p.meta().Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}
}
