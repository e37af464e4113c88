package awstest_test

import (
	"context"
	"errors"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/awstest"
	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/providers/aws"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func TestMain(m *testing.M) {
	for _, variable := range testbed.LoopbackOnly {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value)
	}
	testbed.Main(m)
}

const installation, token = "acme", "abcdef.0123456789abcdef"

var tags = provider.Tags{Installation: installation, Cluster: "prod", GroupID: "mk8snodegroup-web", Revision: 3}

type fixture struct {
	*testing.T
	*awstest.Cloud

	provider *aws.Provider
}

func start(t *testing.T) *fixture {
	t.Parallel()
	f := &fixture{T: t, Cloud: awstest.Start(t, nil)}
	f.reopen()
	require.Empty(t, f.list())
	return f
}

// reopen is a restart of the provisioner.
func (f *fixture) reopen() {
	var err error
	f.provider, err = aws.Open(f.Context(), aws.Options{Config: f.Settings, Installation: installation, Images: []*v1.Image{{Id: awstest.Image}}, Pace: time.Millisecond})
	require.NoError(f, err)
}

func request(name string, edits ...func(*provider.Request)) provider.Request {
	r := provider.Request{
		Name: name, Tags: tags, Image: &v1.Image{Id: awstest.Image, KubernetesVersion: "1.34.1"},
		Template: &v1.NodeTemplate{Resources: &v1.ResourcesSpec{Platform: "m6i.large"}, MaxPods: 110},
		Join:     provider.Join{APIServer: "https://127.0.0.1:6443", CA: "PEM", Token: token},
	}
	for _, edit := range edits {
		edit(&r)
	}
	return r
}

func spot(r *provider.Request) { r.Template.Preemptible = &v1.PreemptibleSpec{} }

// create returns the id of the instance.
func (f *fixture) create(name string, edits ...func(*provider.Request)) string {
	machine, err := f.provider.Create(f.Context(), request(name, edits...))
	require.NoError(f, err)
	return path.Base(machine.ProviderID)
}

func (f *fixture) tryCreate(name string, edits ...func(*provider.Request)) error {
	_, err := f.provider.Create(f.Context(), request(name, edits...))
	require.Error(f, err)
	require.NotContains(f, err.Error(), strings.Split(token, ".")[1])
	return err
}

func (f *fixture) get(name string) provider.Machine {
	machine, err := f.provider.Get(f.Context(), name)
	require.NoError(f, err)
	return machine
}

func (f *fixture) idOf(name string) string { return path.Base(f.get(name).ProviderID) }

func (f *fixture) list() []provider.Machine {
	machines, err := f.provider.List(f.Context(), installation, tags.Cluster)
	require.NoError(f, err)
	return machines
}

func (f *fixture) await(what string, holds func() bool) {
	testbed.Await(f, what, func(context.Context) error {
		if !holds() {
			return errors.New("not yet")
		}
		return nil
	})
}
