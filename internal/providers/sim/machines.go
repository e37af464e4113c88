package sim

import (
	"errors"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

var apiStates = map[state]v1.SimMachine_State{
	running: v1.SimMachine_RUNNING, booting: v1.SimMachine_BOOTING, cutOff: v1.SimMachine_CUT_OFF, preempted: v1.SimMachine_PREEMPTED,
}

// Machines returns every machine with its state and all that it was made from, by name.
func (p *Provider) Machines() ([]*v1.SimMachine, error) {
	records, err := p.store.all()
	var machines []*v1.SimMachine
	for _, r := range records {
		machine := &v1.SimMachine{
			Name: r.Node.Name, ProviderId: r.ProviderID, Zone: r.Zone, Version: r.Version,
			Template: &v1.NodeTemplate{}, UserDataBytes: int64(r.UserDataBytes),
		}
		state, until := r.stateAt(time.Now(), p.opts.BootTime)
		machine.State, machine.StateUntil, machine.Conditions = apiStates[state], optionalTimestamp(until), map[string]string{}
		for kind, status := range r.Conditions {
			machine.Conditions[string(kind)] = string(status)
		}
		if r.Notice.ID != "" {
			machine.Notice = &v1.SimNotice{Deadline: optionalTimestamp(r.Notice.Deadline)}
		}
		if r.Tags != (provider.Tags{}) {
			machine.Tags = map[string]string{
				"installation": r.Tags.Installation, "cluster": r.Tags.Cluster, "group": r.Tags.GroupID,
				"request": r.Node.Name, "revision": strconv.FormatInt(r.Tags.Revision, 10),
			}
		}
		err = errors.Join(err, protojson.Unmarshal(r.Template, machine.GetTemplate()))
		machines = append(machines, machine)
	}
	return machines, err
}

func optionalTimestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
