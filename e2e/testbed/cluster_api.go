package testbed

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ManagementCluster is an API server with Cluster API's core controller and webhooks, and Kubernetes' garbage collector.
// Nothing schedules its pods or watches its Nodes.
type ManagementCluster struct {
	*ControlPlane

	// Config and Objects are an administrator's.
	Config  *rest.Config
	Objects dynamic.Interface
}

// StartManagementCluster also defines these kinds of an infrastructure provider.
func StartManagementCluster(t testing.TB, definitions ...*unstructured.Unstructured) *ManagementCluster {
	t.Helper()
	m := &ManagementCluster{ControlPlane: NewControlPlane(t)}
	m.apiServerFlags = append(m.apiServerFlags, "--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
	m.startAPIServer(m.startEtcd())
	var err error
	m.Config, err = clientcmd.BuildConfigFromFlags("", m.Kubeconfig)
	require.NoError(t, err)
	m.Config.QPS, m.Config.WarningHandler = -1, rest.NoWarnings{}
	m.Objects = dynamic.NewForConfigOrDie(m.Config)
	manifests := filepath.Join(clusterAPISource(t), "core", "config")
	m.awaitAPIServer()

	files, err := filepath.Glob(filepath.Join(manifests, "crd", "bases", "*.yaml"))
	require.NoError(t, err)
	for _, file := range files {
		definitions = append(definitions, readObjects(t, file)...)
	}
	m.define(definitions)
	// The garbage collector looks for new kinds only every 30 seconds, so it starts after them.
	m.run("kube-controller-manager", "--kubeconfig=kubeconfig", "--leader-elect=false", "--secure-port=0", "--controllers=garbagecollector")
	m.startController(filepath.Join(manifests, "webhook", "manifests.yaml"))
	return m
}

// clusterAPISource returns the folder of the module that the controller was built from.
func clusterAPISource(t testing.TB) string {
	t.Helper()
	download := exec.Command("go", "mod", "download", "-json", "sigs.k8s.io/cluster-api")
	download.Dir, download.Env = filepath.Join(Root(t), "scripts", "tools", "cluster-api"), append(os.Environ(), "GOWORK=off")
	output, err := download.Output()
	require.NoError(t, err, "%s", output)
	var module struct{ Dir string }
	require.NoError(t, json.Unmarshal(output, &module))
	return module.Dir
}

func readObjects(t testing.TB, path string) (objects []*unstructured.Unstructured) {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	for decoder := yaml.NewYAMLOrJSONDecoder(file, 4096); ; {
		var fields map[string]any
		if err := decoder.Decode(&fields); errors.Is(err, io.EOF) {
			return objects
		} else if require.NoError(t, err); fields != nil {
			objects = append(objects, &unstructured.Unstructured{Object: fields})
		}
	}
}

func (m *ManagementCluster) define(definitions []*unstructured.Unstructured) {
	client := m.Objects.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	var resources []schema.GroupVersionResource
	for _, definition := range definitions {
		created, err := client.Create(m.t.Context(), definition, metav1.CreateOptions{})
		require.NoError(m.t, err)
		stored, _, _ := unstructured.NestedStringSlice(created.Object, "status", "storedVersions")
		resources = append(resources, schema.ParseGroupResource(created.GetName()).WithVersion(stored[0]))
	}
	for _, resource := range resources {
		Await(m.t, resource.Resource, func(ctx context.Context) error {
			_, err := m.Objects.Resource(resource).List(ctx, metav1.ListOptions{})
			return err
		}, m.processes...)
	}
}

func (m *ManagementCluster) startController(webhookManifests string) {
	address := FreeAddress(m.t)
	_, port, err := net.SplitHostPort(address)
	require.NoError(m.t, err)
	// Its limit of one reconciliation a second for each object would only slow the tests, and hide races.
	m.run("cluster-api", "--kubeconfig=kubeconfig", "--health-addr=0", "--diagnostics-address=0", "--feature-gates=ClusterTopology=true,ReconcilerRateLimiting=false",
		"--webhook-port="+port, "--webhook-cert-dir=.", "--webhook-cert-name=server.crt", "--webhook-key-name=server.key",
		"--skip-crd-migration-phases=StorageVersionMigration,CleanupManagedFields")

	for _, configuration := range readObjects(m.t, webhookManifests) {
		for _, item := range configuration.Object["webhooks"].([]any) {
			webhook := item.(map[string]any)
			path, _, _ := unstructured.NestedString(webhook, "clientConfig", "service", "path")
			webhook["clientConfig"] = map[string]any{"url": "https://" + address + path, "caBundle": m.Config.CAData}
		}
		resource := map[string]string{"MutatingWebhookConfiguration": "mutatingwebhookconfigurations", "ValidatingWebhookConfiguration": "validatingwebhookconfigurations"}
		client := m.Objects.Resource(configuration.GroupVersionKind().GroupVersion().WithResource(resource[configuration.GetKind()]))
		_, err := client.Create(m.t.Context(), configuration, metav1.CreateOptions{})
		require.NoError(m.t, err)
	}
	probe := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Machine", "metadata": map[string]any{"name": "probe"},
		"spec": map[string]any{
			"clusterName": "probe", "bootstrap": map[string]any{"dataSecretName": "probe"},
			"infrastructureRef": map[string]any{"apiGroup": "probe.test", "kind": "Probe", "name": "probe"},
		},
	}}
	machines := m.Objects.Resource(probe.GroupVersionKind().GroupVersion().WithResource("machines")).Namespace(metav1.NamespaceDefault)
	Await(m.t, "Cluster API's webhooks", func(ctx context.Context) error {
		defaulted, err := machines.Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if err == nil && len(defaulted.GetLabels()) == 0 {
			err = errors.New("they have not labelled a Machine")
		}
		return err
	}, m.processes...)
}
