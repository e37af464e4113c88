package vm_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/libvirt"
	"github.com/drover-project/drover/internal/testing/natstest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	// Nothing boots from blankBase, so its guests ignore the power button.
	blankBase = "blank.raw"
	tinyToken = "abcdef.0123456789abcdef"
)

var tinyTags = provider.Tags{Installation: "test", Cluster: "one", GroupID: "mk8snodegroup-test", Revision: 1}

// rack is a libvirt provider with real hypervisors, whose guests have no operating system. Hypervisor i is in zone-i.
type rack struct {
	*libvirt.Provider

	t       *testing.T
	hosts   []*hypervisor
	relays  []*libvirtRelay
	options libvirt.Options
}

func newRack(t *testing.T, size int) *rack {
	r := &rack{t: t, options: libvirt.Options{
		Config: &configv1.LibvirtProvider{}, Cluster: "one", JetStream: natstest.Start(t, 1).Connect(), Replicas: 1,
		AnswerTimeout: time.Minute, ShutdownTimeout: time.Millisecond,
	}}
	for i := range size {
		h := startLibvirt(t)
		h.virsh(t, "vol-create-as", "default", blankBase, "8M", "--format", "raw")
		relay := startLibvirtRelay(t, h)
		r.hosts, r.relays = append(r.hosts, h), append(r.relays, relay)
		r.options.Config.Hypervisors = append(r.options.Config.Hypervisors, &configv1.LibvirtHypervisor{
			Uri: "qemu+unix:///system?socket=" + relay.socket, Zone: fmt.Sprint("zone-", i),
			Vcpus: 8, MemoryGibibytes: 8, Bridge: h.Bridge, SoftwareEmulation: true,
		})
	}
	r.reopen()
	return r
}

// reopen is what a restart of the process does.
func (r *rack) reopen() *libvirt.Provider {
	opened, err := libvirt.Open(r.options)
	require.NoError(r.t, err)
	r.Provider = opened
	return opened
}

func (r *rack) config(i int) *configv1.LibvirtHypervisor { return r.options.Config.GetHypervisors()[i] }

func tinyRequest(name, zone string) provider.Request {
	return provider.Request{
		Name: name, Zone: zone, Tags: tinyTags, Template: &v1.NodeTemplate{MaxPods: 110},
		Preset: &v1.Preset{Name: "tiny", Vcpus: 1, MemoryGibibytes: 1}, Image: &v1.Image{Id: blankBase},
		Join: provider.Join{APIServer: "https://127.0.0.1:6443", CA: "an authority", Token: tinyToken},
	}
}

func (r *rack) create(request provider.Request) provider.Machine {
	r.t.Helper()
	machine, err := r.Create(r.t.Context(), request)
	require.NoError(r.t, err)
	return machine
}

func (r *rack) tryCreate(request provider.Request) error {
	_, err := r.Create(r.t.Context(), request)
	return err
}

func (r *rack) get(name string) provider.Machine {
	r.t.Helper()
	machine, err := r.Get(r.t.Context(), name)
	require.NoError(r.t, err)
	return machine
}

func (r *rack) list() []provider.Machine {
	r.t.Helper()
	machines, err := r.List(r.t.Context(), tinyTags.Installation, tinyTags.Cluster)
	require.NoError(r.t, err)
	return machines
}

func (r *rack) delete(name string) {
	r.t.Helper()
	require.NoError(r.t, r.Delete(r.t.Context(), name))
}

func (r *rack) domains(i int) []string {
	return strings.Fields(r.hosts[i].virsh(r.t, "list", "--all", "--name"))
}

// files returns what is really in a pool's folder, but for blankBase.
func (r *rack) files(i int) (names []string) {
	entries, err := os.ReadDir(r.hosts[i].PoolDir)
	require.NoError(r.t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	require.Contains(r.t, names, blankBase)
	return slices.DeleteFunc(names, func(name string) bool { return name == blankBase })
}

// file returns the path of the one file in a pool that matches.
func (r *rack) file(i int, pattern string) string {
	r.t.Helper()
	paths, err := filepath.Glob(filepath.Join(r.hosts[i].PoolDir, pattern))
	require.NoError(r.t, err)
	require.Len(r.t, paths, 1)
	return paths[0]
}

func (r *rack) requireEmpty() {
	r.t.Helper()
	for i := range r.hosts {
		require.Empty(r.t, r.domains(i))
		require.Empty(r.t, r.files(i))
	}
	stream, err := r.options.JetStream.Stream(r.t.Context(), libvirt.Stream.Name)
	require.NoError(r.t, err)
	require.Zero(r.t, stream.CachedInfo().State.Msgs, "claims")
}

// foreignDomain has virsh define or create a domain with these qcow2 volumes, which it makes if they are missing.
// It returns the domain's UUID.
func (r *rack) foreignDomain(i int, command, name string, volumes ...string) string {
	h, id, disks := r.hosts[i], uuid.NewString(), ""
	for n, volume := range volumes {
		if !slices.Contains(r.files(i), volume) {
			h.virsh(r.t, "vol-create-as", "default", volume, "8M", "--format", "qcow2")
		}
		disks += fmt.Sprintf(`<disk type='volume'><driver type='qcow2'/><source pool='default' volume='%s'/><target dev='vd%c'/></disk>`, volume, 'a'+n)
	}
	h.virsh(r.t, command, writeFile(r.t, r.t.TempDir(), "domain.xml", fmt.Sprintf(`<domain type='qemu'>
		<name>%s</name><uuid>%s</uuid><memory unit='MiB'>64</memory><os><type machine='q35'>hvm</type></os>
		<metadata><note xmlns='https://example.com/note'>theirs</note></metadata><devices>%s</devices>
	</domain>`, name, id, disks)))
	return id
}

// existingNode starts the domain vm-NAME, and returns the Node that would run there.
func (r *rack) existingNode(i int, name string, volumes ...string) provider.Node {
	id := r.foreignDomain(i, "define", "vm-"+name, volumes...)
	r.hosts[i].virsh(r.t, "start", "vm-"+name)
	return provider.Node{Name: name, SystemUUID: id}
}

// requirePassing checks that an error leaves open whether a machine exists.
func requirePassing(t *testing.T, err error) {
	t.Helper()
	require.Error(t, err)
	for _, class := range []error{provider.ErrNotFound, provider.ErrQuota, provider.ErrNoCapacity, provider.ErrInvalid} {
		require.NotErrorIs(t, err, class)
	}
}
