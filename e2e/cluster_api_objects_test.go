package e2e_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/drover-project/drover/e2e/capitest"
	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/pkg/provider"
)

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
