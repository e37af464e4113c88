package providertest

import (
	"errors"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/pkg/provider"
)

// startTime is how long a machine that is on its way up may still be reported as stopped.
const startTime = 5 * time.Minute

// restart restarts the machine, and waits until it runs again and matches want. If the provider has no restart, it
// checks the refusal instead.
func (f *fixture) restart(want provider.Machine) {
	if f.subject.NoRestart {
		require.ErrorIs(f, f.provider.Restart(f.Context(), want.Name), errors.ErrUnsupported)
		f.requireFound(want)
		return
	}
	f.onceItIsUp(func() error { return f.provider.Restart(f.Context(), want.Name) })
	require.EventuallyWithT(f, func(t *assert.CollectT) {
		found, err := f.provider.Get(f.Context(), want.Name)
		require.NoError(t, err)
		require.Equal(t, want, found)
	}, startTime, 250*time.Millisecond)
}

// giveNotice returns the notice as the provider reports it.
func (f *fixture) giveNotice(machine provider.Machine) provider.Maintenance {
	deadline := time.Now().Add(6 * time.Hour).Truncate(time.Second)
	f.subject.GiveNotice(f.T, machine.Name, deadline)
	found, err := f.provider.Get(f.Context(), machine.Name)
	require.NoError(f, err)
	require.NotEmpty(f, found.Maintenance.ID)
	require.WithinDuration(f, deadline, found.Maintenance.Deadline, 0)
	machine.Maintenance = found.Maintenance
	f.requireFound(machine)
	// Drover learns of notices from the list alone.
	f.requireListed(machine)
	return machine.Maintenance
}

func restart(f *fixture) {
	machine := f.create(f.request())
	if !f.subject.NoRestart {
		// A repeated call may come while the machine is still on its way up.
		require.NoError(f, f.provider.Restart(f.Context(), machine.Name))
	}
	f.restart(machine)
	f.requireListed(machine)
}

func restartOfGone(f *fixture) {
	deleted := f.create(f.request()).Name
	require.NoError(f, f.provider.Delete(f.Context(), deleted))
	for _, name := range []string{deleted, f.request().Name} {
		require.ErrorIs(f, f.provider.Restart(f.Context(), name), provider.ErrNotFound)
		_, err := f.provider.Get(f.Context(), name)
		require.ErrorIs(f, err, provider.ErrNotFound)
	}
}

func preemption(f *fixture) {
	request := f.request()
	machine := f.create(request)
	f.subject.Preempt(f.T, machine.Name)
	machine.Stopped, machine.Preempted = true, true
	f.requireFound(machine)
	f.requireListed(machine)
	require.Equal(f, machine, f.create(request), "a repeated create leaves it as it is")
	require.NoError(f, f.provider.Delete(f.Context(), machine.Name))
	f.requireListed()
}

func completedNotice(f *fixture) {
	machine := f.create(f.request())
	first := f.giveNotice(machine)
	f.provider = f.subject.Open(f.T)
	found, err := f.provider.Get(f.Context(), machine.Name)
	require.NoError(f, err)
	require.Equal(f, first, found.Maintenance, "a notice outlives the process")

	f.restart(machine)
	f.requireListed(machine)
	require.NotEqual(f, first.ID, f.giveNotice(machine).ID)
}

func withdrawnNotice(f *fixture) {
	machine := f.create(f.request())
	f.giveNotice(machine)
	f.subject.WithdrawNotice(f.T, machine.Name)
	f.requireFound(machine)
	f.requireListed(machine)
}
