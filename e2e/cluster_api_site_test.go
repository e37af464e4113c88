package e2e_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-project/drover/e2e/capitest"
	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
	"github.com/drover-project/drover/pkg/provider"
)

// capiSite is a Cluster object, with a namespace of the same name in the management cluster.
type capiSite struct {
	t          *testing.T
	name       string
	management *testbed.ManagementCluster
	workload   *tenant
	hosts      *capitest.Provider
	// kubeconfig is of a user with just the shipped roles.
	kubeconfig string
}

// newSelfManagedSite has its Nodes in the management cluster.
func newSelfManagedSite(t *testing.T, management *testbed.ManagementCluster) *capiSite {
	return newCAPISite(t, management, namedTenant(t, management.ControlPlane))
}

// newCAPISite returns once the Cluster has a control plane Machine, without which Cluster API would drain no Node anyway.
func newCAPISite(t *testing.T, management *testbed.ManagementCluster, workload *tenant) *capiSite {
	s := prepareCAPISite(t, management, workload)
	s.create(`{apiVersion: %s, kind: ToyCluster, metadata: {name: %s}, spec: {controlPlaneEndpoint: {host: 127.0.0.1, port: 6443}},
  status: {initialization: {provisioned: true}, failureDomains: [{name: north}, {name: south}]}}`, capitest.API, s.name)
	s.create(`{kind: Cluster, metadata: {name: %s}, spec: {infrastructureRef: {apiGroup: %s, kind: ToyCluster, name: %[1]s}}}`, s.name, capitest.API.Group)
	s.standalone("master", "control-plane", `labels: {cluster.x-k8s.io/control-plane: ""}`)
	s.await("the control plane's Node", func() bool { return hasCondition(s.get("Machine", "master"), "NodeReady", "True") })
	return s
}

// prepareCAPISite makes all but the Cluster object.
func prepareCAPISite(t *testing.T, management *testbed.ManagementCluster, workload *tenant) *capiSite {
	s := &capiSite{t: t, name: workload.name, management: management, workload: workload}
	_, err := management.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.name}}, metav1.CreateOptions{})
	require.NoError(t, err)
	s.grantRoles()
	s.hosts = capitest.Start(t, management, s.name, capitest.Options{Boot: s.boot, HasNode: func(host capitest.Host) bool {
		_, err := workload.client.CoreV1().Nodes().Get(t.Context(), host.Name, metav1.GetOptions{})
		return err == nil
	}})
	t.Cleanup(func() {
		pool := metav1.ListOptions{LabelSelector: "site=" + s.name}
		assert.NoError(t, workload.client.CoreV1().Nodes().DeleteCollection(context.WithoutCancel(t.Context()), metav1.DeleteOptions{}, pool))
	})

	admin, err := os.ReadFile(workload.plane.Kubeconfig)
	require.NoError(t, err)
	s.create(`{apiVersion: v1, kind: Secret, metadata: {name: %s-kubeconfig, labels: {cluster.x-k8s.io/cluster-name: %[1]s}}, stringData: {value: %q}}`, s.name, admin)
	for _, role := range []string{"worker", "control-plane"} {
		s.create(`{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {value: %[1]s, format: cloud-config}}`, role)
	}
	s.template("Toy", "small", "cpus: 2")
	return s
}

func (s *capiSite) grantRoles() {
	const binding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: "%s-%s"},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[3]q}, subjects: [{kind: User, name: %[2]s}]}`
	s.create(binding, "RoleBinding", s.name, "drover:cluster-api")
	for _, role := range []string{"drover:cluster-api-contracts", "provisioner"} {
		s.create(binding, "ClusterRoleBinding", s.name, role)
	}
	config, err := clientcmd.LoadFromFile(s.management.Kubeconfig)
	require.NoError(s.t, err)
	config.AuthInfos["admin"].Impersonate = s.name
	s.kubeconfig = filepath.Join(s.t.TempDir(), "management.kubeconfig")
	require.NoError(s.t, clientcmd.WriteToFile(*config, s.kubeconfig))
}

// boot registers a host's Node: as Drover's join says, or else as kubeadm and a cloud controller would.
func (s *capiSite) boot(host capitest.Host) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"site": s.name}, Annotations: map[string]string{testbed.KWOKAnnotation: "fake"}},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Capacity:   corev1.ResourceList{"cpu": resource.MustParse("8"), "memory": resource.MustParse("32Gi"), "pods": resource.MustParse("110")},
		},
	}
	// Cluster API takes a Machine for available only if its Node has these too.
	for _, pressure := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: pressure, Status: corev1.ConditionFalse})
	}
	switch host.UserData {
	case "worker":
		node.Name, node.Spec.ProviderID, node.Labels["pool"] = s.nodeNameOf(host.Name), host.ProviderID, s.name
	case "control-plane":
		node.Name, node.Spec.ProviderID, node.Spec.Unschedulable = s.nodeNameOf(host.Name), host.ProviderID, true
	default:
		files, err := nebiustest.JoinFiles(host.UserData)
		assert.NoError(s.t, err)
		assert.Contains(s.t, files["settings"], "id_known='false'\n", "the kubelet then registers with the label, and no provider ID")
		node.Name, node.Labels[provider.LabelMachine] = files["name"], files["name"]
		for label := range strings.FieldsFuncSeq(files["labels"], func(r rune) bool { return r == ',' }) {
			key, value, _ := strings.Cut(label, "=")
			node.Labels[key] = value
		}
	}
	_, err := s.workload.client.CoreV1().Nodes().Create(context.WithoutCancel(s.t.Context()), node, metav1.CreateOptions{})
	assert.NoError(s.t, err)
}

// nodeNameOf is too long for a label's value, as a host's full name may be.
func (s *capiSite) nodeNameOf(machine string) string {
	return machine + "." + s.name + ".a-domain-name-that-is-rather-long.drover.example.test"
}
