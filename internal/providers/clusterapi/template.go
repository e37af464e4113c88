package clusterapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

const infrastructureGroup = "infrastructure.cluster.x-k8s.io"

var (
	imageID = regexp.MustCompile(`^([A-Z][A-Za-z0-9]*Template)(?:\.([a-z0-9.-]+))?/(.+)$`)

	errNoTemplate = errors.New("create it, or correct the image's id in the catalog")
)

// templateRef names an infrastructure machine template.
type templateRef struct {
	kind schema.GroupKind
	name string
}

// templateFor returns the template that an image's id names for one type of machine.
func templateFor(id, platform, preset string) (templateRef, error) {
	match := imageID.FindStringSubmatch(id)
	if match == nil {
		return templateRef{}, fmt.Errorf("%.80q names no template; write KIND/NAME, such as VSphereMachineTemplate/worker-{preset}", id)
	}
	name := strings.NewReplacer("{platform}", platform, "{preset}", preset).Replace(match[3])
	if len(content.IsDNS1123Subdomain(name)) > 0 {
		return templateRef{}, fmt.Errorf("%.80q is no name of a template; use lower-case letters, digits, '-', '.', {platform} and {preset}", name)
	}
	return templateRef{schema.GroupKind{Group: cmp.Or(match[2], infrastructureGroup), Kind: match[1]}, name}, nil
}

// clone is an infrastructure object that is yet to be created.
type clone struct {
	*object

	client dynamic.ResourceInterface
}

// cloneTemplate reads a template. If that doesn't exist, the error wraps errNoTemplate.
func (p *Provider) cloneTemplate(ctx context.Context, cluster *object, ref templateRef, name string) (clone, error) {
	templates, err := p.clientFor(ctx, ref.kind)
	if err != nil {
		return clone{}, err
	}
	template, err := read(ctx, templates, ref.name)
	if err != nil {
		return clone{}, fmt.Errorf("read %s %s/%s: %w", ref.kind.Kind, p.namespace, ref.name, err)
	}
	if template == nil {
		return clone{}, fmt.Errorf("there is no %s %s/%s; %w", ref.kind.Kind, p.namespace, ref.name, errNoTemplate)
	}
	made := cloneOf(template, name)
	addLabels(made, clusterLabels(cluster))
	resource, _ := meta.UnsafeGuessKindToResource(made.GroupVersionKind())
	return clone{made, p.objects.Resource(resource).Namespace(p.namespace)}, nil
}

// cloneOf makes what a MachineSet would make of a template.
func cloneOf(template *object, name string) *object {
	fields, _, _ := unstructured.NestedMap(template.Object, "spec", "template")
	made := &object{Object: fields}
	made.SetAPIVersion(template.GetAPIVersion())
	made.SetKind(strings.TrimSuffix(template.GetKind(), "Template"))
	made.SetNamespace(template.GetNamespace())
	made.SetName(name)
	made.SetUID("")
	made.SetResourceVersion("")
	made.SetFinalizers(nil)
	annotate(made, "cluster.x-k8s.io/cloned-from-name", template.GetName())
	annotate(made, "cluster.x-k8s.io/cloned-from-groupkind", template.GroupVersionKind().GroupKind().String())
	return made
}

// clusterLabels are those without which the Cluster's controllers would not see an object.
func clusterLabels(cluster *object) map[string]string {
	labels := map[string]string{labelClusterName: cluster.GetName()}
	if filter := cluster.GetLabels()[labelWatchFilter]; filter != "" {
		labels[labelWatchFilter] = filter
	}
	return labels
}
