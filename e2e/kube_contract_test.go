package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/kube/kubetest"
)

func TestARealClusterKeepsTheContract(t *testing.T) {
	plane := testbed.StartControlPlane(t)
	cluster, err := kube.Connect(kube.Options{Kubeconfig: plane.Kubeconfig})
	require.NoError(t, err)
	user := contractUser{plane.Client}
	kubetest.Run(t, kubetest.Subject{
		Cluster: cluster, Create: user.create, TryPod: user.tryPod, Delete: user.delete, MakeUnready: user.makeUnready, Events: user.events,
	})
}

type contractUser struct{ kubernetes.Interface }

func (u contractUser) create(t *testing.T, object runtime.Object) {
	ctx, opts := t.Context(), metav1.CreateOptions{}
	namespace := object.(metav1.Object).GetNamespace()
	if namespace != "" {
		_, err := u.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, opts)
		require.True(t, err == nil || apierrors.IsAlreadyExists(err), err)
	}
	exitSlowly := func(pod *metav1.ObjectMeta) { metav1.SetMetaDataAnnotation(pod, testbed.SlowExitAnnotation, "true") }
	var err error
	switch object := object.DeepCopyObject().(type) {
	case *appsv1.Deployment:
		exitSlowly(&object.Spec.Template.ObjectMeta)
		_, err = u.AppsV1().Deployments(namespace).Create(ctx, object, opts)
	case *appsv1.DaemonSet:
		exitSlowly(&object.Spec.Template.ObjectMeta)
		_, err = u.AppsV1().DaemonSets(namespace).Create(ctx, object, opts)
	case *corev1.Pod:
		exitSlowly(&object.ObjectMeta)
		_, err = u.CoreV1().Pods(namespace).Create(ctx, object, opts)
	case *policyv1.PodDisruptionBudget:
		_, err = u.PolicyV1().PodDisruptionBudgets(namespace).Create(ctx, object, opts)
	case *corev1.PersistentVolumeClaim:
		_, err = u.CoreV1().PersistentVolumeClaims(namespace).Create(ctx, object, opts)
	case *storagev1.VolumeAttachment:
		var created *storagev1.VolumeAttachment
		created, err = u.StorageV1().VolumeAttachments().Create(ctx, object, opts)
		require.NoError(t, err)
		created.Status = object.Status
		_, err = u.StorageV1().VolumeAttachments().UpdateStatus(ctx, created, metav1.UpdateOptions{})
	default:
		t.Fatalf("can't create a %T", object)
	}
	require.NoError(t, err)
}

func (u contractUser) delete(t *testing.T, object runtime.Object) {
	switch object := object.(type) {
	case *policyv1.PodDisruptionBudget:
		require.NoError(t, u.PolicyV1().PodDisruptionBudgets(object.Namespace).Delete(t.Context(), object.Name, metav1.DeleteOptions{}))
	case *storagev1.VolumeAttachment:
		require.NoError(t, u.StorageV1().VolumeAttachments().Delete(t.Context(), object.Name, metav1.DeleteOptions{}))
	default:
		t.Fatalf("can't delete a %T", object)
	}
}

func (u contractUser) events(t *testing.T, pod *corev1.Pod) (events []*corev1.Event) {
	list, err := u.CoreV1().Events(pod.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(pod.UID)})
	require.NoError(t, err)
	for i := range list.Items {
		events = append(events, &list.Items[i])
	}
	return events
}

func (u contractUser) makeUnready(t *testing.T, namespace, name string) {
	patch := []byte(`{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}`)
	_, err := u.CoreV1().Pods(namespace).Patch(t.Context(), name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	require.NoError(t, err)
}

func (u contractUser) tryPod(t *testing.T, pod *corev1.Pod) error {
	_, err := u.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}}, metav1.CreateOptions{})
	if err == nil || apierrors.IsAlreadyExists(err) {
		_, err = u.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, dryRun)
	}
	return err
}
