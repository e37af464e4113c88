package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/capitest"
	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/pkg/provider"
)

// capiClusterClass follows the steps under "ClusterClass" in docs/provider-cluster-api.md.
func capiClusterClass(t *testing.T, management *testbed.ManagementCluster) {
	s := prepareCAPISite(t, management, namedTenant(t, management.ControlPlane))
	deployment := s.createFromClass(2)
	var nodes []provider.Node
	for _, machine := range s.list("Machine", "") {
		nodes = append(nodes, s.awaitNodeOf(machine.GetName()))
	}
	p := s.open(s.config())
	setEntry := func(fields string) {
		s.patch("Cluster", s.name, `{spec: {topology: {workers: {machineDeployments: [{class: worker, name: old, %s}]}}}}`, fields)
	}
	const minSize, maxSize = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size", "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"

	_, err := p.Adopt(t.Context(), nodes[0], capiTags)
	require.ErrorContains(t, err, "the Cluster's topology sets the replicas")
	require.NotErrorIs(t, err, provider.ErrNotFound)

	setEntry(`metadata: {annotations: {` + minSize + `: "2", ` + maxSize + `: "2"}}`)
	s.await("the annotations", func() bool { return s.get("MachineDeployment", deployment).GetAnnotations()[maxSize] != "" })
	setEntry("")
	s.await("the annotations to go", func() bool { return s.get("MachineDeployment", deployment).GetAnnotations()[maxSize] == "" })
	s.awaitReplicas(deployment, 2)

	s.adopt(p, nodes[0])
	setEntry("metadata: {labels: {seen: again}}")
	s.await("the topology to be applied again", func() bool { return s.get("MachineDeployment", deployment).GetLabels()["seen"] != "" })
	s.awaitReplicas(deployment, 1)
	s.adopt(p, nodes[1])
	s.awaitReplicas(deployment, 0)

	s.patch("Cluster", s.name, `{spec: {topology: {workers: null}}}`)
	s.await("the MachineDeployment to go", func() bool {
		return s.get("MachineDeployment", deployment) == nil && len(s.list("MachineSet", "")) == 0
	})
	s.await("the topology to delete its copy of the template", func() bool { return len(s.list("ToyMachineTemplate", "")) == 1 })
	assert.NotNil(t, s.get("ToyMachineTemplate", "small"), "that of the ClusterClass")
	assert.Equal(t, 2, s.hosts.Booted())
	assert.Len(t, s.hosts.Hosts(), 2)
	for _, node := range nodes {
		machine := s.get("Machine", machineOfNode(node))
		assert.Nil(t, machine.GetDeletionTimestamp())
		assert.True(t, metav1.IsControlledBy(s.get("ToyConfig", machine.GetName()), machine))
	}

	require.NoError(t, p.Delete(t.Context(), nodes[0].Name))
	assert.Nil(t, s.get("ToyConfig", machineOfNode(nodes[0])), "its bootstrap object goes with it")
}

// createFromClass returns the name of the Cluster's one MachineDeployment, once that has its Machines.
func (s *capiSite) createFromClass(replicas int) string {
	for _, kind := range []string{"ToyCluster", "ToyControlPlane", "ToyConfig"} {
		s.create(`{apiVersion: %s, kind: %sTemplate, metadata: {name: class}, spec: {template: {spec: {cpus: 1}}}}`, capitest.API, kind)
	}
	s.create(`{kind: ClusterClass, metadata: {name: class}, spec: {
  infrastructure: {templateRef: {apiVersion: %s, kind: ToyClusterTemplate, name: class}},
  controlPlane: {templateRef: {apiVersion: %[1]s, kind: ToyControlPlaneTemplate, name: class}},
  workers: {machineDeployments: [{class: worker,
    bootstrap: {templateRef: {apiVersion: %[1]s, kind: ToyConfigTemplate, name: class}},
    infrastructure: {templateRef: {apiVersion: %[1]s, kind: ToyMachineTemplate, name: small}}}]}}}`, capitest.API)
	s.await("the ClusterClass", func() bool { return hasCondition(s.get("ClusterClass", "class"), "VariablesReady", "True") })
	s.create(`{kind: Cluster, metadata: {name: %s}, spec: {topology: {classRef: {name: class}, version: v1.34.1,
  workers: {machineDeployments: [{class: worker, name: old, replicas: %d}]}}}}`, s.name, replicas)

	only := func(kind string) string {
		s.await("the "+kind, func() bool { return len(s.list(kind, "")) == 1 })
		return s.list(kind, "")[0].GetName()
	}
	s.patch("ToyCluster", only("ToyCluster"), `{spec: {controlPlaneEndpoint: {host: 127.0.0.1, port: 6443}}, status: {initialization: {provisioned: true}}}`)
	s.patch("ToyControlPlane", only("ToyControlPlane"), `{status: {version: v1.34.1, initialization: {controlPlaneInitialized: true}}}`)
	deployment := only("MachineDeployment")
	s.awaitReplicas(deployment, replicas)
	for _, config := range s.list("ToyConfig", "") {
		s.patch("ToyConfig", config.GetName(), `{status: {dataSecretName: worker, initialization: {dataSecretCreated: true}}}`)
	}
	return deployment
}
