package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnAttachedVolumeHoldsAMachineAndADaemonSetsDoesNot(t *testing.T) {
	t.Parallel()
	d := install(t, "drain: {volume_detach_timeout: 1h}")
	spec := groupSpec{nodes: 1}
	d.converge(spec)
	node := d.nodeNames()[0]
	d.runEverywhere(d.withVolume("agent", node))
	d.createPod("database", safeToEvict(d.withVolume("database", node)))
	d.awaitServing("agent", 1)
	d.awaitServing("database", 1)
	agent := d.pods("agent")[0].Name

	d.apply(spec.changed())

	d.awaitWait("volume " + d.volumeOf("database") + " is still attached")
	assert.Equal(t, 1, d.try("rollout", "status", d.group, "--timeout", "2s").exitCode)
	assert.Empty(t, d.pods("database"))
	assert.Contains(t, d.machines(), node)
	pod, err := d.client.CoreV1().Pods(d.name).Get(t.Context(), agent, metav1.GetOptions{})
	require.NoError(t, err)
	assert.True(t, podServes(pod), "the DaemonSet's pod stays")

	d.kubectl("delete", "volumeattachment", d.volumeOf("database"))

	d.awaitRollout()
	assert.NotContains(t, d.machines(), node)
	assert.Equal(t, node, d.kubectl("get", "volumeattachment", d.volumeOf("agent"), "-o", "jsonpath={.spec.nodeName}"))
	d.assertAtRest(1)
}

func TestAVolumeThatNeverDetachesHoldsAMachineOnlySoLong(t *testing.T) {
	t.Parallel()
	d := install(t, "drain: {volume_detach_timeout: 3s}")
	spec := groupSpec{nodes: 1}
	d.converge(spec)
	d.createPod("database", safeToEvict(d.withVolume("database", d.nodeNames()[0])))
	d.awaitServing("database", 1)

	d.converge(spec.changed())

	assert.Contains(t, d.onlyEvent("NodeDrained").GetMessage(), d.volumeOf("database"))
	d.assertAtRest(1)
}

// volumeOf names an app's volume and its attachment.
func (c *tenant) volumeOf(app string) string { return c.name + "-" + app }

// withVolume returns the template of an app's pod, whose volume is attached to a node until the test detaches it.
func (c *tenant) withVolume(app, node string) corev1.PodTemplateSpec {
	c.t.Helper()
	const driver = "disks.example.com"
	ctx, volume := c.t.Context(), metav1.ObjectMeta{Name: c.volumeOf(app)}
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}

	_, err := c.client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{ObjectMeta: volume, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, ClaimRef: &corev1.ObjectReference{Namespace: c.name, Name: app},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver, VolumeHandle: volume.Name}},
	}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	_, err = c.client.CoreV1().PersistentVolumeClaims(c.name).Create(ctx, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: volume.Name, AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)

	attachments := c.client.StorageV1().VolumeAttachments()
	attachment, err := attachments.Create(ctx, &storagev1.VolumeAttachment{ObjectMeta: volume, Spec: storagev1.VolumeAttachmentSpec{
		Attacher: driver, NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &volume.Name},
	}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	attachment.Status.Attached = true
	_, err = attachments.UpdateStatus(ctx, attachment, metav1.UpdateOptions{})
	require.NoError(c.t, err)

	template := c.podTemplate(app)
	template.Spec.Volumes = []corev1.Volume{{
		Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: app}},
	}}
	return template
}
