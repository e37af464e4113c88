package memory_test

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/drover-project/drover/internal/kube/kubetest"
	"github.com/drover-project/drover/internal/kube/memory"
)

func TestContract(t *testing.T) {
	cluster := open(t, memory.Options{PodStopTime: 24 * time.Hour})
	send := func(t *testing.T, object runtime.Object, to func(string) ([]memory.Result, error)) {
		manifest, err := json.Marshal(object)
		require.NoError(t, err)
		_, err = to(string(manifest))
		require.NoError(t, err)
	}
	kubetest.Run(t, kubetest.Subject{
		Cluster: cluster,
		Create: func(t *testing.T, object runtime.Object) {
			switch object := object.(type) {
			case *storagev1.VolumeAttachment:
				cluster.PutAttachment(object)
			case *corev1.PersistentVolumeClaim:
				cluster.PutClaim(object)
			default:
				send(t, object, cluster.Apply)
			}
		},
		Events: func(_ *testing.T, pod *corev1.Pod) []*corev1.Event { return cluster.Events(pod) },
		TryPod: func(_ *testing.T, pod *corev1.Pod) error {
			manifest, err := json.Marshal(pod)
			if err == nil {
				_, err = cluster.Apply(string(manifest))
			}
			return err
		},
		Delete: func(t *testing.T, object runtime.Object) {
			if attachment, ok := object.(*storagev1.VolumeAttachment); ok {
				cluster.DeleteAttachment(attachment.Name)
				return
			}
			send(t, object, cluster.Delete)
		},
		MakeUnready: func(t *testing.T, namespace, name string) {
			require.NoError(t, cluster.UpdatePod(namespace, name, unready))
		},
	})
}
