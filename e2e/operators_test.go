package e2e_test

import (
	"context"
	"fmt"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-project/drover/e2e/testbed"
)

const (
	diskDriver, deviceDriver = "disk.example.com", "gpu.example.com"
	// prepared, in a spec, keeps pods off a node until prepareNodes has had its turn. A simulated machine would lift a
	// startup taint by itself.
	prepared = "hooks: [{name: prepare, when: BEFORE_READY}]"

	armNodes    = "resources: {platform: cpu-arm, preset: 4vcpu-16gb}"
	deviceNodes = "resources: {platform: cpu-dra, preset: 4vcpu-16gb}"
	// variedCatalog is a cluster's setting. A node of deviceNodes is said to have two devices.
	variedCatalog = `catalog: {platforms: [
      {name: cpu-d3, presets: [{name: 4vcpu-16gb, vcpus: 4, memory_gibibytes: 16}, {name: 8vcpu-32gb, vcpus: 8, memory_gibibytes: 32},
        {name: 16vcpu-64gb, vcpus: 16, memory_gibibytes: 64}]},
      {name: cpu-arm, presets: [{name: 4vcpu-16gb, vcpus: 4, memory_gibibytes: 16, architecture: arm64}]},
      {name: cpu-dra, presets: [{name: 4vcpu-16gb, vcpus: 4, memory_gibibytes: 16,
        devices: [{driver: gpu.example.com, count: 2, attributes: {model: {string: h100}}}]}]},
      {name: gpu-h100-sxm, presets: [{name: 1gpu-16vcpu-200gb, vcpus: 16, memory_gibibytes: 200, gpus: 1}]}],
      images: [{kubernetes_version: 1.34.0, infra_version: 1, os: ubuntu24.04, platforms: [cpu-d3, cpu-arm, cpu-dra]},
        {kubernetes_version: 1.34.0, infra_version: 1, os: ubuntu24.04, drivers_preset: cuda12.8, platforms: [gpu-h100-sxm]}]}`
)

// everyTick runs a step until the test ends. What fails in one round is tried again in the next.
func (c *tenant) everyTick(step func(context.Context)) {
	var running sync.WaitGroup
	c.t.Cleanup(running.Wait)
	running.Go(func() { wait.UntilWithContext(c.t.Context(), step, testbed.Tick) })
}

// prepareNodes plays an operator. It does its work on each new Node of the tenant, which it may edit, and answers the hook in
// a later round.
func (c *tenant) prepareNodes(work func(context.Context, *corev1.Node) error) {
	const hook, worked = "hook.drover.dev/prepare", "example.com/prepared"
	c.everyTick(func(ctx context.Context) {
		list, _ := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: tenantLabel + "=" + c.name})
		for _, node := range list.Items {
			switch {
			case node.Annotations[hook] != "pending":
				continue
			case node.Annotations[worked] != "":
				node.Annotations[hook] = "done"
			case work(ctx, &node) == nil:
				node.Annotations[worked] = "true"
			default:
				continue
			}
			_, _ = c.client.CoreV1().Nodes().Update(ctx, &node, metav1.UpdateOptions{})
		}
	})
}

// ownedBy returns the metadata of an object that goes with its Node.
func ownedBy(node *corev1.Node) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: node.Name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}}
}

func unlessItExists[T any](_ T, err error) error {
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (c *tenant) limitVolumes(ctx context.Context, node *corev1.Node, count int32) error {
	driver := storagev1.CSINodeDriver{Name: diskDriver, NodeID: "id", Allocatable: &storagev1.VolumeNodeResources{Count: &count}}
	csi := &storagev1.CSINode{ObjectMeta: ownedBy(node), Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{driver}}}
	return unlessItExists(c.client.StorageV1().CSINodes().Create(ctx, csi, metav1.CreateOptions{}))
}

func (c *tenant) publishDevices(ctx context.Context, node *corev1.Node, count int) error {
	spec := resourcev1.ResourceSliceSpec{Driver: deviceDriver, NodeName: &node.Name, Pool: resourcev1.ResourcePool{Name: node.Name, ResourceSliceCount: 1}}
	for i := range count {
		spec.Devices = append(spec.Devices, resourcev1.Device{Name: fmt.Sprint("gpu-", i), Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
			"model": {StringValue: new("h100")}, "uuid": {StringValue: new(fmt.Sprint(node.UID, i))},
		}})
	}
	return unlessItExists(c.client.ResourceV1().ResourceSlices().Create(ctx, &resourcev1.ResourceSlice{ObjectMeta: ownedBy(node), Spec: spec}, metav1.CreateOptions{}))
}

// applyManifests creates objects from YAML, and deletes them when the test ends.
func (c *tenant) applyManifests(manifests string) {
	c.t.Helper()
	file := (&user{t: c.t}).file("---\n" + manifests)
	c.kubectl("apply", "-f", file)
	c.t.Cleanup(func() { c.kubectl("delete", "--wait=false", "--ignore-not-found", "-f", file) })
}

// claiming gives each pod so many devices of a model.
func (c *tenant) claiming(template corev1.PodTemplateSpec, count int, model string) corev1.PodTemplateSpec {
	c.t.Helper()
	app := template.Labels["app"]
	c.applyManifests(fmt.Sprintf(`
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %[1]s-%[2]s}, spec: {selectors: [{cel: {expression: "device.driver == '%[3]s'"}}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: %[2]s}, spec: {spec: {devices: {requests: [{name: gpu,
  exactly: {deviceClassName: %[1]s-%[2]s, count: %[4]d, selectors: [{cel: {expression: "device.attributes['%[3]s'].model == '%[5]s'"}}]}}]}}}}`,
		c.name, app, deviceDriver, count, model))
	template.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: &app}}
	return template
}

// mounting gives the pod so many bound volumes of diskDriver, with claims that are named after it.
func (c *tenant) mounting(template corev1.PodTemplateSpec, name string, count int) corev1.PodTemplateSpec {
	c.t.Helper()
	ctx, size := c.t.Context(), corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	template.Spec.Volumes = nil
	for i := range count {
		claim := fmt.Sprint(name, "-", i)
		volume := c.name + "-" + claim
		_, err := c.client.CoreV1().PersistentVolumes().Create(ctx, &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: volume}, Spec: corev1.PersistentVolumeSpec{
			AccessModes: modes, Capacity: size,
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: diskDriver, VolumeHandle: volume}},
		}}, metav1.CreateOptions{})
		require.NoError(c.t, err)
		c.t.Cleanup(func() {
			assert.NoError(c.t, c.client.CoreV1().PersistentVolumes().Delete(context.WithoutCancel(ctx), volume, metav1.DeleteOptions{}))
		})
		awaitTrue(c.t, volume+" to be available", func() bool {
			found, err := c.client.CoreV1().PersistentVolumes().Get(ctx, volume, metav1.GetOptions{})
			return err == nil && found.Status.Phase == corev1.VolumeAvailable
		})
		// Kubernetes may take 15 seconds to add this itself.
		bound := metav1.ObjectMeta{Name: claim, Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}}
		_, err = c.client.CoreV1().PersistentVolumeClaims(c.name).Create(ctx, &corev1.PersistentVolumeClaim{ObjectMeta: bound, Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}, VolumeName: volume, StorageClassName: new(""),
		}}, metav1.CreateOptions{})
		require.NoError(c.t, err)
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("data-", i), VolumeSource: source})
	}
	return template
}

// scheduledBy plays a scheduler of the pods' own. Choose gets the tenant's open Nodes, and returns one or "".
func (c *tenant) scheduledBy(template corev1.PodTemplateSpec, choose func(open []string) string) corev1.PodTemplateSpec {
	template.Spec.SchedulerName = c.name
	c.everyTick(func(ctx context.Context) {
		nodes, _ := c.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: tenantLabel + "=" + c.name})
		var open []string
		for _, node := range nodes.Items {
			if nodeServes(&node) {
				open = append(open, node.Name)
			}
		}
		waiting, _ := c.client.CoreV1().Pods(c.name).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=,spec.schedulerName=" + c.name})
		for _, pod := range waiting.Items {
			if node := choose(open); node != "" {
				binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Kind: "Node", Name: node}}
				_ = c.client.CoreV1().Pods(c.name).Bind(ctx, binding, metav1.CreateOptions{})
				continue
			}
			refusal := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q}, "status": {"conditions": [{"type": "PodScheduled", "status": "False", `+
				`"reason": "Unschedulable", "message": "%d nodes will not do"}]}}`, pod.ResourceVersion, len(open))
			_, _ = c.client.CoreV1().Pods(c.name).Patch(ctx, pod.Name, types.StrategicMergePatchType, refusal, metav1.PatchOptions{}, "status")
		}
	})
	return template
}
