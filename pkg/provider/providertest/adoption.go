package providertest

import (
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/pkg/provider"
)

var adoptionTests = map[string]func(*fixture){
	"an adopted machine goes by its Node's name":        adoption,
	"an adopted machine can be restarted and deleted":   adoptedLife,
	"a released machine can be adopted again":           readoption,
	"a machine with other tags is not adopted":          adoptionOfTagged,
	"a Node's name alone gets no machine to be adopted": adoptionOfUnknown,
}

func (f *fixture) tryAdopt(node provider.Node, tags provider.Tags) (provider.Machine, error) {
	adopter, ok := f.provider.(provider.Adopter)
	require.True(f, ok, "Existing needs a provider.Adopter")
	return adopter.Adopt(f.Context(), node, tags)
}

func (f *fixture) adopt(node provider.Node, tags provider.Tags) provider.Machine {
	machine, err := f.tryAdopt(node, tags)
	require.NoError(f, err)
	f.deleteAtEnd(node.Name)
	require.NotEmpty(f, machine.ProviderID)
	require.Equal(f, provider.Machine{Name: node.Name, ProviderID: machine.ProviderID, Tags: tags}, machine)
	return machine
}

func (f *fixture) requireNotAdopted(node provider.Node, tags provider.Tags) {
	_, err := f.tryAdopt(node, tags)
	require.ErrorIs(f, err, provider.ErrNotFound)
}

func adoption(f *fixture) {
	node := f.subject.Existing(f.T)
	f.requireListed()
	machine := f.adopt(node, f.tags())
	f.requireFound(machine)

	f.provider = f.subject.Open(f.T)
	request := f.subject.Request
	request.Name, request.Tags = node.Name, f.tags()
	require.Equal(f, machine, f.create(request), "a create makes no second machine of that name")
	require.Equal(f, machine, f.adopt(node, f.tags()))
	f.requireFound(machine)
	f.requireListed(machine)
}

func adoptedLife(f *fixture) {
	node := f.subject.Existing(f.T)
	f.restart(f.adopt(node, f.tags()))
	for range 2 {
		f.onceItIsUp(func() error { return f.provider.Delete(f.Context(), node.Name) })
		_, err := f.provider.Get(f.Context(), node.Name)
		require.ErrorIs(f, err, provider.ErrNotFound)
	}
	f.requireListed()
}

func readoption(f *fixture) {
	node := f.subject.Existing(f.T)
	machine := f.adopt(node, f.tags())
	require.NoError(f, f.provider.Release(f.Context(), node.Name))
	f.requireListed()
	machine.Tags = provider.Tags{}
	f.requireFound(machine)

	machine.Tags = f.tags()
	machine.Tags.GroupID = "mk8snodegroup-other"
	require.Equal(f, machine, f.adopt(node, machine.Tags))
	f.requireListed(machine)
}

func adoptionOfTagged(f *fixture) {
	node := f.subject.Existing(f.T)
	machine := f.adopt(node, f.tags())
	otherGroup, otherCluster, otherInstallation := f.tags(), f.tags(), f.tags()
	otherGroup.GroupID, otherCluster.Cluster, otherInstallation.Installation = "mk8snodegroup-other", "two", randomName()
	for _, tags := range []provider.Tags{otherGroup, otherCluster, otherInstallation} {
		f.requireNotAdopted(node, tags)
	}
	// Two Nodes can't have one machine, or deleting either would end both.
	node.Name = randomName()
	f.requireNotAdopted(node, f.tags())
	f.requireFound(machine)
	f.requireListed(machine)
}

func adoptionOfUnknown(f *fixture) {
	made := f.create(f.request())
	require.NoError(f, f.provider.Release(f.Context(), made.Name))
	for _, name := range []string{randomName(), made.Name} {
		f.requireNotAdopted(provider.Node{Name: name}, f.tags())
		f.requireNotAdopted(provider.Node{
			Name: name, SystemUUID: "5ca1ab1e-0000-4000-8000-000000000001",
			MachineID: "5ca1ab1e000040008000000000000002", BootID: "5ca1ab1e-0000-4000-8000-000000000003",
		}, f.tags())
	}
	f.requireListed()
}
