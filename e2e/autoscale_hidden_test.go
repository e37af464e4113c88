package e2e_test

import (
	"context"
	"fmt"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// secretLabel names the secret of a group's nodes. Only the pod that it defeats tolerates their taint of the same key.
const secretLabel = "example.com/secret"

// secret is a way in which nodes differ from their template that Drover is not told of, with a pod that can't run there.
type secret struct {
	name, resources string
	// slow says that it looks like an unfinished setup until startup_timeout.
	slow    bool
	prepare func(context.Context, *tenant, *corev1.Node) error
	need    func(*tenant, corev1.PodTemplateSpec) corev1.PodTemplateSpec
}

func asIs(_ *tenant, template corev1.PodTemplateSpec) corev1.PodTemplateSpec { return template }

// secretsByTurn are dealt to one mix after another.
var secretsByTurn = [][]secret{{
	{name: "smaller", resources: smallNodes, need: asIs, prepare: func(ctx context.Context, c *tenant, node *corev1.Node) error {
		node.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("1500m")
		updated, err := c.client.CoreV1().Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
		node.ResourceVersion = updated.ResourceVersion
		return err
	}},
	// Drover knows nothing of storage capacity, so only the scheduler can tell.
	{name: "no-storage", resources: smallNodes, need: (*tenant).needingStorage, prepare: func(context.Context, *tenant, *corev1.Node) error { return nil }},
}, {
	{
		name: "arm", resources: smallNodes,
		need: func(_ *tenant, template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
			return selecting(template, corev1.LabelArchStable, "amd64")
		},
		prepare: func(_ context.Context, _ *tenant, node *corev1.Node) error {
			node.Labels[corev1.LabelArchStable] = "arm64"
			return nil
		},
	},
	{
		name: "one-volume", resources: smallNodes,
		need: func(c *tenant, template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
			return c.mounting(template, "secret", 2)
		},
		prepare: func(ctx context.Context, c *tenant, node *corev1.Node) error { return c.limitVolumes(ctx, node, 1) },
	},
}, {
	{name: "tainted", resources: smallNodes, slow: true, need: asIs, prepare: func(_ context.Context, _ *tenant, node *corev1.Node) error {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "example.com/agent", Effect: corev1.TaintEffectNoSchedule})
		return nil
	}},
	{
		name: "one-device", resources: deviceNodes, slow: true,
		need: func(c *tenant, template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
			return c.claiming(template, 2, "h100")
		},
		prepare: func(ctx context.Context, c *tenant, node *corev1.Node) error { return c.publishDevices(ctx, node, 1) },
	},
}}

// needingStorage gives the pod a volume that is yet to be made, of a driver that reports no capacity anywhere.
func (c *tenant) needingStorage(template corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	c.applyManifests(fmt.Sprintf(`
{apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: %[1]s.example.com}, spec: {storageCapacity: true}}
---
{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %[1]s}, provisioner: %[1]s.example.com, volumeBindingMode: WaitForFirstConsumer}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: scarce}, spec: {storageClassName: %[1]s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, c.name))
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "scarce"}}
	template.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	return template
}

// groups are tried one after another, so a slow secret has only one.
func (s secret) groups(tenant string) []string {
	names := []string{tenant + "-" + s.name + "-1", tenant + "-" + s.name + "-2"}
	if s.slow {
		return names[:1]
	}
	return names
}

func (s secret) file(tenant, group string) string {
	return fmt.Sprintf("{metadata: {name: %s}, spec: {autoscaling: {max_node_count: 100}, strategy: {startup_timeout: 40s}, %s, template: {%s, "+
		"taints: [{key: %s, value: %s, effect: NO_SCHEDULE}], metadata: {labels: {%s: %s, %[4]s: %[5]s}}}}}",
		group, prepared, s.resources, secretLabel, s.name, tenantLabel, tenant)
}

func (o *oracle) startDefeatedPods() {
	for _, s := range o.secrets {
		template := selecting(o.asking(s.name, corev1.ResourceCPU, "2"), secretLabel, s.name)
		template.Spec.Tolerations = []corev1.Toleration{{Key: secretLabel, Value: s.name}}
		o.createPod(s.name, s.need(o.tenant, template))
	}
}

func (o *oracle) assertEachSecretWastedOneNodeOfEachGroup() {
	for _, s := range o.secrets {
		for _, name := range s.groups(o.name) {
			g := &user{t: o.t, server: o.drover.server, group: name}
			g.awaitWait("did not help pod " + o.name + "/" + s.name)
			g.awaitEvents("NodeDeleted", 1)
		}
		o.awaitEvent(s.name, "and the scheduler says: 0/")
	}
	for _, s := range o.secrets {
		for _, name := range s.groups(o.name) {
			assert.Equal(o.t, []int64{1, 0}, (&user{t: o.t, server: o.drover.server, group: name}).targets(), name)
		}
	}
}
