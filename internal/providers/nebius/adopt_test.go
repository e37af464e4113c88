package nebius_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
	"github.com/drover-project/drover/pkg/provider"
)

const removeDisk = "DiskService/Delete"

var groupTags = requestFor("").Tags

func addressOf(instance *computev1.Instance) string {
	return strings.TrimSuffix(instance.GetStatus().GetNetworkInterfaces()[0].GetIpAddress().GetAddress(), "/32")
}

// existingNode returns a Node that is named after its host, whose instance is called vm-NAME.
func (w *world) existingNode(secondary ...*computev1.AttachedDiskSpec) provider.Node {
	name := "host-" + strings.ToLower(rand.Text()[:8])
	instance := w.cloud.AddInstance("vm-"+name, &computev1.InstanceSpec{Hostname: name, BootDisk: w.cloud.AddDisk(), SecondaryDisks: secondary})
	return provider.Node{Name: name, Addresses: []string{addressOf(instance), name}}
}

func (w *world) adopt(node provider.Node) provider.Machine {
	w.t.Helper()
	machine, err := w.Adopt(w.t.Context(), node, groupTags)
	require.NoError(w.t, err)
	return machine
}

func (w *world) tryAdopt(node provider.Node) error {
	_, err := w.Adopt(w.t.Context(), node, groupTags)
	return err
}

func TestANodeIsMatchedByAnInstanceIDOrByANameWithAnAddress(t *testing.T) {
	const id, address, otherAddress = "computeinstance-000001", "10.0.0.2", "10.0.0.4"
	for name, test := range map[string]struct {
		node    provider.Node
		matches bool
	}{
		"provider ID":                {provider.Node{Name: "any", ProviderID: "nebius://" + id}, true},
		"id as name":                 {provider.Node{Name: id}, true},
		"id in a full name":          {provider.Node{Name: id + ".net.compute.internal", Addresses: []string{address}}, true},
		"name and address":           {provider.Node{Name: "vm", Addresses: []string{address}}, true},
		"host name and address":      {provider.Node{Name: "any", Addresses: []string{"host", address}}, true},
		"name alone":                 {provider.Node{Name: "vm", Addresses: []string{"host"}}, false},
		"address alone":              {provider.Node{Name: "any", Addresses: []string{address}}, false},
		"name and another's address": {provider.Node{Name: "host", Addresses: []string{otherAddress}}, false},
		"id and another's address":   {provider.Node{Name: id, Addresses: []string{otherAddress}}, false},
		"unknown provider ID":        {provider.Node{Name: "vm", ProviderID: "nebius://computeinstance-9", Addresses: []string{address}}, false},
		"two matches":                {provider.Node{Name: "any", Addresses: []string{"vm", address, "other", otherAddress}}, false},
		"another has the name":       {provider.Node{Name: "other", ProviderID: "nebius://" + id}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.cloud.AddInstance("vm", &computev1.InstanceSpec{Hostname: "host"})
			w.cloud.AddInstance("other", &computev1.InstanceSpec{})
			w.cloud.Edit("vm", func(vm *computev1.Instance) {
				vm.Metadata.Id, vm.Status.NetworkInterfaces[0].IpAddress.Address = id, address+"/32"
			})
			w.cloud.Edit("other", func(other *computev1.Instance) { other.Status.NetworkInterfaces[0].IpAddress.Address = otherAddress })
			if !test.matches {
				requireClass(t, provider.ErrNotFound, w.tryAdopt(test.node))
				assert.Empty(t, w.cloud.Calls(update))
				return
			}
			w.cloud.Label("vm", "team", "theirs")
			assert.Equal(t, provider.Machine{Name: test.node.Name, ProviderID: "nebius://" + id, Tags: groupTags}, w.adopt(test.node))
			assert.Equal(t, "theirs", w.cloud.Instance("vm").GetMetadata().GetLabels()["team"])
			assert.Empty(t, w.cloud.Calls(stop))
		})
	}
}

func TestAnAdoptedMachineIsNotConfusedWithANamesakeOrACopy(t *testing.T) {
	w := newWorld(t)
	node := w.existingNode()
	machine := w.adopt(node)
	w.cloud.AddInstance(node.Name, &computev1.InstanceSpec{})
	w.cloud.AddInstance("copy", &computev1.InstanceSpec{})
	labels := w.cloud.Instance("vm-" + node.Name).GetMetadata().GetLabels()
	w.cloud.Edit("copy", func(instance *computev1.Instance) { instance.Metadata.Labels = labels })

	w.reopen()
	assert.Equal(t, machine, w.get(node.Name))
	_, err := w.Get(t.Context(), "vm-"+node.Name)
	requireClass(t, provider.ErrNotFound, err)
	require.NoError(t, w.Delete(t.Context(), node.Name))
	assert.ElementsMatch(t, []string{node.Name, "copy"}, w.cloud.Names())
}

func TestAListThatLagsOrFailsNeverMakesAnAdoptedMachineGone(t *testing.T) {
	w := newWorld(t)
	node := w.existingNode()
	w.cloud.Lag(true)
	adopted := make(chan error)
	go func() { adopted <- w.tryAdopt(node) }()
	w.awaitCalls(list, 12)
	w.cloud.Lag(false)
	require.NoError(t, <-adopted)

	w.cloud.Inject(list, fault{Refuse: nebiustest.Denied()})
	_, err := w.reopen().Get(t.Context(), node.Name)
	requireClass(t, nil, err)

	w.cloud.Lag(true)
	require.NoError(t, w.Delete(t.Context(), node.Name))
	_, err = w.Get(t.Context(), node.Name)
	requireClass(t, provider.ErrNotFound, err)
}

func TestDeletingAnAdoptedMachineTakesItsBootDiskAndNoOther(t *testing.T) {
	w := newWorld(t)
	data := w.cloud.AddDisk()
	name := w.adopt(w.existingNode(data)).Name
	w.cloud.Inject(removeDisk, fault{Fail: nebiustest.Internal().Retry(commonv1.ServiceError_UNIT_OF_WORK)})
	require.NoError(t, w.Delete(t.Context(), name))
	assert.Equal(t, []string{data.GetExistingDisk().GetId()}, w.cloud.Disks())

	name = w.adopt(w.existingNode()).Name
	w.cloud.Inject(removeDisk, fault{Refuse: nebiustest.Denied()})
	assert.ErrorContains(t, w.Delete(t.Context(), name), "its boot disk "+w.cloud.Disks()[1]+" is left")
}

func TestAnInstanceWithAManagedDataDiskIsNeitherAdoptedNorDeleted(t *testing.T) {
	w := newWorld(t)
	managed := &computev1.AttachedDiskSpec{Type: &computev1.AttachedDiskSpec_ManagedDisk{ManagedDisk: &computev1.ManagedDisk{Name: "data"}}}
	requireClass(t, provider.ErrNotFound, w.tryAdopt(w.existingNode(managed)))

	name := w.adopt(w.existingNode()).Name
	w.cloud.Edit("vm-"+name, func(instance *computev1.Instance) {
		instance.Spec.SecondaryDisks = []*computev1.AttachedDiskSpec{managed}
	})
	assert.ErrorContains(t, w.Delete(t.Context(), name), `its disk "data" is a managed disk`)
	assert.Empty(t, w.cloud.Calls(remove))
}
