package memory

import (
	"cmp"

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
