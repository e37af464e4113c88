package clusterapi

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/pkg/provider"
)

// annotationCreating is on a Machine until its Secret and its infrastructure object exist.
const annotationCreating = "drover.dev/creating"

// Create implements provider.Provider. It returns once the objects exist, since provisioning may take longer than any call.
//
// The Machine comes first and owns the other two, so whatever a crash leaves is listed, and goes with the Machine.
// The infrastructure object comes last, so nothing boots without its join.
func (p *Provider) Create(ctx context.Context, request provider.Request) (provider.Machine, error) {
	cluster, machine, err := p.find(ctx, request.Name)
	switch {
	case errors.Is(err, provider.ErrNotFound):
		machine, err = p.createMachine(ctx, cluster, request)
	case err == nil && isHalfMade(machine, request):
		err = checkNotPaused(cluster)
	}
	if err == nil && isHalfMade(machine, request) {
		err = p.complete(ctx, cluster, machine, request)
	}
	if err != nil {
		return provider.Machine{}, err
	}
	return describe(machine), nil
}

func isHalfMade(machine *object, request provider.Request) bool {
	return hasAnnotation(machine, annotationCreating) && isOfGroup(machine, request.Tags) && !isDeleting(machine)
}

// createMachine is the only step that may call a request invalid, because nothing exists before it.
func (p *Provider) createMachine(ctx context.Context, cluster *object, request provider.Request) (*object, error) {
	if isDeleting(cluster) {
		return nil, fmt.Errorf("%s is being deleted, and gets no more Machines", nameOf(cluster))
	}
	domain, err := p.domainOf(cluster, request.Zone)
	if err != nil {
		return nil, err
	}
	if _, err := bootstrapData(request); err != nil {
		return nil, err
	}
	infrastructure, err := p.cloneFor(ctx, cluster, request)
	if err == nil {
		err = infrastructure.dryRun(ctx)
	}
	var machine *object
	if err == nil {
		machine, err = p.machines.Create(ctx, newMachine(cluster, infrastructure.object, domain, request), metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		// Either another call for this request was faster, or the name is taken by an object that Drover must leave alone.
		if _, made, findErr := p.find(ctx, request.Name); !errors.Is(findErr, provider.ErrNotFound) {
			return made, findErr
		}
		return nil, fmt.Errorf("%w in %s, and is not Drover's; delete it, or replace the node", err, p.namespace)
	}
	if apierrors.IsInvalid(err) || errors.Is(err, errNoTemplate) {
		return nil, fmt.Errorf("%w: %w", provider.ErrInvalid, err)
	}
	return machine, err
}

// cloneFor gives the clone the node's name, after which most infrastructure providers name the host.
func (p *Provider) cloneFor(ctx context.Context, cluster *object, request provider.Request) (clone, error) {
	ref, err := templateFor(request.Image.GetId(), request.Template.GetResources().GetPlatform(), request.Preset.GetName())
	if err != nil {
		return clone{}, fmt.Errorf("%w: %w", err, errNoTemplate)
	}
	return p.cloneTemplate(ctx, cluster, ref, request.Name)
}

// dryRun has the infrastructure provider's schema and webhooks judge the clone.
func (c clone) dryRun(ctx context.Context) error {
	_, err := c.client.Create(ctx, c.object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func newMachine(cluster, infrastructure *object, domain string, request provider.Request) *object {
	// The suffix tells this machine and its Secret from those of an earlier one with the same name.
	unique := request.Name + "-" + strings.ToLower(rand.Text()[:8])
	spec := map[string]any{
		"clusterName": cluster.GetName(),
		"version":     "v" + request.Image.GetKubernetesVersion(),
		"bootstrap":   map[string]any{"dataSecretName": unique},
		"infrastructureRef": map[string]any{
			"apiGroup": infrastructure.GroupVersionKind().Group, "kind": infrastructure.GetKind(), "name": infrastructure.GetName(),
		},
	}
	if domain != "" {
		spec["failureDomain"] = domain
	}
	machine := &object{Object: map[string]any{"spec": spec}}
	machine.SetGroupVersionKind(coreAPI.WithKind("Machine"))
	machine.SetName(request.Name)
	machine.SetLabels(clusterLabels(cluster))
	// Cluster API adds its finalizer only a moment later. Until then, a deletion would not wait for the infrastructure.
	machine.SetFinalizers([]string{"machine.cluster.x-k8s.io"})
	setController(machine, cluster)
	mark(machine, request.Name, "cluster-api://"+cluster.GetNamespace()+"/"+unique, request.Tags)
	annotate(machine, annotationCreating, "true")
	return machine
}

// complete creates what the Machine refers to. Its last edit also wakes Cluster API, which otherwise looks again after 30 s.
func (p *Provider) complete(ctx context.Context, cluster, machine *object, request provider.Request) error {
	if err := p.createSecret(ctx, cluster, machine, request); err != nil {
		return err
	}
	if err := p.createInfrastructure(ctx, cluster, machine, request); err != nil {
		return err
	}
	return edit(ctx, p.machines, machine.GetName(), func(latest *object) (bool, error) {
		removeMetadata(latest, "annotations", annotationCreating)
		return latest.GetUID() == machine.GetUID(), nil
	})
}

func (p *Provider) createSecret(ctx context.Context, cluster, machine *object, request provider.Request) error {
	document, err := bootstrapData(request)
	if err != nil {
		// The Machine exists, so the error must lose its class.
		return errors.New(err.Error())
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: text(machine.Object, "spec.bootstrap.dataSecretName"), Labels: clusterLabels(cluster), OwnerReferences: []metav1.OwnerReference{controlledBy(machine)},
		},
		Type: "cluster.x-k8s.io/secret",
		Data: map[string][]byte{"value": []byte(document), "format": []byte("cloud-config")},
	}
	_, err = p.secrets.Create(ctx, secret, metav1.CreateOptions{})
	var refusal *apierrors.StatusError
	switch {
	case err == nil || apierrors.IsAlreadyExists(err):
		return nil
	case errors.As(err, &refusal):
		// An admission policy may quote the data that it refuses.
		return fmt.Errorf("the management cluster answers the Secret %s/%s with status %d; run `drover doctor`, and check the namespace's quotas and policies",
			p.namespace, secret.Name, refusal.Status().Code)
	default:
		return fmt.Errorf("create the Secret %s/%s: %w", p.namespace, secret.Name, err)
	}
}

func (p *Provider) createInfrastructure(ctx context.Context, cluster, machine *object, request provider.Request) error {
	// The template may be gone by the time that a call is repeated, and isn't needed if the clone exists.
	if existing, err := p.infrastructureOf(ctx, machine); existing != nil || err != nil {
		return err
	}
	infrastructure, err := p.cloneFor(ctx, cluster, request)
	if err != nil {
		return err
	}
	infrastructure.SetOwnerReferences([]metav1.OwnerReference{controlledBy(machine)})
	if _, err := infrastructure.client.Create(ctx, infrastructure.object, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("create %s: %w", nameOf(infrastructure.object), err)
	}
	return nil
}
