// Package provider is the contract between Drover and whatever makes its machines.
// Package providertest checks an implementation against it.
package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	droverv1 "github.com/drover-project/drover/pkg/api/v1"
)

// An implementation wraps one of these where it applies. Any other error is treated as temporary, and the call may or may
// not have taken effect. An error's text is shown to users, so it must not hold the user data.
var (
	// ErrNotFound means that no machine has the name. Never return it for a machine whose state is unknown.
	ErrNotFound = errors.New("no such machine")
	// ErrNotListed is the ErrNotFound of an eventually consistent provider that has no trace of the name. Drover doesn't
	// believe it of a machine that is younger than machines.settle_time.
	ErrNotListed = fmt.Errorf("%w is listed", ErrNotFound)
	// ErrQuota means that the account may have no more machines, and that none was made.
	ErrQuota = errors.New("quota exceeded")
	// ErrNoCapacity means that the provider has no such machine to give now, and that none was made.
	ErrNoCapacity = errors.New("no capacity")
	// ErrInvalid means that the request can never succeed, and that no machine was made.
	ErrInvalid = errors.New("invalid request")
	// ErrIncomplete means that List has returned only some machines, because the others' site gives no answer.
	// Drover goes on working with the sites that do.
	ErrIncomplete = errors.New("some machines can't be listed")
)

// IgnoreNotFound is for a call whose aim is met if the machine is gone.
func IgnoreNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// Provider makes and deletes the machines of one cluster. Its methods are called concurrently, and each is safe to
// repeat. They block until the work is done or ctx ends.
//
// A program that follows the user docs keeps working in later releases. A release breaks one only where users gain from
// that, and CHANGELOG.md then gives the upgrade step. Whatever the docs don't show may change freely, and no code is kept
// only so that old programs still run.
type Provider interface {
	// Create makes a machine that joins the cluster as the request says. If a machine of that name exists, it returns
	// that one unchanged, whatever its tags: one request never makes two.
	Create(ctx context.Context, request Request) (Machine, error)
	// Get returns the machine of that name, whatever its tags, and reflects every call that has returned.
	Get(ctx context.Context, name string) (Machine, error)
	// List returns the machines that are tagged with this installation and cluster. It may lag behind.
	List(ctx context.Context, installation, cluster string) ([]Machine, error)
	// Delete returns once the machine no longer runs and no longer exists. A machine that is gone is no error.
	Delete(ctx context.Context, name string) error
	// Restart restarts the machine, or starts it if it is stopped. It returns once the machine has gone down and is on
	// its way up, and fails with ErrNotFound for one that is gone. A restart completes the machine's Maintenance.
	// With Traits.NoRestart it changes nothing, and fails with errors.ErrUnsupported for a machine that exists.
	Restart(ctx context.Context, name string) error
	// Release removes the machine's tags and leaves it running. A machine that is gone is no error.
	Release(ctx context.Context, name string) error
}

// Adopter is a Provider that can take over a machine that it did not make.
type Adopter interface {
	// Adopt finds the machine that the Node runs on, and gives it the tags. From then on it is the provider's in full,
	// and every method knows it by the Node's name, whatever else it is called. Adopt disrupts nothing that runs there,
	// and is safe to repeat.
	//
	// It fails with ErrNotFound if the provider doesn't have the machine, if it isn't certain which one it is, or if
	// the machine has other tags. The wrong machine would be deleted later, so a name alone is no proof.
	Adopt(ctx context.Context, node Node, tags Tags) (Machine, error)
}

// Node is what an existing Kubernetes Node says of its machine. Any field but Name may be empty.
type Node struct {
	Name, ProviderID string
	// Addresses are its IP addresses and host names.
	Addresses []string
	// SystemUUID is the firmware's, MachineID that of /etc/machine-id, and BootID the kernel's.
	SystemUUID, MachineID, BootID string
}

// NodeLinker is a Provider whose machines learn the ID that their Node needs only after Create has returned.
// Machine.ProviderID is then the provider's own name for the machine, and Drover knows the Node by LabelMachine.
type NodeLinker interface {
	// LinkNode sets spec.providerID of the machine's Node, if the ID is known by now. Drover calls it when the Node
	// registers without one, and after each list for as long as it has none.
	LinkNode(ctx context.Context, name string) error
}

// JoinWatcher is a Provider that can see what a machine prints.
type JoinWatcher interface {
	// JoinFailure returns the last lines of the machine's latest failed check or ended kubelet, or "" if it has had none.
	// A provider that can read the serial console hands its text to LastJoinFailure.
	JoinFailure(ctx context.Context, name string) (string, error)
}

// Notifier is a Provider that hears of changes to its machines, so that they needn't wait for the next list.
type Notifier interface {
	// Notify runs until ctx ends, in one process at a time. It calls changed, which doesn't block, once List and Get show
	// something urgent.
	Notify(ctx context.Context, changed func())
}

// Traits are what the API has to know of a kind of provider, without access to it.
type Traits struct {
	// Name is how the configuration calls it.
	Name string
	// Honours lists the optional fields that reach the machine: "zone", and those of NodeTemplate by their
	// snake_case names. A spec that sets another is refused. "boot_disk.size_bytes" honours only that part of a field.
	// Every provider honours metadata, taints, resources, os, max_pods, startup_taints, ready_resources, kubelet,
	// system_labels and alternatives, of which a request has one as its template. "zone" also stands for zones.
	Honours []string
	// MaxCloudInitBytes is the most that a machine takes of Request.CloudInit, or 0 for no limit.
	MaxCloudInitBytes int
	// RestartsLate is set if Restart may return before the machine has gone down. Its node is then back only with a new boot ID.
	RestartsLate bool
	// NoRestart is set if the provider can't restart a machine. A spec that asks for restarts is refused.
	NoRestart bool
	// Refuse, if set, calls refuse for each value of an honoured field that no machine could have. The field is a path
	// such as spec.template.boot_disk.type, and the message gives the cause and the way out.
	Refuse func(spec *droverv1.NodeGroupSpec, refuse func(field, message string))
}

// Request asks for one machine.
type Request struct {
	// Name is the name of the machine and of its Node, and the key that makes a repeated request the same.
	Name string
	Tags Tags
	// Zone is empty if the provider may choose.
	Zone string
	// Template has all defaults filled in, and its disk size in bytes. Its labels, taints and user data are empty:
	// they are in the fields below.
	Template *droverv1.NodeTemplate
	Image    *droverv1.Image
	Preset   *droverv1.Preset
	// Labels and Taints are those that the kubelet registers with.
	Labels map[string]string
	Taints []*droverv1.NodeTaint
	// UserData is a secret.
	UserData string
	// Join goes to the machine through JoinScript or CloudInit.
	Join Join
	// ProviderIDCommand is set by a provider that learns a machine's ID only after creating it. It is a shell script that runs
	// on the machine and prints the ProviderID that Create returns, for example from the cloud's metadata service.
	ProviderIDCommand string
}

// Tags mark a machine as Drover's. The request that it was made for is its name.
type Tags struct {
	Installation string
	Cluster      string
	GroupID      string
	Revision     int64
}

// Machine is a machine that exists.
type Machine struct {
	Name string
	// ProviderID is the spec.providerID of its Node.
	ProviderID string
	// Tags are zero for a machine that has none.
	Tags Tags
	// Stopped is set if the machine is known not to run, and won't start by itself.
	Stopped bool
	// Preempted is set if it is stopped because the provider took it back.
	Preempted bool
	// PreemptAt is when the provider will take it back, once it has given a warning. A warning is never withdrawn.
	PreemptAt time.Time
	// Maintenance is zero unless the provider has given notice that it will maintain the machine's host.
	Maintenance Maintenance
}

// Maintenance is a provider's notice.
type Maintenance struct {
	// ID distinguishes the notice from the machine's earlier ones. It is not empty.
	ID string
	// Deadline is when the provider goes ahead by itself, or zero if it doesn't say.
	Deadline time.Time
}
