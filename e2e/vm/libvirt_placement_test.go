package vm_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/providers/libvirt"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// createAtOnce has each provider create the machine at its index, and returns their errors.
func createAtOnce(t *testing.T, providers []*libvirt.Provider, name func(i int) string) []error {
	errs := make([]error, len(providers))
	var wg sync.WaitGroup
	for i, p := range providers {
		wg.Go(func() { _, errs[i] = p.Create(t.Context(), tinyRequest(name(i), "")) })
	}
	wg.Wait()
	return errs
}

func TestLibvirtPlacesByZoneAndSpreadsAGroup(t *testing.T) {
	r := newRack(t, 2)
	r.config(1).MemoryGibibytes = 64
	r.create(tinyRequest("a", "zone-1"))
	r.create(tinyRequest("b", ""))
	r.create(tinyRequest("c", ""))
	assert.Equal(t, []string{"b"}, r.domains(0))
	assert.ElementsMatch(t, []string{"a", "c"}, r.domains(1))
	assert.ErrorIs(t, r.tryCreate(tinyRequest("d", "zone-9")), provider.ErrInvalid)

	large := tinyRequest("d", "zone-0")
	large.Preset.MemoryGibibytes = 8
	assert.ErrorIs(t, r.tryCreate(large), provider.ErrNoCapacity, "it would fit without the other machine")
	large.Preset.MemoryGibibytes = 9
	assert.ErrorIs(t, r.tryCreate(large), provider.ErrInvalid, "only the other zone could ever take it")
}

func TestLibvirtFillsItsCapacityAndNoMore(t *testing.T) {
	r := newRack(t, 2)
	r.config(0).Vcpus, r.config(1).MemoryGibibytes = 2, 2
	r.foreignDomain(0, "define", "stopped-stranger")
	refused := 0
	for _, err := range createAtOnce(t, []*libvirt.Provider{r.Provider, r.Provider, r.Provider, r.Provider, r.Provider}, func(i int) string { return fmt.Sprint("node-", i) }) {
		if err != nil {
			require.ErrorIs(t, err, provider.ErrNoCapacity)
			require.ErrorContains(t, err, "it has 0 vCPUs and 6 GiB free")
			refused++
		}
	}
	assert.Equal(t, 2, refused)
	assert.Len(t, r.domains(0), 2)
	assert.Len(t, r.domains(1), 2)

	r.delete(r.domains(1)[0])
	r.create(tinyRequest("successor", ""))
}

func TestLibvirtGivesWayIfAnotherProcessTakesTheSameRoom(t *testing.T) {
	r := newRack(t, 1)
	r.config(0).Vcpus = 1
	r.relays[0].after(procDefine, 1, func() bool {
		r.foreignDomain(0, "define", "rival")
		return true
	})
	require.ErrorIs(t, r.tryCreate(tinyRequest("a", "")), provider.ErrNoCapacity)
	r.hosts[0].virsh(t, "undefine", "rival")
	r.requireEmpty()
}

func TestLibvirtMakesOneMachineWhenProcessesPreferDifferentHypervisors(t *testing.T) {
	r := newRack(t, 2)
	first, second := r.reopen(), r.reopen()
	// While the first has defined its domain and no more, the second can't see that hypervisor, and makes the machine.
	var made provider.Machine
	r.relays[0].after(procDefine, 1, func() bool {
		r.relays[0].down.Store(true)
		defer r.relays[0].down.Store(false)
		var err error
		made, err = second.Create(t.Context(), tinyRequest("a", ""))
		return assert.NoError(t, err)
	})
	machine, err := first.Create(t.Context(), tinyRequest("a", ""))
	require.NoError(t, err)
	assert.Equal(t, made, machine)
	assert.Empty(t, r.domains(0))
	assert.Equal(t, []string{"a"}, r.domains(1))
}

func TestLibvirtMakesOneMachineWhenProcessesRace(t *testing.T) {
	r := newRack(t, 2)
	for round := range 3 {
		name := fmt.Sprint("node-", round)
		// A loser may fail, as any call may. Its repeat must not.
		createAtOnce(t, []*libvirt.Provider{r.reopen(), r.reopen(), r.reopen()}, func(int) string { return name })
		machine := r.create(tinyRequest(name, ""))
		require.Equal(t, []provider.Machine{machine}, r.list())
		require.False(t, machine.Stopped)
		require.Len(t, append(r.domains(0), r.domains(1)...), 1)
		r.delete(name)
		r.requireEmpty()
	}
}

func TestLibvirtPassesOverAHypervisorThatCannotStartTheMachine(t *testing.T) {
	r := newRack(t, 2)
	r.config(0).Bridge = "no-such-bridge"
	r.create(tinyRequest("a", ""))
	assert.Equal(t, []string{"a"}, r.domains(1))

	err := r.tryCreate(tinyRequest("b", "zone-0"))
	assert.ErrorIs(t, err, provider.ErrNoCapacity)
	assert.ErrorContains(t, err, "no-such-bridge")
	r.delete("a")
	r.requireEmpty()
}

func TestLibvirtSaysWhatAHypervisorLacks(t *testing.T) {
	r := newRack(t, 1)
	request := tinyRequest("a", "")
	r.options.Catalog = &v1.Catalog{Images: []*v1.Image{request.Image}, Platforms: []*v1.Platform{{Presets: []*v1.Preset{request.Preset}}}}
	require.NoError(t, r.reopen().Check(t.Context()))
	requireBoth := func(class error, problem string) {
		t.Helper()
		err := r.tryCreate(request)
		require.ErrorIs(t, err, class)
		require.ErrorContains(t, err, problem)
		require.ErrorContains(t, r.Check(t.Context()), problem)
	}

	r.config(0).Bridge, r.config(0).Network = "", "missing"
	requireBoth(provider.ErrInvalid, `it has no network "missing"`)
	request.Image.Id = "missing"
	requireBoth(provider.ErrInvalid, `has no volume "missing"`)
	r.hosts[0].virsh(t, "pool-destroy", "default")
	requireBoth(provider.ErrNoCapacity, `storage pool "default" is not running`)
	r.config(0).Pool = "missing"
	requireBoth(provider.ErrInvalid, `it has no storage pool "missing"`)
	r.requireEmpty()

	r.config(0).SoftwareEmulation, request.Preset.Vcpus = false, 9
	require.ErrorContains(t, r.Check(t.Context()), "it has no KVM")
	require.ErrorContains(t, r.Check(t.Context()), `preset "tiny" is larger than every hypervisor`)
}
