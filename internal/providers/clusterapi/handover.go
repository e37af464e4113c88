package clusterapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/dynamic"
)

const (
	annotationHandover = "drover.dev/handover"
	// patience is how long another process's handover may stand before this one ends it. That is safe at any time.
	patience = 10 * time.Second
	// cleanupTime is for resuming the controllers after the call's own time has run out.
	cleanupTime = 10 * time.Second
)

// handover takes one Machine out of its MachineSet. The Machine and two replica counts can't change in one write, so:
//
//  1. The MachineDeployment and then the MachineSet are paused. Each gets this record, which is also a lock.
//  2. One write to the Machine decides the outcome. It gets the record, and either leaves the set or stays for good.
//  3. The MachineSet and then the MachineDeployment are resumed, and lose a replica in the same write if the Machine has left.
//
// Anybody who finds the record can do steps 2 and 3. The replicas fall last, so that resuming a controller by hand, at any
// point, can add a Machine but never deletes one.
type handover struct {
	ID         string    `json:"id"`
	Started    time.Time `json:"started"`
	Machine    string    `json:"machine"`
	Set        string    `json:"set"`
	Deployment string    `json:"deployment,omitempty"`
	// Replicas is the count at the start.
	Replicas int64 `json:"replicas"`
	// WasPaused says that the object with this copy of the record was paused already, and is to stay so.
	WasPaused bool `json:"wasPaused,omitempty"`
}

func handoverOn(o *object) *handover {
	var h handover
	if o == nil || json.Unmarshal([]byte(o.GetAnnotations()[annotationHandover]), &h) != nil || h.ID == "" {
		return nil
	}
	return &h
}

func (h handover) isOn(o *object) bool {
	found := handoverOn(o)
	return found != nil && found.ID == h.ID
}

func (h handover) writeOn(o *object) {
	record, _ := json.Marshal(h)
	annotate(o, annotationHandover, string(record))
}

// top returns the outermost controller of the handover's Machine.
func (p *Provider) top(h handover) (client dynamic.ResourceInterface, name string) {
	if h.Deployment != "" {
		return p.deployments, h.Deployment
	}
	return p.sets, h.Set
}

// takeFromSet runs a whole handover. Claim edits the Machine in the write that takes it out.
func (p *Provider) takeFromSet(ctx context.Context, cluster, machine *object, claim func(*object) error) error {
	setName := controllerOf(machine, "MachineSet")
	set, err := read(ctx, p.sets, setName)
	if set == nil {
		return cmp.Or(err, fmt.Errorf("the MachineSet %s of %s is gone", setName, nameOf(machine)))
	}
	h := handover{ID: rand.Text(), Machine: machine.GetName(), Set: setName, Deployment: controllerOf(set, "MachineDeployment")}
	unlock, err := p.handovers.Lock(ctx, cmp.Or(h.Deployment, h.Set))
	if err != nil {
		return fmt.Errorf("wait for the other adoptions from %s: %w", nameOf(set), err)
	}
	defer unlock()

	if err = p.pauseControllers(ctx, cluster, &h); err == nil {
		err = p.detach(ctx, h, claim)
	}
	if err == nil {
		return p.end(ctx, cluster, h)
	}
	if !h.Started.IsZero() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTime)
		defer cancel()
		if endErr := p.end(ctx, cluster, h); endErr != nil {
			// The first error may be final, and then nobody would try again.
			return fmt.Errorf("%s, and %s can't be resumed: %w", err.Error(), nameOf(set), endErr)
		}
	}
	return err
}

// pauseControllers is step 1. If an earlier try for the same Machine was cut short, h becomes that one.
func (p *Provider) pauseControllers(ctx context.Context, cluster *object, h *handover) error {
	client, name := p.top(*h)
	err := p.pause(ctx, cluster, client, name, h, func(top *object) error {
		if err := p.checkCanShrink(ctx, cluster, top, h.Set); err != nil {
			return err
		}
		h.Started, h.Replicas = time.Now().UTC().Truncate(time.Second), replicasOf(top)
		return nil
	})
	if err != nil || h.Deployment == "" {
		return err
	}
	return p.pause(ctx, cluster, p.sets, h.Set, h, func(*object) error { return nil })
}

// pause locks and pauses one controller, if prepare allows it. It returns once Cluster API says that it has stopped, which
// also means that no earlier reconciliation is still under way.
func (p *Provider) pause(ctx context.Context, cluster *object, client dynamic.ResourceInterface, name string, h *handover, prepare func(*object) error) error {
	firstSeen := map[string]time.Time{}
	return await(ctx, func() (reason string, err error) {
		var abandoned *handover
		gone := true
		err = edit(ctx, client, name, func(o *object) (bool, error) {
			gone, reason = false, "Cluster API has yet to pause "+nameOf(o)
			holder := handoverOn(o)
			if holder != nil && holder.Machine == h.Machine && h.Started.IsZero() {
				*h = *holder
			}
			switch {
			case holder == nil:
				if err := prepare(o); err != nil {
					return false, err
				}
				own := *h
				own.WasPaused = isPaused(o)
				own.writeOn(o)
				if !own.WasPaused {
					annotate(o, annotationPaused, "true")
				}
				return true, nil
			case holder.ID != h.ID:
				reason = fmt.Sprintf("%s is busy with the adoption of Machine %s", nameOf(o), holder.Machine)
				firstSeen[holder.ID] = cmp.Or(firstSeen[holder.ID], time.Now())
				if time.Since(holder.Started) > patience || time.Since(firstSeen[holder.ID]) > patience {
					abandoned = holder
				}
			case !isPaused(o):
				return false, fmt.Errorf("somebody has resumed %s during the adoption", nameOf(o))
			case isTrue(o, "Paused"):
				reason = ""
			}
			return false, nil
		})
		switch {
		case err == nil && gone:
			err = errors.New(name + " was deleted during the adoption")
		case err == nil && abandoned != nil:
			err = p.end(ctx, cluster, *abandoned)
		}
		return reason, err
	})
}

// detach is step 2. It reads the Machine before the locks, and writes only that version, so it fails if anybody has
// called the handover off since.
func (p *Provider) detach(ctx context.Context, h handover, claim func(*object) error) error {
	return edit(ctx, p.machines, h.Machine, func(machine *object) (bool, error) {
		if controllerOf(machine, "MachineSet") != h.Set {
			// Another process has got there first, unless the Machine has moved.
			if describe(machine).Tags.GroupID == "" {
				return false, fmt.Errorf("%s has left MachineSet %s during the adoption", nameOf(machine), h.Set)
			}
			return false, claim(machine)
		}
		client, name := p.top(h)
		top, topErr := read(ctx, client, name)
		set, setErr := read(ctx, p.sets, h.Set)
		cluster, clusterErr := p.activeCluster(ctx)
		if err := cmp.Or(topErr, setErr, clusterErr); err != nil {
			return false, err
		}
		if h.isOn(machine) || !h.holds(top) || !h.holds(set) {
			return false, fmt.Errorf("the adoption of %s was interrupted, and starts again", nameOf(machine))
		}
		if err := p.checkCanShrink(ctx, cluster, top, h.Set); err != nil {
			return false, err
		}
		leaveSet(machine, set)
		if err := p.checkNotSelected(ctx, machine); err != nil {
			return false, err
		}
		h.writeOn(machine)
		return true, claim(machine)
	})
}

// holds reports whether a controller still stands as step 1 left it.
func (h handover) holds(o *object) bool {
	return h.isOn(o) && isPaused(o) && !isDeleting(o) && replicasOf(o) == h.Replicas
}
