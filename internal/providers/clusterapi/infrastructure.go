package clusterapi

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
)

var definitions = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// clientFor returns a client of an infrastructure provider's kind, in the version that Cluster API itself uses.
func (p *Provider) clientFor(ctx context.Context, kind schema.GroupKind) (dynamic.ResourceInterface, error) {
	resource, _ := meta.UnsafeGuessKindToResource(kind.WithVersion(""))
	definition, err := p.metadata.Resource(definitions).Get(ctx, resource.GroupResource().String(), metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("look up the kind %s, whose infrastructure provider must be installed in the management cluster: %w", kind.Kind, err)
	}
	if resource.Version = contractVersion(definition.GetLabels()); resource.Version == "" {
		return nil, fmt.Errorf("the definition %s has no label for Cluster API's contract v1beta2 or v1beta1; upgrade its provider", definition.GetName())
	}
	return p.objects.Resource(resource).Namespace(p.namespace), nil
}

// contractVersion returns the newest API version that keeps the newest contract, by the labels of a kind's definition.
func contractVersion(labels map[string]string) string {
	for _, contract := range []string{"v1beta2", "v1beta1"} {
		if versions := labels[coreAPI.Group+"/"+contract]; versions != "" {
			return slices.MaxFunc(strings.Split(versions, "_"), version.CompareKubeAwareVersionStrings)
		}
	}
	return ""
}

// infrastructureOf returns a Machine's infrastructure object, or nil if that doesn't exist.
func (p *Provider) infrastructureOf(ctx context.Context, machine *object) (*object, error) {
	const ref = "spec.infrastructureRef."
	client, err := p.clientFor(ctx, schema.GroupKind{Group: text(machine.Object, ref+"apiGroup"), Kind: text(machine.Object, ref+"kind")})
	if err != nil {
		return nil, err
	}
	return read(ctx, client, text(machine.Object, ref+"name"))
}
