package nebius_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	"github.com/drover-project/drover/internal/providers/nebius"
	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/pkg/provider/providertest"
)

func TestContract(t *testing.T) {
	for name, request := range map[string]provider.Request{"regular": requestFor(""), "preemptible": preemptibleRequest("")} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			providertest.Run(t, providertest.Subject{
				Request: request, Open: func(*testing.T) provider.Provider { return w.reopen() },
				Existing: func(*testing.T) provider.Node { return w.existingNode() },
			})
			assert.Empty(t, w.cloud.Names())
			assert.Empty(t, w.cloud.Disks())
		})
	}
}

func TestOverTLSOnlyATrustedServerGetsAnything(t *testing.T) {
	for _, overHTTP := range []bool{false, true} {
		w := worldOn(t, nebiustest.Start(t, nebiustest.Options{TLS: true}))
		if overHTTP {
			w.settings.TokenUrl = w.cloud.TokenURL
		}
		w.reopen()
		require.ErrorContains(t, w.tryCreate("node-a"), "certificate")
		assert.Empty(t, w.cloud.Calls(exchange))

		w.trusted = w.cloud.Certificate
		w.reopen()
		machine := w.create(requestFor("node-a"))
		assert.Equal(t, w.providerID("node-a"), machine.ProviderID)
	}
}

func TestEveryServiceIsBesideTheEndpoint(t *testing.T) {
	published := []string{"compute.api.nebius.cloud:443", "tokens.iam.api.nebius.cloud:443", "api.calculator.billing-data-plane.api.nebius.cloud:443"}
	for endpoint, want := range map[string][]string{
		nebius.Defaults.GetNebius().GetEndpoint(): published,
		"https://compute.api.nebius.cloud/":       published,
		"https://compute.eu.test:8443":            {"compute.eu.test:8443", "tokens.iam.eu.test:8443", "api.calculator.billing-data-plane.eu.test:8443"},
		"https://gateway.test":                    slices.Repeat([]string{"gateway.test:443"}, 3),
		"http://[::1]":                            slices.Repeat([]string{"[::1]:80"}, 3),
	} {
		assert.Equal(t, want, nebius.Addresses(endpoint), endpoint)
	}
}

func TestListsReadEveryPageOfInstancesAndNotices(t *testing.T) {
	w := newWorld(t)
	var want []provider.Machine
	for i := range 3*nebiustest.PageSize + 1 {
		machine := w.create(requestFor(fmt.Sprint("node-", i)))
		if i > 0 {
			machine.Maintenance.Deadline = time.Date(2030, 1, i, 0, 0, 0, 0, time.UTC)
		}
		machine.Maintenance.ID = w.cloud.Announce(machine.Name, machine.Maintenance.Deadline)
		want = append(want, machine)
	}

	before := len(w.cloud.Calls(list))
	assert.Equal(t, 2, before, "only the first create lists the project")
	assert.Equal(t, want, w.list())
	assert.Len(t, w.cloud.Calls(list), before+5)
	assert.Len(t, w.cloud.Calls(listActive), 5)
	assert.Equal(t, want[6], w.get("node-6"))
}

func TestAListThatBreaksOffIsAnErrorAndNotAShorterList(t *testing.T) {
	for _, method := range []string{list, listActive} {
		w := newWorld(t)
		for _, name := range []string{"node-a", "node-b", "node-c"} {
			w.cloud.Announce(w.create(requestFor(name)).Name, time.Time{})
		}
		w.cloud.Inject(method, fault{}, fault{}, fault{Refuse: nebiustest.Denied()})
		machines, err := w.List(t.Context(), "test", "one")
		requireClass(t, nil, err)
		assert.Empty(t, machines)
	}
}

func TestAMachineWhoseStateIsUnknownIsNeverGone(t *testing.T) {
	for name, refusal := range map[string]*nebiustest.Error{
		"no permission":   nebiustest.Denied(),
		"no login":        {Code: connect.CodeUnauthenticated},
		"no project":      nebiustest.NotFound(nebiustest.Project),
		"a hidden denial": {Code: connect.CodeNotFound, Detail: nebiustest.Denied().Detail},
		"an outage":       {Code: connect.CodeUnavailable},
		"another API":     {Code: connect.CodeUnimplemented},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.create(requestFor("node-a"))
			w.cloud.Inject(getByName, slices.Repeat([]fault{{Refuse: refusal}}, 100)...)

			_, err := w.Get(t.Context(), "node-a")
			requireClass(t, nil, err)
			requireClass(t, nil, w.tryCreate("node-a"))
			for _, call := range []func(context.Context, string) error{w.Delete, w.Restart, w.Release} {
				requireClass(t, nil, call(t.Context(), "node-a"))
			}
		})
	}
}

func TestOnlyAStoppedPreemptibleInstanceIsPreempted(t *testing.T) {
	w := newWorld(t)
	w.create(requestFor("regular"))
	w.create(preemptibleRequest("cheap"))
	for state, want := range map[computev1.InstanceStatus_InstanceState]struct{ stopped, preempted bool }{
		computev1.InstanceStatus_RUNNING: {}, computev1.InstanceStatus_STOPPING: {}, computev1.InstanceStatus_STARTING: {}, 99: {},
		computev1.InstanceStatus_STOPPED: {true, true}, computev1.InstanceStatus_ERROR: {stopped: true},
	} {
		w.cloud.SetState("regular", state)
		w.cloud.SetState("cheap", state)
		regular, cheap := w.get("regular"), w.get("cheap")
		assert.Equal(t, []bool{want.stopped, false, want.stopped, want.preempted}, []bool{regular.Stopped, regular.Preempted, cheap.Stopped, cheap.Preempted}, state)
		assert.Equal(t, []provider.Machine{regular, cheap}, w.list(), state)
	}
}

func TestCheckNamesAllThatTheCatalogHasAndComputeLacks(t *testing.T) {
	w := newWorld(t)
	w.catalog = &v1.Catalog{
		Platforms: []*v1.Platform{{Name: nebiustest.Platform, Presets: []*v1.Preset{{Name: nebiustest.Presets[0]}}}},
		Images:    []*v1.Image{{Id: nebiustest.Image}, {Id: "family/kube-node"}, {Id: "family/project-test/kube-node"}},
	}
	require.NoError(t, w.reopen().Check(t.Context()))

	w.catalog.Platforms[0].Presets[0].Name = "huge"
	w.catalog.Platforms = append(w.catalog.Platforms, &v1.Platform{Name: "abacus"})
	w.catalog.Images = append(w.catalog.Images, &v1.Image{Id: "computeimage-old"}, &v1.Image{Id: "computeimage-old"}, &v1.Image{Id: "family/project-b/kube-node"})
	w.cloud.Inject(listActive, fault{Refuse: nebiustest.Internal().Retry(commonv1.ServiceError_NOTHING)})
	require.EqualError(t, w.Check(t.Context()), `list the maintenance events of project-test: Internal: something broke: request-1
the platform cpu-d3 has no preset huge; use one of [4vcpu-16gb 8vcpu-32gb] in the catalog
the platform abacus does not exist for project-test; correct it in the catalog
the image computeimage-old does not exist for project-test; correct it in the catalog
the image family/project-b/kube-node does not exist for project-test; correct it in the catalog`)

	w.settings.ProjectId = "project-b"
	require.ErrorContains(t, w.reopen().Check(t.Context()), "check endpoint and project_id")
	assert.Empty(t, w.cloud.Calls(create))
}

func TestCheckListsThePlatformsThatTheCatalogLeavesOut(t *testing.T) {
	w := newWorld(t)
	w.catalog = &v1.Catalog{Images: []*v1.Image{{Id: nebiustest.Image}}}
	require.NoError(t, w.reopen().Check(t.Context()))

	w.cloud.Inject(listPlatforms, fault{Refuse: nebiustest.Denied()})
	require.ErrorContains(t, w.Check(t.Context()), "list the platforms of project-test")
}
