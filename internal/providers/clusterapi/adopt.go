package clusterapi

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-project/drover/pkg/provider"
)

// Adopt implements provider.Adopter. What may pass, such as a rollout, is no ErrNotFound, because that answer is final.
func (p *Provider) Adopt(ctx context.Context, node provider.Node, tags provider.Tags) (provider.Machine, error) {
	cluster, err := p.activeCluster(ctx)
	if err != nil {
		return provider.Machine{}, err
	}
	machine, err := p.machineOfNode(ctx, cluster, node)
	if err != nil {
		return provider.Machine{}, err
	}
	// Claim runs on the very version that is then written, so its checks still hold at that moment.
	claim := func(latest *object) error {
		if err := checkAdoptable(latest, node, tags); err != nil {
			return err
		}
		mark(latest, node.Name, node.ProviderID, tags)
		return nil
	}
	switch err = checkAdoptable(machine, node, tags); {
	case err != nil:
	case controllerOf(machine, "MachineSet") != "":
		err = p.takeFromSet(ctx, cluster, machine, claim)
	case isOfGroup(machine, tags):
		err = p.endHandoverOf(ctx, cluster, machine)
	default:
		err = p.takeStandalone(ctx, cluster, machine.GetName(), claim)
	}
	if err != nil {
		return provider.Machine{}, err
	}
	return p.Get(ctx, node.Name)
}

// machineOfNode returns the one Machine that has the Node's provider ID.
func (p *Provider) machineOfNode(ctx context.Context, cluster *object, node provider.Node) (*object, error) {
	named, err := p.listMachines(ctx, labels.Set{keyNode: nodeLabel(node.Name)})
	if err != nil {
		return nil, err
	}
	for _, machine := range named {
		if !runs(&machine, node) {
			return nil, fmt.Errorf("%w: %s is known by the name of Node %s, and has another provider ID", provider.ErrNotFound, nameOf(&machine), node.Name)
		}
	}
	found, err := p.machinesWithID(ctx, node.ProviderID)
	if err != nil {
		return nil, err
	}
	if len(found) == 1 {
		return found[0], nil
	}
	if err := p.confirmAbsence(ctx, cluster); err != nil {
		return nil, err
	}
	// A Node may be Ready before its Machine has the provider ID.
	if late, err := read(ctx, p.machines, node.Name); err != nil {
		return nil, err
	} else if late != nil && !isDeleting(late) && text(late.Object, "spec.providerID") == "" {
		return nil, fmt.Errorf("%s has no provider ID yet", nameOf(late))
	}
	return nil, fmt.Errorf("%w: %d Machines of %s have the provider ID of Node %s", provider.ErrNotFound, len(found), nameOf(cluster), node.Name)
}

func runs(machine *object, node provider.Node) bool {
	return node.ProviderID != "" && text(machine.Object, "spec.providerID") == node.ProviderID
}

func checkAdoptable(machine *object, node provider.Node, tags provider.Tags) error {
	never := func(why string) error { return fmt.Errorf("%w: %s %s", provider.ErrNotFound, nameOf(machine), why) }
	own, known, nodeRef := labels.Set(machine.GetLabels()), describe(machine), text(machine.Object, "status.nodeRef.name")
	switch controller := metav1.GetControllerOf(machine); {
	case !runs(machine, node) || nodeRef != "" && nodeRef != node.Name:
		return never("has another Node")
	case own.Has(labelControlPlane):
		return never("is part of the control plane")
	case own.Has(labelPoolName):
		return never("belongs to a MachinePool")
	case controller != nil && controllerOf(machine, "MachineSet")+controllerOf(machine, "Cluster") == "":
		return never("belongs to a " + controller.Kind)
	case isOfGroup(machine, tags) && known.Name == node.Name:
		return nil
	case known.Tags != provider.Tags{}:
		return never("is another node's")
	case isDeleting(machine):
		return never("is being deleted")
	default:
		return checkNotPaused(machine)
	}
}

func (p *Provider) takeStandalone(ctx context.Context, cluster *object, name string, claim func(*object) error) error {
	return edit(ctx, p.machines, name, func(machine *object) (bool, error) {
		if controllerOf(machine, "MachineSet") != "" {
			return false, errors.New("a MachineSet has just adopted " + nameOf(machine))
		}
		// A MachineSet counts a Machine that it is about to adopt, as after a restore of the management cluster.
		if metav1.GetControllerOf(machine) == nil {
			if err := p.checkNotSelected(ctx, machine); err != nil {
				return false, err
			}
		}
		setController(machine, cluster)
		return true, claim(machine)
	})
}

func (p *Provider) checkNotSelected(ctx context.Context, machine *object) error {
	sets, err := p.listSets(ctx)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(sets, func(set object) bool { return selectorOf(&set).Matches(labels.Set(machine.GetLabels())) }); i >= 0 {
		return fmt.Errorf("%s would take Machine %s for its own; narrow its selector", nameOf(&sets[i]), machine.GetName())
	}
	return nil
}
