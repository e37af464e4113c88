package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-project/drover/deploy"
	"github.com/drover-project/drover/e2e/capitest"
	"github.com/drover-project/drover/e2e/testbed"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/clusterapi"
	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// The parts share one management cluster, which ends with them. Each has a namespace and a Cluster of its own.
func TestClusterAPI(t *testing.T) {
	t.Parallel()
	management := testbed.StartManagementCluster(t, capitest.Definitions()...)
	namedTenant(t, management.ControlPlane).kubectl("create", "--validate=false", "-f", filepath.Join(testbed.Root(t), "deploy", "cluster-api.yaml"))
	var rules map[string][]rbacv1.PolicyRule
	require.NoError(t, yaml.Unmarshal(deploy.Permissions, &rules))
	_, err := management.Client.RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: "provisioner"}, Rules: rules["provisioner"],
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	for name, part := range map[string]func(*testing.T, *testbed.ManagementCluster){
		"contract": capiContract,
		"a group adopts, rolls, fails and is deleted": capiGroup,
		"objects":                         capiObjects,
		"refusals":                        capiRefusals,
		"crashes in a create":             capiCreateCrashes,
		"absence":                         capiAbsence,
		"deletion":                        capiDeletion,
		"crashes in an adoption":          capiAdoptionCrashes,
		"concurrent adoptions":            capiConcurrentAdoptions,
		"adoptions that wait":             capiAdoptionWaits,
		"machines that are never adopted": capiNeverAdopted,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			part(t, management)
		})
	}
}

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
	s.create(`{apiVersion: %s, kind: ToyCluster, metadata: {name: %s}, spec: {controlPlaneEndpoint: {host: 127.0.0.1, port: 6443}},
  status: {initialization: {provisioned: true}, failureDomains: [{name: north}, {name: south}]}}`, capitest.API, s.name)
	s.create(`{kind: Cluster, metadata: {name: %s}, spec: {infrastructureRef: {apiGroup: %s, kind: ToyCluster, name: %[1]s}}}`, s.name, capitest.API.Group)
	s.template("Toy", "small", "cpus: 2")
	s.standalone("master", "control-plane", `labels: {cluster.x-k8s.io/control-plane: ""}`)
	s.await("the control plane's Node", func() bool { return hasCondition(s.get("Machine", "master"), "NodeReady", "True") })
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

func (s *capiSite) client(kind schema.GroupVersionKind) dynamic.ResourceInterface {
	switch {
	case kind.Version != "":
	case strings.HasPrefix(kind.Kind, "Toy") || strings.HasPrefix(kind.Kind, "Old"):
		kind = capitest.API.WithKind(kind.Kind)
	default:
		kind.Group, kind.Version = "cluster.x-k8s.io", "v1beta2"
	}
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	if kind.Kind == "ClusterRoleBinding" {
		return s.management.Objects.Resource(resource)
	}
	return s.management.Objects.Resource(resource).Namespace(s.name)
}

func (s *capiSite) of(kind string) dynamic.ResourceInterface {
	return s.client(schema.GroupVersionKind{Kind: kind})
}

// create takes YAML, whose apiVersion defaults to that of Cluster API.
func (s *capiSite) create(format string, args ...any) *unstructured.Unstructured {
	s.t.Helper()
	o := capitest.Parse(format, args...)
	if o.GetAPIVersion() == "" {
		o.SetAPIVersion("cluster.x-k8s.io/v1beta2")
	}
	created, err := s.client(o.GroupVersionKind()).Create(s.t.Context(), o, metav1.CreateOptions{})
	require.NoError(s.t, err)
	return created
}

// get returns nil for an object that doesn't exist.
func (s *capiSite) get(kind, name string) *unstructured.Unstructured {
	s.t.Helper()
	o, err := s.of(kind).Get(s.t.Context(), name, metav1.GetOptions{})
	require.NoError(s.t, kube.IgnoreNotFound(err))
	return o
}

func (s *capiSite) list(kind, selector string) []unstructured.Unstructured {
	s.t.Helper()
	list, err := s.of(kind).List(s.t.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(s.t, err)
	return list.Items
}

// patch takes a merge patch in YAML.
func (s *capiSite) patch(kind, name, format string, args ...any) {
	s.t.Helper()
	patch, err := capitest.Parse(format, args...).MarshalJSON()
	require.NoError(s.t, err)
	_, err = s.of(kind).Patch(s.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(s.t, err)
}

func (s *capiSite) delete(kind, name string) {
	s.t.Helper()
	require.NoError(s.t, s.of(kind).Delete(s.t.Context(), name, metav1.DeleteOptions{}))
}

func (s *capiSite) await(what string, holds func() bool) {
	s.t.Helper()
	awaitTrue(s.t, what, holds)
}

// template makes one of the family Toy or Old.
func (s *capiSite) template(family, name, spec string) {
	s.create(`{apiVersion: %s, kind: %sMachineTemplate, metadata: {name: %s},
  spec: {template: {metadata: {labels: {rack: a}, annotations: {note: kept}}, spec: {%s}}}}`, capitest.API, family, name, spec)
}

// standalone makes a Machine that has no MachineSet, and returns what its Node says.
func (s *capiSite) standalone(name, role, metadata string) provider.Node {
	s.create(`{apiVersion: %s, kind: ToyMachine, metadata: {name: %s}, spec: {cpus: 1}}`, capitest.API, name)
	s.create(`{kind: Machine, metadata: {name: %s, %s}, spec: {clusterName: %s, bootstrap: {dataSecretName: %s},
  infrastructureRef: {apiGroup: %s, kind: ToyMachine, name: %[1]s}}}`, name, metadata, s.name, role, capitest.API.Group)
	return s.awaitNodeOf(name)
}

func (s *capiSite) awaitNodeOf(machine string) (node provider.Node) {
	s.t.Helper()
	s.await("the nodeRef of "+machine, func() bool {
		o := s.get("Machine", machine)
		node = provider.Node{Name: fieldOf(o, "status.nodeRef.name"), ProviderID: fieldOf(o, "spec.providerID")}
		return node.Name != ""
	})
	return node
}

// deployment makes a MachineDeployment, and returns what its Nodes say.
func (s *capiSite) deployment(name string, replicas int) (nodes []provider.Node) {
	s.create(`{kind: MachineDeployment, metadata: {name: %s}, spec: {clusterName: %s, replicas: %d, selector: {matchLabels: {pool: %[1]s}}, template: {
  metadata: {labels: {pool: %[1]s, node-role.kubernetes.io/worker: ""}},
  spec: {clusterName: %[2]s, bootstrap: {dataSecretName: worker}, infrastructureRef: {apiGroup: %[4]s, kind: ToyMachineTemplate, name: small}}}}}`,
		name, s.name, replicas, capitest.API.Group)
	s.awaitReplicas(name, replicas)
	for _, machine := range s.list("Machine", ofDeployment(name)) {
		nodes = append(nodes, s.awaitNodeOf(machine.GetName()))
	}
	return nodes
}

func ofDeployment(name string) string { return "cluster.x-k8s.io/deployment-name=" + name }

// awaitReplicas waits until Cluster API has acted on a MachineDeployment and its one MachineSet, and both have this many.
func (s *capiSite) awaitReplicas(deployment string, want int) {
	s.t.Helper()
	testbed.Await(s.t, fmt.Sprintf("%d replicas of %s", want, deployment), func(context.Context) error {
		owners := append(s.list("MachineSet", ofDeployment(deployment)), *s.get("MachineDeployment", deployment))
		if len(owners) != 2 {
			return fmt.Errorf("it has %d MachineSets", len(owners)-1)
		}
		for _, o := range owners {
			state := fmt.Sprint(fieldOf(&o, "spec.replicas"), "/", fieldOf(&o, "status.replicas"), "/", fieldOf(&o, "status.observedGeneration"))
			if state != fmt.Sprint(want, "/", want, "/", o.GetGeneration()) || !hasCondition(&o, "Paused", "False") {
				return fmt.Errorf("%s has %s, and the annotations %v", o.GetKind(), state, o.GetAnnotations())
			}
		}
		return nil
	})
}

func fieldOf(o *unstructured.Unstructured, path string) string {
	value, found, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(path, ".")...)
	if !found {
		return ""
	}
	return fmt.Sprint(value)
}

func conditionOf(o *unstructured.Unstructured, kind string) map[string]any {
	conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
	for _, item := range conditions {
		if condition := item.(map[string]any); condition["type"] == kind {
			return condition
		}
	}
	return nil
}

func hasCondition(o *unstructured.Unstructured, kind, status string) bool {
	return conditionOf(o, kind)["status"] == status
}

func (s *capiSite) config() *configv1.Cluster {
	return &configv1.Cluster{Kubeconfig: s.kubeconfig, Provider: &configv1.Provider{Kind: &configv1.Provider_ClusterApi{
		ClusterApi: &configv1.ClusterApiProvider{Namespace: s.name, ClusterName: s.name},
	}}}
}

// open returns a provider of a self-managed site.
func (s *capiSite) open(config *configv1.Cluster) *clusterapi.Provider {
	p, err := clusterapi.Open(config)
	require.NoError(s.t, err)
	return p
}

var errCrashed = errors.New("the process has crashed")

// openToCrash returns a provider that gets no answer to the last of this many writes, and sends nothing afterwards.
func (s *capiSite) openToCrash(writes int32) *clusterapi.Provider {
	access, err := kube.RESTConfig(kube.Options{Kubeconfig: s.kubeconfig})
	require.NoError(s.t, err)
	var written atomic.Int32
	dying := rest.CopyConfig(access)
	dying.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return capiTransport(func(request *http.Request) (*http.Response, error) {
			if written.Load() == writes {
				return nil, errCrashed
			}
			response, err := next.RoundTrip(request)
			wrote := err == nil && request.Method != http.MethodGet && !request.URL.Query().Has("dryRun") && response.StatusCode < http.StatusMultipleChoices
			if wrote && written.Add(1) == writes {
				return nil, errors.Join(errCrashed, response.Body.Close())
			}
			return response, err
		})
	})
	p, err := clusterapi.New(s.config(), dying, access)
	require.NoError(s.t, err)
	return p
}

type capiTransport func(*http.Request) (*http.Response, error)

func (f capiTransport) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

var capiTags = provider.Tags{Installation: "acme", Cluster: "prod", GroupID: "mk8snodegroup-web", Revision: 1}

// request asks for a machine of the template ToyMachineTemplate/PRESET.
func (s *capiSite) request(suffix, preset string) provider.Request {
	return provider.Request{
		Name: s.name + "-" + suffix, Tags: capiTags, Preset: &v1.Preset{Name: preset},
		Template: &v1.NodeTemplate{Resources: &v1.ResourcesSpec{Platform: "cpu"}},
		Image:    &v1.Image{KubernetesVersion: "1.34.1", Id: "ToyMachineTemplate/{preset}"},
	}
}

// leftOf names the objects that exist of a machine that Drover made.
func (s *capiSite) leftOf(name string) (kinds []string) {
	for _, kind := range []string{"Machine", "ToyMachine", "OldMachine"} {
		if s.get(kind, name) != nil {
			kinds = append(kinds, kind)
		}
	}
	secrets, err := s.management.Client.CoreV1().Secrets(s.name).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	for _, secret := range secrets.Items {
		if strings.HasPrefix(secret.Name, name+"-") {
			kinds = append(kinds, "Secret")
		}
	}
	return kinds
}

func (s *capiSite) awaitNothingLeftOf(name string) {
	s.t.Helper()
	s.await("all objects of "+name+" to go", func() bool { return len(s.leftOf(name)) == 0 })
	assert.NotContains(s.t, s.hosts.Hosts(), name)
}
