package kube

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
)

type (
	admissionPolicy  = admissionv1.ValidatingAdmissionPolicy
	admissionBinding = admissionv1.ValidatingAdmissionPolicyBinding
)

// store is the typed client of policies or of bindings.
type store[T object] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions) (T, error)
	Create(ctx context.Context, object T, opts metav1.CreateOptions) (T, error)
	Update(ctx context.Context, object T, opts metav1.UpdateOptions) (T, error)
	Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error
}

// WatchTenancy selects no label, because an edit may remove it.
func (c *client) WatchTenancy(ctx context.Context, changed func(groupID string)) error {
	policies, bindings := c.admission.ValidatingAdmissionPolicies(), c.admission.ValidatingAdmissionPolicyBindings()
	for _, source := range []*cache.ListWatch{listWatch(policies), listWatch(bindings)} {
		if _, err := source.ListWithContext(ctx, metav1.ListOptions{Limit: 1}); err != nil {
			return err
		}
	}
	if err := watchGroupIDs[*admissionPolicy](ctx, policies, changed); err != nil {
		return err
	}
	return watchGroupIDs[*admissionBinding](ctx, bindings, changed)
}

func watchGroupIDs[T object, List runtime.Object](ctx context.Context, source collection[List], changed func(groupID string)) error {
	whole := CacheRule[T]{Trim: func(object T) T { return object }, Index: T.GetName}
	_, err := inform(ctx, nil, source, whole, func(before, after T) {
		if groupID, isTenancy := strings.CutPrefix(cmp.Or(after, before).GetName(), policyNamePrefix); isTenancy {
			changed(groupID)
		}
	})
	return err
}

func (c *client) PutTenancy(ctx context.Context, policy TenancyPolicy) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := putOwned(ctx, c.admission.ValidatingAdmissionPolicies(), &admissionPolicy{ObjectMeta: policy.meta()},
		func(object *admissionPolicy) { object.Spec = policy.policySpec() })
	if err != nil {
		return err
	}
	return putOwned(ctx, c.admission.ValidatingAdmissionPolicyBindings(), &admissionBinding{ObjectMeta: policy.meta()},
		func(object *admissionBinding) { object.Spec = policy.bindingSpec() })
}

// putOwned gives an object blank's labels and its spec, and keeps the labels and annotations of others.
func putOwned[T object](ctx context.Context, objects store[T], blank T, setSpec func(T)) error {
	// Kubernetes writes a policy's status just after each change.
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		stored, err := objects.Get(ctx, blank.GetName(), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			setSpec(blank)
			_, err = objects.Create(ctx, blank, metav1.CreateOptions{})
			return err
		}
		if err != nil {
			return err
		}
		if isOfOtherInstallation(stored, blank.GetLabels()[labelInstallation]) {
			return fmt.Errorf("%s is labelled as installation %q's; delete it, or its label %s",
				stored.GetName(), stored.GetLabels()[labelInstallation], labelInstallation)
		}
		next := stored.DeepCopyObject().(T)
		next.SetLabels(labels.Merge(stored.GetLabels(), blank.GetLabels()))
		if setSpec(next); !equality.Semantic.DeepEqual(next, stored) {
			_, err = objects.Update(ctx, next, metav1.UpdateOptions{})
		}
		return err
	})
}

func (c *client) DeleteTenancy(ctx context.Context, installation, groupID string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := deleteOwned(ctx, c.admission.ValidatingAdmissionPolicyBindings(), installation, policyNamePrefix+groupID); err != nil {
		return err
	}
	return deleteOwned(ctx, c.admission.ValidatingAdmissionPolicies(), installation, policyNamePrefix+groupID)
}

func deleteOwned[T object](ctx context.Context, objects store[T], installation, name string) error {
	stored, err := objects.Get(ctx, name, metav1.GetOptions{})
	if err == nil && !isOfOtherInstallation(stored, installation) {
		err = objects.Delete(ctx, name, deleteOnly(stored.GetUID(), nil))
	}
	return IgnoreNotFound(err)
}

// isOfOtherInstallation is false for an object without the label. Its name comes from this installation, so somebody removed the label.
func isOfOtherInstallation(object metav1.Object, installation string) bool {
	owner, labelled := object.GetLabels()[labelInstallation]
	return labelled && owner != installation
}
