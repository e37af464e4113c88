package sim

import (
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/pkg/provider"
)

// record is the file of one machine.
type record struct {
	Format      int           `json:"format"`
	ProviderID  string        `json:"provider_id"`
	Tags        provider.Tags `json:"tags"`
	CreatedAt   time.Time     `json:"created_at"`
	RestartedAt time.Time     `json:"restarted_at,omitzero"`
	// Node is what the machine registers, and StartupTaints what it then removes from it.
	Node          *corev1.Node   `json:"node"`
	StartupTaints []corev1.Taint `json:"startup_taints,omitempty"`
	// Registered and Booted say how far the latest boot has come.
	Registered bool `json:"registered,omitempty"`
	Booted     bool `json:"booted"`

	Preempted   bool                                                `json:"preempted,omitempty"`
	CutOffUntil time.Time                                           `json:"cut_off_until,omitzero"`
	Conditions  map[corev1.NodeConditionType]corev1.ConditionStatus `json:"conditions,omitempty"`
	Notice      provider.Maintenance                                `json:"notice,omitzero"`
	// Changes counts the faults and restarts that the Node has to show. NodeOutOfSync is set until it shows their final state.
	Changes       int  `json:"disturbances,omitempty"`
	NodeOutOfSync bool `json:"unsettled,omitempty"`

	Zone          string          `json:"zone,omitempty"`
	Version       string          `json:"version"`
	Template      json.RawMessage `json:"template"`
	UserDataBytes int             `json:"user_data_bytes,omitempty"`
}

func (r *record) machine() provider.Machine {
	return provider.Machine{
		Name: r.Node.Name, ProviderID: r.ProviderID, Tags: r.Tags,
		Stopped: r.Preempted, Preempted: r.Preempted, Maintenance: r.Notice,
	}
}

func (r *record) poweredOnAt() time.Time { return group.Later(r.CreatedAt, r.RestartedAt) }

func (r *record) markChanged() { r.Changes, r.NodeOutOfSync = r.Changes+1, true }

// unchangedSince reports whether nothing has happened to the machine between two reads.
func (r *record) unchangedSince(other *record) bool {
	return r.ProviderID == other.ProviderID && r.Changes == other.Changes
}

// state is what a machine is doing at one time.
type state int

const (
	running state = iota
	booting
	cutOff
	preempted
)

// stateAt returns the machine's state, and when that ends by itself, or zero if it doesn't.
func (r *record) stateAt(now time.Time, bootTime time.Duration) (state, time.Time) {
	switch up := r.poweredOnAt().Add(bootTime); {
	case r.Preempted:
		return preempted, time.Time{}
	case now.Before(r.CutOffUntil):
		return cutOff, r.CutOffUntil
	case !r.Registered && !r.Booted && now.Before(up):
		return booting, up
	default:
		return running, time.Time{}
	}
}
