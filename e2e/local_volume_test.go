package e2e_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// offerLocalVolume makes a volume of the tenant's class that only Nodes with this label reach.
func (c *tenant) offerLocalVolume(name, key, value string) {
	c.t.Helper()
	_, err := c.client.CoreV1().PersistentVolumes().Create(c.t.Context(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: c.volumeOf(name)},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: c.name, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "lvm.example.com", VolumeHandle: c.volumeOf(name)}},
			NodeAffinity:           &corev1.VolumeNodeAffinity{Required: nodesWith(key, value)},
		},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// runDatabase starts a StatefulSet of one pod, with a claim of the tenant's class.
func (c *tenant) runDatabase(template corev1.PodTemplateSpec) {
	c.t.Helper()
	_, err := c.client.AppsV1().StatefulSets(c.name).Create(c.t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec: appsv1.StatefulSetSpec{Selector: appSelector("db"), Template: template, VolumeClaimTemplates: []corev1.PersistentVolumeClaim{{
			ObjectMeta: metav1.ObjectMeta{Name: "data"},
			Spec: corev1.PersistentVolumeClaimSpec{
				StorageClassName: &c.name, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			},
		}}},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	c.awaitServing("db", 1)
}

func TestARolloutKeepsALocalVolumeUntilItIsGivenUp(t *testing.T) {
	t.Parallel()
	d := install(t)
	spec := groupSpec{nodes: 2}
	d.converge(spec)
	node := d.nodeNames()[0]
	// A CSI driver ties its volumes by a label of its own.
	d.kubectl("label", "node", node, "lvm.example.com/host="+d.name)
	d.offerLocalVolume("first", "lvm.example.com/host", d.name)
	d.runDatabase(d.podTemplate("db"))
	pod, volume := d.pods("db")[0].UID, "local volume "+d.volumeOf("first")+" of claim "+d.name+"/data-db-0"
	assert.Contains(t, d.planned(spec.changed()), d.volumeOf("first"))

	d.apply(spec.changed())
	assert.Equal(t, node, d.awaitWait(volume).GetNode())
	d.awaitEvents("NodeDeleted", 1)
	d.awaitEvents("NodeAvailable", 4)
	d.awaitKubeEvent("node/"+node, "LocalVolume .*"+volume)
	assert.Contains(t, d.run("why", node), volume)
	assert.Equal(t, pod, d.pods("db")[0].UID)
	assert.True(t, nodeServes(d.kubeNode(node)))

	d.offerLocalVolume("second", corev1.LabelHostname, d.nodeNames()[1])
	spec.strategy = "local_volumes: DELETE"
	assert.Regexp(t, "(?s)"+d.volumeOf("first")+".*lost|lost.*"+d.volumeOf("first"), d.planned(spec.changed()))
	d.converge(spec.changed())
	d.awaitServing("db", 1)
	assert.Equal(t, d.volumeOf("second"), d.kubectl("get", "pvc", "data-db-0", "-o", "jsonpath={.spec.volumeName}"))
	assert.Equal(t, []string{d.name + "/data-db-0"}, d.onlyEvent("LeftoversDeleted").GetEvent().GetLeftoversDeleted().GetClaims())
	d.assertAtRest(2)
}

func TestNeitherAScaleInNorARepairTakesALocalVolumeWhosePodIsAway(t *testing.T) {
	t.Parallel()
	d := install(t)
	u := d.autoscale("", "min_node_count: 2, max_node_count: 2", smallNodes)
	u.awaitRollout()
	node := u.nodeNames()[0]
	d.offerLocalVolume("data", corev1.LabelHostname, node)
	d.runDatabase(d.podTemplate("db"))
	d.kubectl("scale", "statefulset", "db", "--replicas=0")
	d.awaitServing("db", 0)

	d.autoscale("", "min_node_count: 0, max_node_count: 2, scale_in_delay: 1s", smallNodes)
	u.awaitEvents("NodeDeleted", 1)
	u.awaitRollout()
	require.Equal(t, []string{node}, u.nodeNames())

	u.run("apply", "-f", u.file(fmt.Sprintf(`{metadata: {name: %s}, spec: {fixed_node_count: 1, template: {%s, metadata: {labels: {%s: %[1]s}}},
  auto_repair: {conditions: [{type: KernelDeadlock, status: "TRUE", timeout: 1s}]}}}`, d.name, smallNodes, tenantLabel)))
	d.reportDeadlock(node, corev1.ConditionTrue)
	assert.Equal(t, "LocalVolume", u.awaitWait(d.volumeOf("data")).GetCode())
	u.awaitEvents("NodeAvailable", 3)
	assert.Contains(t, d.machines(), node)

	u.run("replace", node, "--force", "--timeout", rolloutTimeout)
	assert.NotContains(t, d.machines(), node)
	assert.Equal(t, "Bound", d.kubectl("get", "pvc", "data-db-0", "-o", "jsonpath={.status.phase}"), "only local_volumes: DELETE deletes a claim")
}

func TestADeadMachinesNodeIsMarkedOutOfServiceUntilItsVolumeHasDetached(t *testing.T) {
	t.Parallel()
	c := newTenant(t, testbed.SharedControlPlane(t))
	_, u := startDev(t, c.name, "--kubeconfig", c.plane.Kubeconfig)
	u.converge(groupSpec{nodes: 1})
	node := u.nodeNames()[0]
	template := annotated(c.withVolume(workload, node), testbed.SlowExitAnnotation, "true")
	template.Spec.TerminationGracePeriodSeconds = new(int64(3600))
	c.serve(1, template)

	u.run("sim", "preempt", node)
	awaitTrue(t, "the taint", func() bool {
		return slices.Contains(taintNames(c.kubeNode(node)), corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute")
	})
	assert.Equal(t, node, u.onlyEvent("MachineDeleted").GetNode())
	awaitTrue(t, "the pod to run elsewhere", func() bool {
		pods := c.pods(workload)
		return len(pods) == 1 && pods[0].Spec.NodeName != node && podServes(&pods[0])
	})
	assert.Empty(t, u.events("NodeDeleted"))
	c.kubectl("delete", "volumeattachment", c.volumeOf(workload))
	u.awaitRollout()
	assert.Empty(t, u.onlyEvent("VolumesDetached").GetEvent().GetVolumesDetached().GetNote())
	c.kubectl("delete", "deployments,pods", "--all", "--force")
}
