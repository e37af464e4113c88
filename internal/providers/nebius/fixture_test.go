package nebius_test

import (
	"context"
	"crypto/x509"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/nebius"
	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	getByName    = "InstanceService/GetByName"
	list         = "InstanceService/List"
	create       = "InstanceService/Create"
	update       = "InstanceService/Update"
	remove       = "InstanceService/Delete"
	start        = "InstanceService/Start"
	stop         = "InstanceService/Stop"
	getOperation = "OperationService/Get"
	listActive   = "MaintenanceService/ListActive"
	exchange     = "Exchange"

	joinToken = "abcdef.0123456789abcdef"
)

type fault = nebiustest.Fault

// world is a provider, and the server that it calls.
type world struct {
	*nebius.Provider

	t        *testing.T
	cloud    *nebiustest.Server
	key      nebiustest.Key
	settings *configv1.NebiusProvider
	catalog  *v1.Catalog
	trusted  *x509.Certificate
}

func newWorld(t *testing.T) *world { return worldOn(t, nebiustest.Start(t, nebiustest.Options{})) }

func worldOn(t *testing.T, cloud *nebiustest.Server) *world {
	w := &world{t: t, cloud: cloud, key: cloud.NewKey(t)}
	w.settings = &configv1.NebiusProvider{ProjectId: nebiustest.Project, Endpoint: cloud.URL, CredentialsFile: w.key.CredentialsFile}
	w.reopen()
	return w
}

// reopen is what a restart of the process does.
func (w *world) reopen() *nebius.Provider {
	opened, err := nebius.OpenInAHurry(proto.CloneOf(w.settings), w.catalog, w.trusted)
	require.NoError(w.t, err)
	w.t.Cleanup(opened.Close)
	w.Provider = opened
	return opened
}

func requestFor(name string) provider.Request {
	return provider.Request{
		Name: name,
		Tags: provider.Tags{Installation: "test", Cluster: "one", GroupID: "mk8snodegroup-test", Revision: 1},
		Template: &v1.NodeTemplate{
			Resources:         &v1.ResourcesSpec{Platform: nebiustest.Platform, Size: &v1.ResourcesSpec_Preset{Preset: nebiustest.Presets[0]}},
			NetworkInterfaces: []*v1.NetworkInterfaceTemplate{{SubnetId: nebiustest.Subnet}},
			MaxPods:           110,
		},
		Image: &v1.Image{Id: nebiustest.Image},
		Join:  provider.Join{APIServer: "https://127.0.0.1:6443", CA: "an authority", Token: joinToken},
	}
}

func preemptibleRequest(name string) provider.Request {
	request := requestFor(name)
	request.Template.Preemptible = &v1.PreemptibleSpec{}
	return request
}

func (w *world) create(request provider.Request) provider.Machine {
	w.t.Helper()
	machine, err := w.Create(w.t.Context(), request)
	require.NoError(w.t, err)
	return machine
}

func (w *world) tryCreate(name string) error {
	_, err := w.Create(w.t.Context(), requestFor(name))
	return err
}

func (w *world) get(name string) provider.Machine {
	w.t.Helper()
	machine, err := w.Get(w.t.Context(), name)
	require.NoError(w.t, err)
	return machine
}

func (w *world) list() []provider.Machine {
	w.t.Helper()
	machines, err := w.List(w.t.Context(), "test", "one")
	require.NoError(w.t, err)
	return machines
}

func (w *world) providerID(name string) string {
	return "nebius://" + w.cloud.Instance(name).GetMetadata().GetId()
}

func (w *world) state(name string) computev1.InstanceStatus_InstanceState {
	return w.cloud.Instance(name).GetStatus().GetState()
}

// awaitCalls waits until the server has had so many more calls of a method.
func (w *world) awaitCalls(method string, more int) {
	w.t.Helper()
	want := len(w.cloud.Calls(method)) + more
	require.Eventually(w.t, func() bool { return len(w.cloud.Calls(method)) >= want }, time.Minute, time.Millisecond)
}

// abandon gives up on some work while its first operation runs, and leaves operations held.
func (w *world) abandon(work func(context.Context) error) {
	w.t.Helper()
	w.cloud.Hold(true)
	ctx, cancel := context.WithCancel(w.t.Context())
	ended := make(chan error)
	go func() { ended <- work(ctx) }()
	w.awaitCalls(getOperation, 1)
	cancel()
	err := <-ended
	require.ErrorIs(w.t, err, context.Canceled)
	requireClass(w.t, nil, err)
}

// requireClass checks that an error is of this class and of no other. Nil stands for a passing one.
func requireClass(t *testing.T, want, err error) {
	t.Helper()
	require.Error(t, err)
	for _, class := range []error{provider.ErrNotFound, provider.ErrQuota, provider.ErrNoCapacity, provider.ErrInvalid} {
		if errors.Is(want, class) {
			require.ErrorIs(t, err, class)
		} else {
			require.NotErrorIs(t, err, class)
		}
	}
}
