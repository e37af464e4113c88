package clusterapi

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-project/drover/pkg/provider"
)

// Get implements provider.Provider. A Machine exists from its creation, even half made, until its deletion has ended.
func (p *Provider) Get(ctx context.Context, name string) (provider.Machine, error) {
	_, machine, err := p.find(ctx, name)
	if err != nil {
		return provider.Machine{}, err
	}
	return describe(machine), nil
}

// find returns the Cluster, and the Machine that Drover knows by this name or else provider.ErrNotFound.
func (p *Provider) find(ctx context.Context, name string) (cluster, machine *object, err error) {
	if cluster, err = p.cluster(ctx); err != nil {
		return nil, nil, err
	}
	switch found, err := p.listMachines(ctx, labels.Set{keyNode: nodeLabel(name)}); {
	case err != nil:
		return nil, nil, err
	case len(found) > 1:
		return nil, nil, fmt.Errorf("%s and %s both have the label %s of %s; remove it from the one that is not its machine", nameOf(&found[0]), found[1].GetName(), keyNode, name)
	case len(found) == 1:
		return cluster, &found[0], nil
	}
	if err := p.confirmAbsence(ctx, cluster); err != nil {
		return nil, nil, err
	}
	return cluster, nil, fmt.Errorf("%w: %s has no Machine for %s", provider.ErrNotFound, nameOf(cluster), name)
}

// List implements provider.Provider.
func (p *Provider) List(ctx context.Context, installation, clusterName string) ([]provider.Machine, error) {
	cluster, err := p.cluster(ctx)
	if err != nil {
		return nil, err
	}
	tagged := p.ofCluster(labels.Set{tagKeys.Installation: installation, tagKeys.Cluster: clusterName})
	list, err := p.metadata.Resource(coreAPI.WithResource("machines")).Namespace(p.namespace).List(ctx, tagged)
	if err != nil {
		return nil, fmt.Errorf("list the Machines in %s: %w", p.namespace, err)
	}
	machines := make([]provider.Machine, len(list.Items))
	for i := range list.Items {
		machines[i] = describe(&list.Items[i])
	}
	if err := p.confirmAbsence(ctx, cluster); err != nil {
		return machines, fmt.Errorf("%w: %w", provider.ErrIncomplete, err)
	}
	return machines, nil
}
