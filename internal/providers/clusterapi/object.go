package clusterapi

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
)

// Cluster API's own labels and annotations.
const (
	labelClusterName  = "cluster.x-k8s.io/cluster-name"
	labelControlPlane = "cluster.x-k8s.io/control-plane"
	labelPoolName     = "cluster.x-k8s.io/pool-name"
	labelWatchFilter  = "cluster.x-k8s.io/watch-filter"
	labelTopology     = "topology.cluster.x-k8s.io/deployment-name"
	annotationPaused  = "cluster.x-k8s.io/paused"
)

type object = unstructured.Unstructured

// text returns the string at a path such as "spec.providerID", or "".
func text(fields map[string]any, path string) string {
	value, _, _ := unstructured.NestedString(fields, strings.Split(path, ".")...)
	return value
}

// items returns the objects in the list at a path.
func items(o *object, path string) (found []map[string]any) {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(path, ".")...)
	list, _ := value.([]any)
	for _, item := range list {
		if fields, ok := item.(map[string]any); ok {
			found = append(found, fields)
		}
	}
	return found
}

func condition(o *object, kind string) map[string]any {
	for _, c := range items(o, "status.conditions") {
		if c["type"] == kind {
			return c
		}
	}
	return nil
}

func isTrue(o *object, conditionType string) bool {
	return condition(o, conditionType)["status"] == "True"
}

func hasAnnotation(o metav1.Object, key string) bool {
	_, has := o.GetAnnotations()[key]
	return has
}

func isPaused(o *object) bool {
	inSpec, _, _ := unstructured.NestedBool(o.Object, "spec", "paused")
	return hasAnnotation(o, annotationPaused) || inSpec && o.GetKind() == "Cluster"
}

func isDeleting(o *object) bool { return o.GetDeletionTimestamp() != nil }

// nameOf is for messages.
func nameOf(o *object) string {
	return fmt.Sprintf("%s %s/%s", o.GetKind(), o.GetNamespace(), o.GetName())
}

func addLabels(o *object, more map[string]string) { o.SetLabels(labels.Merge(o.GetLabels(), more)) }

func annotate(o *object, key, value string) {
	o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{key: value}))
}

// removeMetadata removes keys from the "labels" or the "annotations".
func removeMetadata(o *object, field string, keys ...string) {
	for _, key := range keys {
		unstructured.RemoveNestedField(o.Object, "metadata", field, key)
	}
}

// controlledBy leaves out blockOwnerDeletion, which takes one more permission where owner references are policed.
func controlledBy(owner *object) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: owner.GetAPIVersion(), Kind: owner.GetKind(), Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}
}

// controllerOf returns the name of an object's controller if that is of this kind, and otherwise "".
func controllerOf(o metav1.Object, kind string) string {
	if owner := metav1.GetControllerOf(o); owner != nil && owner.Kind == kind && strings.HasPrefix(owner.APIVersion, coreAPI.Group+"/") {
		return owner.Name
	}
	return ""
}

// read returns nil if the object doesn't exist. A kind that isn't served is an error, although it is a 404 too.
func read(ctx context.Context, client dynamic.ResourceInterface, name string) (*object, error) {
	o, err := client.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
		return nil, nil
	}
	return o, err
}

// conflictRetries has room for Cluster API, which writes a new object's status several times in a row.
var conflictRetries = wait.Backoff{Steps: 10, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.5}

// edit applies change to the latest version of an object, and starts over if somebody else writes first.
// It does nothing if the object is gone.
func edit(ctx context.Context, client dynamic.ResourceInterface, name string, change func(*object) (changed bool, err error)) error {
	return retry.RetryOnConflict(conflictRetries, func() error {
		o, err := read(ctx, client, name)
		if o == nil {
			return err
		}
		if changed, err := change(o); !changed || err != nil {
			return err
		}
		_, err = client.Update(ctx, o, metav1.UpdateOptions{})
		return err
	})
}

// await polls until look returns no reason to wait. If ctx ends first, the error has the last reason.
func await(ctx context.Context, look func() (reason string, err error)) error {
	var last string
	backoff := wait.Backoff{Steps: 100, Duration: 100 * time.Millisecond, Factor: 1.2, Cap: 5 * time.Second}
	err := backoff.DelayFunc().Until(ctx, true, true, func(context.Context) (bool, error) {
		reason, err := look()
		if err == nil {
			last = reason
		}
		return reason == "", err
	})
	if err != nil && last != "" {
		return fmt.Errorf("%s: %w", last, err)
	}
	return err
}
