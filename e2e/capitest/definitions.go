// Package capitest is a small infrastructure provider for Cluster API, whose hosts are entries of a map.
//
// The kind ToyMachine keeps the contract v1beta2, and OldMachine the contract v1beta1. Their spec has these fields:
//
//	cpus     is at least 1.
//	fail     is a message with which provisioning fails.
//	lateID   holds the provider ID back until the host's Node exists.
//
// Nothing acts on the kinds ToyCluster, ToyControlPlane and ToyConfig. A test writes their status.
package capitest

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// API is the group and version of all its kinds.
var API = schema.GroupVersion{Group: "infrastructure.cluster.x-k8s.io", Version: "v1alpha2"}

// Parse reads an object from YAML that is known to be right.
func Parse(format string, args ...any) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	runtime.Must(yaml.Unmarshal(fmt.Appendf(nil, strings.TrimSpace(format), args...), &o.Object))
	return o
}

// Definitions returns its CustomResourceDefinitions.
func Definitions() (definitions []*unstructured.Unstructured) {
	contracts := map[string]string{"OldMachine": "v1beta1", "OldMachineTemplate": "v1beta1"}
	for _, kind := range []string{"ToyMachine", "ToyCluster", "ToyControlPlane", "ToyConfig"} {
		contracts[kind], contracts[kind+"Template"] = "v1beta2", "v1beta2"
	}
	for kind, contract := range contracts {
		// Of the label's two versions, only the newer one is served.
		definitions = append(definitions, Parse(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]s.%[2]s, labels: {cluster.x-k8s.io/%[3]s: %[4]s_v1alpha1}}
spec:
  group: %[2]s
  scope: Namespaced
  names: {kind: %[5]s, plural: %[1]s}
  versions:
    - name: %[4]s
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {cpus: {type: integer, minimum: 1}}}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
`, strings.ToLower(kind)+"s", API.Group, contract, API.Version, kind))
	}
	return definitions
}
