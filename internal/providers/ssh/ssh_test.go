package ssh_test

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/pkg/provider/providertest"
)

func TestKeepsTheContract(t *testing.T) {
	p := newPool(t, 3)
	providertest.Run(t, providertest.Subject{Open: func(*testing.T) provider.Provider { return p.open() }, Request: request("")})
}

func TestProcessesThatRaceNeverShareAHost(t *testing.T) {
	p := newPool(t, 4)
	var (
		racers sync.WaitGroup
		errs   [10]error
	)
	for i := range errs {
		racers.Go(func() { _, errs[i] = p.create(fmt.Sprint("node-", i)) })
	}
	racers.Wait()
	made := 0
	for _, err := range errs {
		if err == nil {
			made++
		} else {
			assert.ErrorIs(t, err, provider.ErrNoCapacity)
		}
	}
	assert.Equal(t, 4, made)
	for _, h := range p.hosts {
		assert.Equal(t, []string{"reset", "join"}, h.history())
	}
}

func TestAHostIsChosenByPlatformPresetAndZone(t *testing.T) {
	p := newPool(t, 4)
	for _, h := range p.config.GetHosts() {
		h.Zone = "north"
	}
	p.config.Hosts[0].Platform, p.config.Hosts[1].Preset, p.config.Hosts[2].Zone = "other", "other", "south"
	zoned := request("one")
	zoned.Zone = "north"
	machine, err := p.open().Create(t.Context(), zoned)
	require.NoError(t, err)
	assert.Contains(t, machine.ProviderID, p.hosts[3].address)
	zoned.Name = "two"
	_, err = p.open().Create(t.Context(), zoned)
	assert.ErrorIs(t, err, provider.ErrNoCapacity)
	p.mustCreate("two", p.hosts[2])
}

func TestAZoneOrATypeThatNoHostHasIsInvalidUnlessTheRequestHasItsHost(t *testing.T) {
	p := newPool(t, 2)
	p.config.Hosts[0].Zone, p.config.Hosts[1].Zone, p.config.Hosts[1].Preset = "north", "south", "large"
	for wanted, spoil := range map[string]func(*provider.Request){
		"metal small in zone west":  func(r *provider.Request) { r.Zone = "west" },
		"metal small in zone south": func(r *provider.Request) { r.Zone = "south" },
		"metal huge":                func(r *provider.Request) { r.Preset.Name = "huge" },
		"gpu small":                 func(r *provider.Request) { r.Template.Resources.Platform = "gpu" },
	} {
		r := request("one")
		spoil(&r)
		_, err := p.open().Create(t.Context(), r)
		require.ErrorIs(t, err, provider.ErrInvalid)
		assert.ErrorContains(t, err, "the pool has no host of "+wanted+";")
	}

	p.mustCreate("one", p.hosts[0])
	p.config.Hosts[0].Preset = "large"
	p.mustCreate("one", p.hosts[0])
}

func TestASilentHostIsNeverGoneAndIsResetBeforeItServesAgain(t *testing.T) {
	p := newPool(t, 1)
	h := p.hosts[0]
	p.mustCreate("one", h)
	h.with(func() { h.down = true })

	require.ErrorContains(t, p.open().Delete(t.Context(), "one"), "take it out of the inventory")
	machine, err := p.open().Get(t.Context(), "one")
	require.NoError(t, err)
	assert.False(t, machine.Stopped)
	h.with(func() { h.down = false })
	_, err = p.create("two")
	require.ErrorIs(t, err, provider.ErrNoCapacity)

	require.NoError(t, p.open().Delete(t.Context(), "one"))
	p.mustCreate("two", h)
	assert.Equal(t, []string{"reset", "join", "reset", "reset", "join"}, h.history())
}

func TestADeadHostIsLetGoByTakingItOutOfTheInventory(t *testing.T) {
	p := newPool(t, 1)
	h, inventory := p.hosts[0], p.config.GetHosts()
	p.mustCreate("one", h)
	p.config.Hosts = nil
	_, err := p.open().Get(t.Context(), "one")
	require.NoError(t, err, "that alone loses no node")
	require.NoError(t, p.open().Delete(t.Context(), "one"))

	p.config.Hosts = inventory
	_, err = p.create("two")
	assert.ErrorContains(t, err, "reset it by hand")
}

func TestHostsThatCannotBeTrustedArePassedOverUntouched(t *testing.T) {
	p := newPool(t, 5)
	silent, changed, occupied, unknown := p.hosts[0], p.hosts[1], p.hosts[2], startHost(t)
	silent.with(func() { silent.down = true })
	changed.with(func() { _, changed.key = newKey(t) })
	occupied.with(func() { occupied.owner = "a-node-that-an-old-backup-lacks" })
	p.config.Hosts[3].Address = unknown.address

	p.mustCreate("one", p.hosts[4])
	_, err := p.create("two")
	require.ErrorIs(t, err, provider.ErrNoCapacity)
	assert.ErrorContains(t, err, "its host key has changed")
	_, err = p.open().Get(t.Context(), "two")
	require.ErrorIs(t, err, provider.ErrNotFound)
	assert.Regexp(t, "^host .* fails.*\nhost .* has changed.*\nhost .* left alone.*\nhost .* is not in .*$", p.open().Check(t.Context()).Error())
	for _, h := range []*fakeHost{silent, changed, occupied, unknown} {
		assert.Empty(t, h.history())
	}
}

func TestAHostThatCannotJoinIsCleanedAndTriedLast(t *testing.T) {
	p := newPool(t, 2)
	broken, opened := p.hosts[0], p.open()
	broken.with(func() { broken.joinFails = true })
	_, err := opened.Create(t.Context(), request("one"))
	require.ErrorContains(t, err, "join_command exited with 127: no kubelet takes <token>")
	assert.Equal(t, []string{"reset", "join", "reset"}, broken.history())

	machine, err := opened.Create(t.Context(), request("one"))
	require.NoError(t, err)
	assert.Contains(t, machine.ProviderID, p.hosts[1].address)
}

func TestClaimsOfFormatOneOpenAndANewerFormatLosesNoHost(t *testing.T) {
	p := newPool(t, 1)
	p.mustCreate("any", p.hosts[0])
	stored, err := os.ReadFile("testdata/claims-1.json")
	require.NoError(t, err)
	_, err = p.js.Publish(t.Context(), "drover.ssh-hosts.test", stored)
	require.NoError(t, err)
	machines, err := p.open().List(t.Context(), "acme", "prod")
	require.NoError(t, err)
	assert.Equal(t, []provider.Machine{{
		Name: "web-abcde-123456", ProviderID: "ssh://192.0.2.1:22/web-abcde-123456",
		Tags: provider.Tags{Installation: "acme", Cluster: "prod", GroupID: "mk8snodegroup-abc", Revision: 3},
	}}, machines)

	_, err = p.js.Publish(t.Context(), "drover.ssh-hosts.test", []byte(`{"format": 2}`))
	require.NoError(t, err)
	_, err = p.open().Get(t.Context(), "web-abcde-123456")
	assert.ErrorContains(t, err, "not in format 1")
}

func TestVerifyMakesOldClaimsAgreeWithTheHosts(t *testing.T) {
	p := newPool(t, 3)
	reused, freed, silent, opened := p.hosts[0], p.hosts[1], p.hosts[2], p.open()
	p.mustCreate("one", reused)
	p.mustCreate("two", freed)
	p.mustCreate("three", silent)
	reused.with(func() { reused.owner = "four" })
	freed.with(func() { freed.owner = "" })
	silent.with(func() { silent.down = true })
	on := func(h *fakeHost, name string) provider.Machine {
		return provider.Machine{Name: name, ProviderID: "ssh://" + h.address + "/" + name, Tags: provider.Tags{GroupID: "web"}}
	}

	for _, machine := range []provider.Machine{on(reused, "four"), on(reused, "five"), on(freed, "two"), {Name: "three", ProviderID: "other://1"}} {
		require.NoError(t, opened.Verify(t.Context(), machine))
	}
	require.ErrorContains(t, opened.Verify(t.Context(), on(silent, "three")), "take it out of the inventory")
	machines, err := opened.List(t.Context(), "", "")
	require.NoError(t, err)
	assert.ElementsMatch(t, []provider.Machine{on(reused, "four"), {Name: "three", ProviderID: on(silent, "three").ProviderID}}, machines)
	for _, h := range p.hosts {
		assert.Equal(t, []string{"reset", "join"}, h.history())
	}

	require.NoError(t, opened.Release(t.Context(), "four"))
	require.NoError(t, opened.Verify(t.Context(), on(reused, "four")))
	released, err := opened.Get(t.Context(), "four")
	require.NoError(t, err)
	assert.Zero(t, released.Tags)
}
