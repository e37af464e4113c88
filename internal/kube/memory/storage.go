package memory

import (
	"cmp"
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PutAttachment creates or replaces a VolumeAttachment. Nothing in the cluster attaches or detaches by itself.
func (c *Cluster) PutAttachment(attachment *storagev1.VolumeAttachment) {
	c.attachmentTable.upsert(attachment.DeepCopy())
}

// DeleteAttachment deletes a VolumeAttachment, if it exists.
func (c *Cluster) DeleteAttachment(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attachmentTable.remove(name)
}

// PutClaim creates or replaces a PersistentVolumeClaim.
func (c *Cluster) PutClaim(claim *corev1.PersistentVolumeClaim) {
	claim = claim.DeepCopy()
	claim.Namespace = cmp.Or(claim.Namespace, metav1.NamespaceDefault)
	c.claimTable.upsert(claim)
}

// PutVolume creates or replaces a PersistentVolume. It is for tests, so the state file doesn't keep it.
func (c *Cluster) PutVolume(volume *corev1.PersistentVolume) { c.volumeTable.upsert(volume.DeepCopy()) }

// PutService is PutVolume for a Service.
func (c *Cluster) PutService(service *corev1.Service) { c.serviceTable.upsert(service.DeepCopy()) }

// DeleteClaim implements kube.Cluster. The claim goes at once, and takes its volume along.
func (c *Cluster) DeleteClaim(ctx context.Context, namespace, name string, uid types.UID) error {
	return c.call(ctx, func() error {
		claim := c.claimTable.objects[namespace+"/"+name]
		if claim == nil {
			return apierrors.NewNotFound(corev1.Resource("persistentvolumeclaims"), name)
		}
		if err := checkUID("persistentvolumeclaims", claim, &metav1.ObjectMeta{UID: uid}); err != nil {
			return err
		}
		c.claimTable.remove(keyOf(claim))
		c.volumeTable.remove(claim.Spec.VolumeName)
		return nil
	})
}

// upsert stores an object that no controller looks at.
func (t *table[T]) upsert(next T) {
	t.cluster.mu.Lock()
	defer t.cluster.mu.Unlock()
	next.SetUID("")
	if previous, stored := t.objects[keyOf(next)]; stored {
		inherit(next, previous)
	}
	t.put(next)
}
