package clusterapi

import (
	"cmp"
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/pkg/provider"
)

// Delete implements provider.Provider. Cluster API deletes the infrastructure, then the Node, and the Machine last.
func (p *Provider) Delete(ctx context.Context, name string) error {
	cluster, machine, err := p.findToChange(ctx, name)
	if err != nil {
		return provider.IgnoreNotFound(err)
	}
	if err := checkNotPaused(machine); err != nil {
		return err
	}
	this := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(machine.GetUID()))}
	if err := p.machines.Delete(ctx, machine.GetName(), this); kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("delete %s: %w", nameOf(machine), err)
	}
	if err := await(ctx, func() (string, error) { return p.whatRemains(ctx, machine) }); err != nil {
		return err
	}
	return p.confirmAbsence(ctx, cluster)
}

// whatRemains looks at the infrastructure too, which outlives a Machine whose finalizer somebody has removed.
func (p *Provider) whatRemains(ctx context.Context, machine *object) (string, error) {
	switch latest, err := read(ctx, p.machines, machine.GetName()); {
	case err != nil:
		return "", err
	case latest != nil && latest.GetUID() == machine.GetUID():
		cause := cmp.Or(text(condition(latest, "Deleting"), "message"), "Cluster API has not begun")
		return fmt.Sprintf("%s is still being deleted (%s)", nameOf(machine), cause), nil
	}
	infrastructure, err := p.infrastructureOf(ctx, machine)
	if infrastructure == nil || !metav1.IsControlledBy(infrastructure, machine) {
		return "", err
	}
	return nameOf(infrastructure) + " still exists", nil
}

// Release implements provider.Provider. It leaves a Machine of the Cluster that Cluster API drains when it is deleted.
func (p *Provider) Release(ctx context.Context, name string) error {
	_, machine, err := p.findToChange(ctx, name)
	if err != nil {
		return provider.IgnoreNotFound(err)
	}
	return edit(ctx, p.machines, machine.GetName(), func(latest *object) (bool, error) {
		unmark(latest)
		return latest.GetUID() == machine.GetUID(), nil
	})
}

// findToChange is find, but fails while the Cluster is paused, and first ends an adoption that was cut short.
func (p *Provider) findToChange(ctx context.Context, name string) (cluster, machine *object, err error) {
	if cluster, machine, err = p.find(ctx, name); err != nil {
		return nil, nil, err
	}
	if err := checkNotPaused(cluster); err != nil {
		return nil, nil, err
	}
	return cluster, machine, p.endHandoverOf(ctx, cluster, machine)
}
