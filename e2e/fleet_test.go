package e2e_test

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/sim"
)

// fleet counts Nodes by the offering that their labels name.
type fleet map[group.Offering]int

func offeringOf(node *corev1.Node) group.Offering {
	return group.Offering{
		Zone: node.Labels[corev1.LabelTopologyZone], Platform: node.Labels[corev1.LabelInstanceTypeStable],
		Preset: node.Labels[kube.LabelPreset], Preemptible: node.Labels[kube.LabelPreemptible] == "true",
	}
}

// small is the offering of smallNodes.
func small(zone string) group.Offering {
	return group.Offering{Zone: zone, Platform: "cpu-d3", Preset: "4vcpu-16gb"}
}

func (f fleet) size() (nodes int) {
	for _, count := range f {
		nodes += count
	}
	return nodes
}

// threeZones are the tenant's own, since Kubernetes paces its answer to an outage by all the Nodes of a zone.
func (c *tenant) threeZones() []string { return []string{c.name + "-a", c.name + "-b", c.name + "-c"} }

// offerings returns that of each of the group's Nodes.
func (c *tenant) offerings() map[string]group.Offering {
	c.t.Helper()
	offerings := map[string]group.Offering{}
	for _, node := range c.kubeNodes() {
		offerings[node.Name] = offeringOf(&node)
	}
	return offerings
}

// awaitSettled waits until the group has no node on its way in or out, and a fleet that suits.
func (d *installation) awaitSettled(what string, suits func(fleet) bool) {
	d.t.Helper()
	testbed.Await(d.t, "the group to settle with "+what, func(context.Context) error {
		found := fleet{}
		for _, node := range d.kubeNodes() {
			if found[offeringOf(&node)]++; !nodeServes(&node) {
				return fmt.Errorf("%s doesn't serve; the group waits for %v", node.Name, d.get().GetStatus().GetWaitingFor())
			}
		}
		if status := d.get().GetStatus(); !suits(found) || status.GetReconciling() || !maps.Equal(countsOf(status), atRest(found.size())) {
			return fmt.Errorf("it has %v, and the status %v", found, status)
		}
		return nil
	})
}

func (d *installation) awaitFleet(want fleet) {
	d.t.Helper()
	d.awaitSettled(fmt.Sprint(want), func(found fleet) bool { return maps.Equal(found, want) })
}

// declare applies the group, whose nodes take the tenant's pods. The spec and the template are YAML in flow style.
func (d *installation) declare(spec, template string) {
	d.t.Helper()
	d.run("apply", "-f", d.file(fmt.Sprintf("{metadata: {name: %s}, spec: {%s, template: {%s, metadata: {labels: {%s: %s}}}}}",
		d.group, spec, template, tenantLabel, d.name)))
}

// cloud opens the provisioner's simulated provider once more, for faults. Only `drover dev` serves `drover sim`.
func (d *installation) cloud() *sim.Provider {
	d.t.Helper()
	cluster, err := kube.Connect(kube.Options{Kubeconfig: d.plane.Kubeconfig})
	require.NoError(d.t, err)
	cloud, err := sim.Open(d.t.Context(), sim.Options{Dir: filepath.Join(d.dir, "sim"), Cluster: cluster})
	require.NoError(d.t, err)
	d.t.Cleanup(cloud.Close)
	return cloud
}

// servicePod returns a pod of the workload, which the witness counts towards this service.
func (c *tenant) servicePod(service, cpu string) corev1.PodTemplateSpec {
	template := c.asking(workload, corev1.ResourceCPU, cpu)
	template.Labels["service"] = service
	return template
}

// runService starts a Deployment of such pods, and doesn't wait for it.
func (c *tenant) runService(replicas int32, template corev1.PodTemplateSpec) {
	c.t.Helper()
	_, err := c.client.AppsV1().Deployments(c.name).Create(c.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: template.Labels["service"]},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	}, metav1.CreateOptions{})
	require.NoError(c.t, err)
}

// assertGentle checks that pods left only by eviction, and that each service always had one that served.
func (seen testimony) assertGentle(t *testing.T) {
	t.Helper()
	assert.Empty(t, seen.podsDeleted, "pods that left without an eviction")
	assert.Empty(t, seen.podsStranded, "pods that lost their Node")
	assert.Empty(t, seen.servicesDown, "services without a serving pod")
}
