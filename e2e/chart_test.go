package e2e_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/config"
	configv1 "github.com/drover-project/drover/internal/config/v1"
	"github.com/drover-project/drover/internal/doctor"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/serve"
)

// These tests render the chart, and need no cluster. e2e/machines installs it.

const (
	simValues = `{simClaim: machines, config: {installation: acme, clusters: [{name: lab, provider: {sim: {state_dir: /var/lib/drover}}}]}}`
	// guardedValues have a NATS and a Redis that exist, another cluster, and every kind of file.
	guardedValues = `
config:
  installation: acme
  nats: {url: "tls://nats:4222", credentials_file: secret/nats/user.creds, tls: {ca_file: configmap/trust/ca.pem}}
  redis: {url: "rediss://drover@redis:6379/0", password_file: secret/redis/password, tls: {}}
  api: {tls: {cert_file: secret/api/tls.crt, key_file: secret/api/tls.key}}
  secrets: {key_files: [secret/keys/new, secret/keys/old]}
  clusters:
    - name: cloud
      kubeconfig: "secret/cloud/{service}.yaml"
      join: {api_server: "https://10.0.0.1:6443", ca_file: configmap/trust/ca.pem}
      provider:
        nebius: {project_id: p, endpoint: "https://compute.test", token_url: "https://auth.test", credentials_file: secret/nebius/login.json}
      defaults: {boot_disk: {type: NETWORK_SSD, size_bytes: 137438953472}}
      catalog:
        platforms: [{name: cpu, presets: [{name: small, vcpus: 1, memory_gibibytes: 1}]}]
        images: [{kubernetes_version: 1.34.1, infra_version: 1, os: linux, platforms: [cpu], id: image}]`
)

// manualValues are the first in docs/kubernetes.md: an ssh pool in the chart's own cluster.
func manualValues(t *testing.T) string {
	manual, err := os.ReadFile(filepath.Join(testbed.Root(t), "docs/kubernetes.md"))
	require.NoError(t, err)
	_, values, _ := strings.Cut(string(manual), "```yaml\n")
	values, _, _ = strings.Cut(values, "```")
	return values
}

func helmWith(t *testing.T, values string, args ...string) (string, error) {
	t.Helper()
	home := t.TempDir()
	cmd := exec.Command(testbed.Tool(t, "helm"), append(args, "--values=-", "--namespace=ops")...)
	cmd.Dir, cmd.Env, cmd.Stdin = testbed.Root(t), []string{"HOME=" + home}, strings.NewReader(values)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// manifest holds objects by "Kind/name". Those of a release are called "r-" and their component.
type manifest map[string]runtime.Object

func renderChart(t *testing.T, values string, args ...string) manifest {
	t.Helper()
	text, err := helmWith(t, values, append([]string{"template", "r", "deploy/chart"}, args...)...)
	require.NoError(t, err, text)
	return readManifest(t, text)
}

// readManifest refuses a field that Kubernetes doesn't have.
func readManifest(t *testing.T, text string) manifest {
	t.Helper()
	objects, strict := manifest{}, serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	for documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		if !bytes.Contains(document, []byte("apiVersion:")) {
			continue
		}
		object, _, err := strict.Decode(document, nil, nil)
		if runtime.IsNotRegisteredError(err) {
			object = &unstructured.Unstructured{}
			err = yaml.Unmarshal(document, object)
		}
		require.NoError(t, err, "%s", document)
		key := object.GetObjectKind().GroupVersionKind().Kind + "/" + object.(metav1.Object).GetName()
		require.NotContains(t, objects, key)
		objects[key] = object
	}
}

func objectsOf[T runtime.Object](m manifest) (found []T) {
	for _, object := range m {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

// pods returns each component's template.
func (m manifest) pods() map[string]corev1.PodTemplateSpec {
	pods := map[string]corev1.PodTemplateSpec{}
	for _, deployment := range objectsOf[*appsv1.Deployment](m) {
		pods[strings.TrimPrefix(deployment.Name, "r-")] = deployment.Spec.Template
	}
	for _, set := range objectsOf[*appsv1.StatefulSet](m) {
		pods[strings.TrimPrefix(set.Name, "r-")] = set.Spec.Template
	}
	return pods
}

// config reads the configuration as a service does.
func (m manifest) config(t *testing.T) *configv1.Config {
	t.Helper()
	file := filepath.Join(t.TempDir(), "drover.yaml")
	require.NoError(t, os.WriteFile(file, []byte(m["ConfigMap/r-config"].(*corev1.ConfigMap).Data["drover.yaml"]), 0o600))
	loaded, err := config.Load(file)
	require.NoError(t, err)
	return loaded
}

func (m manifest) grantedTo(account string) (granted []kube.Permission) {
	grant := func(subjects []rbacv1.Subject, rules []rbacv1.PolicyRule, namespace string) {
		if !slices.Contains(subjects, rbacv1.Subject{Kind: "ServiceAccount", Namespace: "ops", Name: account}) {
			return
		}
		for _, rule := range rules {
			for _, group := range rule.APIGroups {
				for _, resource := range rule.Resources {
					for _, verb := range rule.Verbs {
						granted = append(granted, kube.Permission{Verb: verb, Resource: strings.TrimSuffix(resource+"."+group, "."), Namespace: namespace})
					}
				}
			}
		}
	}
	for _, binding := range objectsOf[*rbacv1.ClusterRoleBinding](m) {
		if binding.Subjects[0].Kind != "Group" {
			grant(binding.Subjects, m["ClusterRole/"+binding.RoleRef.Name].(*rbacv1.ClusterRole).Rules, "")
		}
	}
	for _, binding := range objectsOf[*rbacv1.RoleBinding](m) {
		grant(binding.Subjects, m["Role/"+binding.RoleRef.Name].(*rbacv1.Role).Rules, binding.Namespace)
	}
	return granted
}

func (m manifest) rolesOfGroups() (roles []string) {
	for _, binding := range objectsOf[*rbacv1.ClusterRoleBinding](m) {
		if subject := binding.Subjects[0]; subject.Kind == "Group" {
			roles = append(roles, subject.Name+" has "+binding.RoleRef.Name)
		}
	}
	return roles
}

func TestChartGrantsExactlyWhatTheDoctorAsksFor(t *testing.T) {
	t.Parallel()
	join, err := os.ReadFile(filepath.Join(testbed.Root(t), "deploy/join.yaml"))
	require.NoError(t, err)
	for name, c := range map[string]struct {
		values, soleTenancy string
		joinRoles           []string
	}{
		"real machines":         {manualValues(t), "false", readManifest(t, string(join)).rolesOfGroups()},
		"simulated and tenants": {simValues, "true", nil},
		"another cluster":       {guardedValues, "true", nil},
	} {
		t.Run(name, func(t *testing.T) {
			m := renderChart(t, c.values, "--set=soleTenancy="+c.soleTenancy)
			cluster := m.config(t).GetClusters()[0]
			for _, service := range serve.Services {
				var needed []kube.Permission
				if cluster.GetKubeconfig() == "" {
					needed = doctor.Role(service, cluster, c.soleTenancy == "true")
				}
				pod := m.pods()[service].Spec
				assert.Contains(t, m, "ServiceAccount/"+pod.ServiceAccountName)
				assert.ElementsMatch(t, needed, m.grantedTo(pod.ServiceAccountName), service)
				assert.Equal(t, new(len(needed) > 0), pod.AutomountServiceAccountToken, service)
			}
			assert.ElementsMatch(t, c.joinRoles, m.rolesOfGroups())
		})
	}
}

func secretsOf(pod corev1.PodTemplateSpec) (keys []string) {
	for _, source := range pod.Spec.Volumes[0].Projected.Sources {
		if source.Secret != nil {
			keys = append(keys, source.Secret.Name+"/"+source.Secret.Items[0].Key)
		}
	}
	return keys
}

func TestChartGivesEachServiceOnlyTheSecretsThatItReads(t *testing.T) {
	t.Parallel()
	m := renderChart(t, guardedValues)
	assert.Empty(t, objectsOf[*corev1.Secret](m))
	assert.ElementsMatch(t, serve.Services, slices.Collect(maps.Keys(m.pods())))
	for service, keys := range map[string]string{
		"api":               "cloud/api.yaml keys/new keys/old redis/password drover-tokens/tokens.yaml api/tls.crt api/tls.key",
		"provisioner":       "cloud/provisioner.yaml keys/new keys/old nebius/login.json",
		"observer":          "cloud/observer.yaml",
		"drainer":           "cloud/drainer.yaml",
		"autoscaler":        "cloud/autoscaler.yaml",
		"status-aggregator": "redis/password",
		"scheduler":         "",
	} {
		assert.ElementsMatch(t, strings.Fields("nats/user.creds "+keys), secretsOf(m.pods()[service]), service)
	}
	assert.NotNil(t, m.config(t).GetRedis().GetTls(), "an empty tls means the system's authorities")
	assert.Equal(t, corev1.URISchemeHTTPS, m.pods()["api"].Spec.Containers[0].ReadinessProbe.HTTPGet.Scheme)
	assert.Equal(t, corev1.URISchemeHTTP, m.pods()["drainer"].Spec.Containers[0].ReadinessProbe.HTTPGet.Scheme)
}

func TestChartWithYourPasswordsRendersTheSameEachTime(t *testing.T) {
	t.Parallel()
	const own = "--set=config.nats.password_file=secret/own/nats,config.redis.password_file=secret/own/redis,config.nats.replicas=1"
	m := renderChart(t, simValues, own)
	assert.Equal(t, m, renderChart(t, simValues, own))
	assert.Equal(t, []string{"own/nats"}, secretsOf(m.pods()["nats"]))
	assert.Equal(t, []string{"own/redis"}, secretsOf(m.pods()["redis"]))
	assert.Equal(t, []string{"own/nats", "own/redis"}, secretsOf(m.pods()["status-aggregator"]))
	assert.Equal(t, "nats://r-nats-0.r-nats:4222", m.config(t).GetNats().GetUrl())
}

func TestChartKeepsEveryPodSafeAndRestartsOnlyThoseThatAChangeConcerns(t *testing.T) {
	t.Parallel()
	m := renderChart(t, manualValues(t))
	changed := renderChart(t, manualValues(t), "--set=config.nats.lease_ttl=5s")
	require.Len(t, m.pods(), len(serve.Services)+2)
	for name, pod := range m.pods() {
		assert.Equal(t, slices.Contains(serve.Services, name), !maps.Equal(pod.Annotations, changed.pods()[name].Annotations), name)
		assert.Equal(t, []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: kube.LabelGroup, Operator: "DoesNotExist"}}}},
			pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, name)
		assert.Equal(t, new(true), pod.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem, name)
		if name != "redis" {
			assert.True(t, selectorMatches(t, m["PodDisruptionBudget/r-"+name].(*policyv1.PodDisruptionBudget).Spec.Selector, pod.Labels), name)
		}
	}
	assert.Contains(t, m["ConfigMap/r-nats"].(*corev1.ConfigMap).Data["nats.conf"], "sync_interval: always")
}

func selectorMatches(t *testing.T, selector *metav1.LabelSelector, podLabels labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	require.NoError(t, err)
	return parsed.Matches(podLabels)
}

// connections returns each "from>to:port" that the policies let through among the release's pods and the others, which
// are in its namespace. It knows only selectors of pods.
func (m manifest) connections(t *testing.T, others ...string) (open []string) {
	pods := map[string]labels.Set{}
	for name, pod := range m.pods() {
		pods[name] = pod.Labels
	}
	for _, name := range others {
		pods[name] = labels.Set{"app": name}
	}
	allows := func(peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort, pod string, port int32) bool {
		isPod := func(peer networkingv1.NetworkPolicyPeer) bool { return selectorMatches(t, peer.PodSelector, pods[pod]) }
		isPort := func(p networkingv1.NetworkPolicyPort) bool { return p.Port.IntVal == port }
		return (len(peers) == 0 || slices.ContainsFunc(peers, isPod)) && (len(ports) == 0 || slices.ContainsFunc(ports, isPort))
	}
	for to, pod := range m.pods() {
		inbound := m["NetworkPolicy/r-"+to].(*networkingv1.NetworkPolicy).Spec
		require.True(t, selectorMatches(t, &inbound.PodSelector, pod.Labels))
		require.ElementsMatch(t, []networkingv1.PolicyType{"Ingress", "Egress"}, inbound.PolicyTypes)
		for _, port := range pod.Spec.Containers[0].Ports {
			for from := range pods {
				outbound, fenced := m["NetworkPolicy/r-"+from].(*networkingv1.NetworkPolicy)
				leaves := !fenced || slices.ContainsFunc(outbound.Spec.Egress, func(rule networkingv1.NetworkPolicyEgressRule) bool {
					return allows(rule.To, rule.Ports, to, port.ContainerPort)
				})
				if leaves && slices.ContainsFunc(inbound.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
					return allows(rule.From, rule.Ports, from, port.ContainerPort)
				}) {
					open = append(open, from+">"+to+":"+port.Name)
				}
			}
		}
	}
	return open
}

func TestChartPoliciesOpenOnlyWhatIsNeededOrAskedFor(t *testing.T) {
	t.Parallel()
	needed, asked := []string{"nats>nats:routes", "api>redis:redis", "status-aggregator>redis:redis"}, []string{"ci>api:http"}
	for _, service := range serve.Services {
		needed, asked = append(needed, service+">nats:client"), append(asked, "prometheus>"+service+":http")
	}
	assert.ElementsMatch(t, needed, renderChart(t, simValues).connections(t, "ci", "prometheus"))
	assert.ElementsMatch(t, append(needed, asked...), renderChart(t, simValues, "--set-json=pods.egress=[]",
		"--set=networkPolicy.apiFrom[0].podSelector.matchLabels.app=ci,networkPolicy.metricsFrom[0].podSelector.matchLabels.app=prometheus",
	).connections(t, "ci", "prometheus"))
}

func TestChartPassesOnEnvironmentAndMonitoring(t *testing.T) {
	t.Parallel()
	m := renderChart(t, guardedValues+`
pods: {env: [{name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector:4318"}], annotations: {prometheus.io/scrape: "true"}}
services: {drainer: {replicas: 0, env: [{name: OTEL_TRACES_SAMPLER, value: always_off}]}}
networkPolicy: {enabled: false}
metrics: {podMonitor: true, labels: {release: monitoring}, apiEndpoint: {tlsConfig: {serverName: drover}}}`, "--set-file=metrics.rules=deploy/alerts.yaml")

	assert.Len(t, m.pods()["api"].Spec.Containers[0].Env, 1)
	assert.Len(t, m.pods()["drainer"].Spec.Containers[0].Env, 2)
	assert.Equal(t, "true", m.pods()["drainer"].Annotations["prometheus.io/scrape"])
	assert.Equal(t, new(int32(0)), m["Deployment/r-drainer"].(*appsv1.Deployment).Spec.Replicas)
	assert.Equal(t, new(int32(2)), m["Deployment/r-autoscaler"].(*appsv1.Deployment).Spec.Replicas)
	assert.Empty(t, objectsOf[*networkingv1.NetworkPolicy](m))

	monitor := m["PodMonitor/r-metrics"].(*unstructured.Unstructured)
	assert.Equal(t, "monitoring", monitor.GetLabels()["release"])
	endpoints, _, _ := unstructured.NestedSlice(monitor.Object, "spec", "podMetricsEndpoints")
	require.Len(t, endpoints, 2)
	assert.Subset(t, endpoints[1], map[string]any{"scheme": "https", "tlsConfig": map[string]any{"serverName": "drover"}})

	text, err := os.ReadFile(filepath.Join(testbed.Root(t), "deploy/alerts.yaml"))
	require.NoError(t, err)
	var rules map[string]any
	require.NoError(t, yaml.Unmarshal(text, &rules))
	assert.Equal(t, rules, m["PrometheusRule/r-metrics"].(*unstructured.Unstructured).Object["spec"])
}

func TestChartRefusesBadValues(t *testing.T) {
	t.Parallel()
	output, err := helmWith(t, "{}", "template", "r", "deploy/chart")
	assert.Error(t, err)
	assert.Contains(t, output, "config.installation is required")
	for set, complaint := range map[string]string{
		"netwrokPolicy.enabled=false":                  "'netwrokPolicy' not allowed",
		"services.drianer.replicas=1":                  "'drianer' not allowed",
		"config.clusters[0].repair.brake_procent=5":    "'brake_procent' not allowed",
		"config.secrets.key_files[0]=/etc/keys/one":    "does not match pattern '^(secret|configmap)/",
		"config.nats.replicas=2":                       "must be one of 1, 3, 5",
		"config.api.tokens_file=null":                  "any pod could delete machines",
		"apiService.type=LoadBalancer":                 "set config.api.tls",
		"config.nats.url=nats://hunter2@nats":          "would end up in a ConfigMap",
		"config.redis.url=redis://:hunter2@redis":      "would end up in a ConfigMap",
		"config.nats.tls.ca_file=configmap/trust/ca":   "set config.nats.url",
		"config.clusters[0].provider.docker.network=n": "maxProperties",
		"simClaim=":                                     "give both or neither",
		"metrics.podMonitor=true":                       "networkPolicy.metricsFrom",
		"metrics.rules=deploy/alerts.yaml":              "--set-file",
		"networkPolicy.apiFrom[0].podSelector.app=mine": "'app' not allowed",
	} {
		output, err := helmWith(t, simValues, "template", "r", "deploy/chart", "--set="+set)
		assert.Error(t, err, set)
		assert.Contains(t, output, complaint, set)
		assert.NotContains(t, output, "hunter2")
	}
}

func TestChartPassesHelmsLinterAndItsNotesNameTheSecretsToCreate(t *testing.T) {
	t.Parallel()
	output, err := helmWith(t, manualValues(t), "lint", "--strict", "deploy/chart")
	require.NoError(t, err, output)
	output, err = helmWith(t, manualValues(t), "install", "r", "deploy/chart", "--dry-run=client")
	require.NoError(t, err, output)
	assert.Regexp(t, `until you create:\n  the key tokens.yaml of the Secret drover-tokens\n(  the key \w+ of the Secret drover-ssh\n){2}\n`, output)
}

func TestChartSchemaHasEachFieldOfTheConfiguration(t *testing.T) {
	t.Parallel()
	type property struct {
		Ref   string `json:"$ref"`
		Items *property
	}
	var schema struct {
		Definitions map[string]struct{ Properties map[string]property }
	}
	text, err := os.ReadFile(filepath.Join(testbed.Root(t), "deploy/chart/values.schema.json"))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &schema))

	isFile := regexp.MustCompile(`_files?$|^kubeconfig$`)
	var compare func(protoreflect.MessageDescriptor)
	compare = func(message protoreflect.MessageDescriptor) {
		want, got := map[string]string{}, map[string]string{}
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			switch name := string(field.Name()); {
			case isFile.MatchString(name):
				want[name] = "file"
			case field.Message() != nil && field.Message().Name() != "Duration":
				want[name] = string(field.Message().Name())
				compare(field.Message())
			default:
				want[name] = ""
			}
		}
		for name, p := range schema.Definitions[string(message.Name())].Properties {
			if p.Items != nil {
				p = *p.Items
			}
			got[name] = strings.TrimPrefix(p.Ref, "#/definitions/")
		}
		assert.Equal(t, want, got, "the definition %s in deploy/chart/values.schema.json", message.Name())
	}
	compare((&configv1.Config{}).ProtoReflect().Descriptor())
}
