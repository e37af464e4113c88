package e2e_test

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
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
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
)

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
						granted = append(granted, kube.Permission{
							Verb: verb, Resource: strings.TrimSuffix(resource+"."+group, "."), Namespace: namespace, Name: strings.Join(rule.ResourceNames, ","),
						})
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

func secretsOf(pod corev1.PodTemplateSpec) (keys []string) {
	for _, source := range pod.Spec.Volumes[0].Projected.Sources {
		if source.Secret != nil {
			keys = append(keys, source.Secret.Name+"/"+source.Secret.Items[0].Key)
		}
	}
	return keys
}

func selectorMatches(t *testing.T, selector *metav1.LabelSelector, podLabels labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	require.NoError(t, err)
	return parsed.Matches(podLabels)
}
