// Package providertest is the contract suite that every provider passes.
package providertest

import (
	"context"
	"crypto/rand"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/drover-project/drover/pkg/provider"
)

// listLag is how far a provider's List may be behind its other calls.
const listLag = time.Minute

// Subject is a provider under test.
type Subject struct {
	// Open returns a provider. A second call returns another for the same machines, as a restarted process would get.
	Open func(t *testing.T) provider.Provider
	// Request is one that the provider can fulfil. The suite sets its name and tags.
	Request provider.Request
	// NoRestart is that of the provider's Traits. The suite then checks that a restart is refused, and changes nothing.
	NoRestart bool

	// The hooks are optional. Each has the world behind the provider act on a machine, and returns once Get shows it.
	// A provider that can report what a hook causes sets it, and the suite then checks the report.

	// Preempt takes the machine back, and leaves it stopped.
	Preempt func(t *testing.T, name string)
	// GiveNotice announces maintenance of the machine's host. The deadline is a whole second, some hours ahead.
	GiveNotice func(t *testing.T, name string, deadline time.Time)
	// WithdrawNotice calls that maintenance off. It needs GiveNotice.
	WithdrawNotice func(t *testing.T, name string)

	// Existing is for a provider.Adopter. It starts a machine that the provider didn't make, and returns what its Node
	// would say of it. Each has a new name, which should not be what the machine is called. The suite deletes the machine
	// if it gets to adopt it.
	Existing func(t *testing.T) provider.Node
}

// Run checks the contract of package provider. It makes at most three machines at a time, and deletes them.
func Run(t *testing.T, subject Subject) {
	tests := map[string]func(*fixture){
		"a repeated create makes one machine":          repeatedCreate,
		"concurrent creates make one machine":          concurrentCreates,
		"a create that timed out is found again":       interruptedCreate,
		"deleting what is gone is no error":            repeatedDelete,
		"a list holds one installation and cluster":    listByTag,
		"a released machine loses its tags, and stays": release,
		"machines outlive the process":                 reopen,
		"a restart keeps the machine":                  restart,
		"a machine that is gone can't be restarted":    restartOfGone,
	}
	if subject.Preempt != nil {
		tests["a preempted machine says so, and can be deleted"] = preemption
	}
	if subject.GiveNotice != nil {
		tests["a restart completes a notice, and the next has another id"] = completedNotice
	}
	if subject.WithdrawNotice != nil {
		require.NotNil(t, subject.GiveNotice, "WithdrawNotice needs GiveNotice")
		tests["a withdrawn notice is gone"] = withdrawnNotice
	}
	if subject.Existing != nil {
		maps.Copy(tests, adoptionTests)
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			test(&fixture{T: t, subject: subject, provider: subject.Open(t), installation: randomName()})
		})
	}
}

type fixture struct {
	*testing.T

	subject      Subject
	provider     provider.Provider
	installation string
}

func randomName() string { return "test-" + strings.ToLower(rand.Text()[:10]) }

func (f *fixture) request() provider.Request {
	request := f.subject.Request
	request.Name = randomName()
	request.Tags = f.tags()
	f.deleteAtEnd(request.Name)
	return request
}

func (f *fixture) tags() provider.Tags {
	return provider.Tags{Installation: f.installation, Cluster: "one", GroupID: "mk8snodegroup-test", Revision: 7}
}

func (f *fixture) deleteAtEnd(name string) {
	f.Cleanup(func() { f.onceItIsUp(func() error { return f.provider.Delete(context.Background(), name) }) })
}

// onceItIsUp repeats a call as the provisioner would, because a machine that is restarting may not take it.
func (f *fixture) onceItIsUp(call func() error) {
	require.EventuallyWithT(f, func(t *assert.CollectT) { require.NoError(t, call()) }, startTime, 250*time.Millisecond)
}

func (f *fixture) create(request provider.Request) provider.Machine {
	machine, err := f.provider.Create(f.Context(), request)
	require.NoError(f, err)
	return machine
}

func (f *fixture) requireListed(want ...provider.Machine) {
	require.EventuallyWithT(f, func(t *assert.CollectT) {
		machines, err := f.provider.List(f.Context(), f.installation, "one")
		require.NoError(t, err)
		require.ElementsMatch(t, want, machines)
	}, listLag, 250*time.Millisecond)
}

func (f *fixture) requireFound(want provider.Machine) {
	found, err := f.provider.Get(f.Context(), want.Name)
	require.NoError(f, err)
	require.Equal(f, want, found)
}

func repeatedCreate(f *fixture) {
	request := f.request()
	first := f.create(request)
	require.NotEmpty(f, first.ProviderID)
	require.Equal(f, provider.Machine{Name: request.Name, ProviderID: first.ProviderID, Tags: request.Tags}, first)
	request.Tags.Revision++
	require.Equal(f, first, f.create(request))
	f.requireFound(first)
	f.requireListed(first)
}

func concurrentCreates(f *fixture) {
	request := f.request()
	var racers errgroup.Group
	machines := make([]provider.Machine, 4)
	for i := range machines {
		racers.Go(func() (err error) {
			machines[i], err = f.provider.Create(f.Context(), request)
			return err
		})
	}
	require.NoError(f, racers.Wait())
	for _, machine := range machines {
		f.requireFound(machine)
	}
	f.requireListed(machines[0])
}

func interruptedCreate(f *fixture) {
	request := f.request()
	ctx, cancel := context.WithCancel(f.Context())
	go cancel()
	_, _ = f.provider.Create(ctx, request)
	f.requireListed(f.create(request))
}

func repeatedDelete(f *fixture) {
	machine := f.create(f.request())
	f.requireListed(machine)
	for range 2 {
		require.NoError(f, f.provider.Delete(f.Context(), machine.Name))
		_, err := f.provider.Get(f.Context(), machine.Name)
		require.ErrorIs(f, err, provider.ErrNotFound)
	}
	require.NoError(f, f.provider.Release(f.Context(), machine.Name))
	f.requireListed()
}

func listByTag(f *fixture) {
	otherCluster, otherInstallation := f.request(), f.request()
	otherCluster.Tags.Cluster = "two"
	otherInstallation.Tags.Installation = randomName()
	f.create(otherCluster)
	f.create(otherInstallation)
	f.requireListed(f.create(f.request()))
}

func release(f *fixture) {
	machine := f.create(f.request())
	f.requireListed(machine)
	for range 2 {
		require.NoError(f, f.provider.Release(f.Context(), machine.Name))
	}
	f.requireListed()
	machine.Tags = provider.Tags{}
	f.requireFound(machine)
}

func reopen(f *fixture) {
	machine := f.create(f.request())
	f.provider = f.subject.Open(f.T)
	f.requireFound(machine)
	f.requireListed(machine)
}
