package clusterapi

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
)

// endHandoverOf ends the handover that has taken this Machine, if that was cut short.
func (p *Provider) endHandoverOf(ctx context.Context, cluster, machine *object) error {
	if h := handoverOn(machine); h != nil {
		return p.end(ctx, cluster, *h)
	}
	return nil
}

// end calls a handover off unless its Machine has left the set already, and then does step 3. It is safe to repeat.
func (p *Provider) end(ctx context.Context, cluster *object, h handover) error {
	var left bool
	err := edit(ctx, p.machines, h.Machine, func(machine *object) (bool, error) {
		inSet := controllerOf(machine, "MachineSet") == h.Set
		left = !inSet && h.isOn(machine)
		h.writeOn(machine)
		return inSet, nil
	})
	if err == nil && left {
		err = p.awaitStandalone(ctx, cluster, h)
	}
	if err != nil {
		return err
	}

	// The set keeps its replica if it has made a new Machine, as it does if somebody resumes it for a while.
	err = p.resume(ctx, p.sets, h.Set, h, func(set *object) (bool, error) {
		count, err := p.countMachines(ctx, set)
		return left && count < h.Replicas, err
	})
	if err == nil && h.Deployment != "" {
		err = p.resume(ctx, p.deployments, h.Deployment, h, func(*object) (bool, error) {
			set, err := read(ctx, p.sets, h.Set)
			return left && set != nil && replicasOf(set) == h.Replicas-1, err
		})
	}
	if err != nil || !left {
		return err
	}
	return edit(ctx, p.machines, h.Machine, func(machine *object) (bool, error) {
		removeMetadata(machine, "annotations", annotationHandover)
		setController(machine, cluster)
		return true, nil
	})
}

// awaitStandalone waits until Cluster API has made the Cluster an owner of the Machine, which proves that its cache knows of
// the change. With an older view, the MachineSet would count one Machine too many, and delete one.
func (p *Provider) awaitStandalone(ctx context.Context, cluster *object, h handover) error {
	isCluster := func(owner metav1.OwnerReference) bool { return owner.UID == cluster.GetUID() }
	return await(ctx, func() (string, error) {
		machine, err := read(ctx, p.machines, h.Machine)
		if machine == nil || slices.ContainsFunc(machine.GetOwnerReferences(), isCluster) || metav1.GetControllerOf(machine) != nil {
			return "", err
		}
		return "Cluster API has yet to see that " + nameOf(machine) + " has left its MachineSet", nil
	})
}

// resume unlocks one controller. It lowers the replicas only if shrinks says so, and nobody has changed them or resumed it.
func (p *Provider) resume(ctx context.Context, client dynamic.ResourceInterface, name string, h handover, shrinks func(*object) (bool, error)) error {
	return edit(ctx, client, name, func(o *object) (bool, error) {
		if !h.isOn(o) {
			return false, nil
		}
		lower, err := shrinks(o)
		if err == nil && lower && h.holds(o) {
			err = unstructured.SetNestedField(o.Object, h.Replicas-1, "spec", "replicas")
		}
		if !handoverOn(o).WasPaused {
			removeMetadata(o, "annotations", annotationPaused)
		}
		removeMetadata(o, "annotations", annotationHandover)
		return true, err
	})
}
