package e2e_test

import (
	"encoding/json"
	"maps"
	"os"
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
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/command/doctor"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/services"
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
			for _, service := range services.Names() {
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

func TestChartGivesEachServiceOnlyTheSecretsThatItReads(t *testing.T) {
	t.Parallel()
	m := renderChart(t, guardedValues)
	assert.Empty(t, objectsOf[*corev1.Secret](m))
	assert.ElementsMatch(t, services.Names(), slices.Collect(maps.Keys(m.pods())))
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

func TestChartGivesOnlyTheProvisionerACloudIdentity(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(filepath.Join(testbed.Root(t), "docs/provider-aws.md"))
	require.NoError(t, err)
	_, identity, _ := strings.Cut(string(manual), "```yaml\nservices:")
	identity, _, _ = strings.Cut(identity, "```")
	m := renderChart(t, "services:"+identity+`
    serviceAccountAnnotations: {eks.amazonaws.com/role-arn: "arn:aws:iam::123456789012:role/drover"}
config:
  installation: acme
  clusters:
    - name: aws
      provider: {aws: {region: eu-west-1, subnets: [{zone: eu-west-1a, id: subnet-0123abcd}], tags: {kubernetes.io/cluster/prod: owned, note: token/other}}}
      catalog: {images: [{kubernetes_version: 1.34.1, infra_version: 1, os: linux, id: ami-0123abcd}]}
    - name: nebius
      kubeconfig: secret/cloud/kubeconfig
      provider: {nebius: {project_id: p, service_account_id: a, federated_token_file: token/nebius}}
      catalog: {images: [{kubernetes_version: 1.34.1, infra_version: 1, os: linux, platforms: [gpu-*], id: image}]}`)

	assert.Equal(t, "owned", m.config(t).GetClusters()[0].GetProvider().GetAws().GetTags()["kubernetes.io/cluster/prod"])
	for _, service := range services.Names() {
		tokens := map[string]string{}
		for _, source := range m.pods()[service].Spec.Volumes[0].Projected.Sources {
			if token := source.ServiceAccountToken; token != nil {
				tokens[token.Path] = token.Audience
			}
		}
		if service == "provisioner" {
			assert.Equal(t, map[string]string{"token/sts.amazonaws.com": "sts.amazonaws.com", "token/nebius": "nebius"}, tokens)
		} else {
			assert.Empty(t, tokens, service)
		}
	}
	assert.Contains(t, m.pods()["provisioner"].Spec.Containers[0].Env, corev1.EnvVar{Name: "AWS_WEB_IDENTITY_TOKEN_FILE", Value: "/etc/drover/token/sts.amazonaws.com"})
	for _, account := range objectsOf[*corev1.ServiceAccount](m) {
		assert.Equal(t, account.Name == "r-provisioner", account.Annotations["eks.amazonaws.com/role-arn"] != "", account.Name)
	}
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
	require.Len(t, m.pods(), len(services.Names())+2)
	for name, pod := range m.pods() {
		assert.Equal(t, slices.Contains(services.Names(), name), !maps.Equal(pod.Annotations, changed.pods()[name].Annotations), name)
		assert.Equal(t, []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: kube.LabelGroup, Operator: "DoesNotExist"}}}},
			pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms, name)
		assert.Equal(t, new(true), pod.Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem, name)
		if name != "redis" {
			assert.True(t, selectorMatches(t, m["PodDisruptionBudget/r-"+name].(*policyv1.PodDisruptionBudget).Spec.Selector, pod.Labels), name)
		}
	}
	assert.Contains(t, m["ConfigMap/r-nats"].(*corev1.ConfigMap).Data["nats.conf"], "sync_interval: always")
}

func TestChartPoliciesOpenOnlyWhatIsNeededOrAskedFor(t *testing.T) {
	t.Parallel()
	needed, asked := []string{"nats>nats:routes", "api>redis:redis", "status-aggregator>redis:redis"}, []string{"ci>api:http"}
	for _, service := range services.Names() {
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
		// The values of a map.
		AdditionalProperties *property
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
			case field.IsMap() && field.MapValue().Message() == nil:
				want[name] = "strings"
			case field.IsMap():
				want[name] = "map of " + string(field.MapValue().Message().Name())
				compare(field.MapValue().Message())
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
			if values := p.AdditionalProperties; values != nil {
				got[name] = "map of " + strings.TrimPrefix(values.Ref, "#/definitions/")
			}
		}
		assert.Equal(t, want, got, "the definition %s in deploy/chart/values.schema.json", message.Name())
	}
	compare((&configv1.Config{}).ProtoReflect().Descriptor())
}

func TestChartTakesThePresetsMaps(t *testing.T) {
	t.Parallel()
	values := strings.Replace(guardedValues, "memory_gibibytes: 1}",
		"memory_gibibytes: 1, labels: {rack: a}, devices: [{driver: gpu.test, count: 1, attributes: {product: {string: G1}}, capacity: {memory: 1Gi}}]}", 1)

	preset := renderChart(t, values).config(t).GetClusters()[0].GetCatalog().GetPlatforms()[0].GetPresets()[0]
	assert.Equal(t, map[string]string{"rack": "a"}, preset.GetLabels())
	require.Len(t, preset.GetDevices(), 1)
	assert.Equal(t, "G1", preset.GetDevices()[0].GetAttributes()["product"].GetString_())
	assert.Equal(t, map[string]string{"memory": "1Gi"}, preset.GetDevices()[0].GetCapacity())
}
