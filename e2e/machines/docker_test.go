package machines_test

import (
	"context"
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/moby/moby/client"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/e2e/testbed"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/docker"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/pkg/provider/providertest"
)

func openDocker(t *testing.T, host, network string, catalog *v1.Catalog) *docker.Provider {
	p, err := docker.Open(&configv1.DockerProvider{Host: host, Network: network, PodCidr: testbed.PodCIDR}, catalog)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p
}

// dockerRequest returns the provider and a request with a token. Its machine is deleted when the test ends.
func (s *site) dockerRequest(t *testing.T) (*docker.Provider, provider.Request) {
	p, name := openDocker(t, engineHost, nodeNetwork, nil), randomName("machine")
	request := provider.Request{
		Name: name, Tags: provider.Tags{Installation: name, Cluster: "e2e", GroupID: "group", Revision: 1}, Join: s.join(t, name),
		Template: &v1.NodeTemplate{MaxPods: 10}, Image: &v1.Image{Id: nodeImage}, Preset: &v1.Preset{Name: "small", Vcpus: 1, MemoryGibibytes: 1},
	}
	t.Cleanup(func() {
		s.showLogIfFailed(t, name)
		require.NoError(t, p.Delete(context.Background(), name))
	})
	return p, request
}

func TestDockerKeepsTheContract(t *testing.T) {
	t.Parallel()
	_, request := sharedSite(t).dockerRequest(t)
	// The suite's machines have no need to join.
	request.Join = provider.Join{}
	providertest.Run(t, providertest.Subject{
		Request: request,
		Open:    func(t *testing.T) provider.Provider { return openDocker(t, engineHost, nodeNetwork, nil) },
	})
}

// engineThatFails returns the address of a way to the engine on which calls with this ending never arrive.
func engineThatFails(t *testing.T, ending string) string {
	socket := "/run/" + randomName("proxy")
	listener, err := net.Listen("unix", socket)
	require.NoError(t, err)
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "engine" },
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", strings.TrimPrefix(engineHost, "unix://"))
		}},
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, ending) {
			panic(http.ErrAbortHandler)
		}
		proxy.ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return "unix://" + socket
}

func TestDockerCompletesACreateThatDiedBetweenItsSteps(t *testing.T) {
	t.Parallel()
	s := sharedSite(t)
	for _, step := range []string{"archive", "start"} {
		t.Run("before "+step, func(t *testing.T) {
			p, request := s.dockerRequest(t)
			request.Labels = map[string]string{"team": "web"}
			request.Taints = []*v1.NodeTaint{{Key: "dedicated", Value: "web", Effect: v1.NodeTaint_NO_EXECUTE}}
			_, err := openDocker(t, engineThatFails(t, "/"+step), nodeNetwork, nil).Create(t.Context(), request)
			require.Error(t, err)
			require.NotErrorIs(t, err, provider.ErrInvalid)
			half := s.inspect(t, request.Name)
			require.False(t, half.State.Running)
			require.ErrorContains(t, p.Restart(t.Context(), request.Name), "has never run")

			machine, err := p.Create(t.Context(), request)

			require.NoError(t, err)
			assert.False(t, machine.Stopped)
			assert.Equal(t, half.ID, s.inspect(t, request.Name).ID)
			// No provisioner runs, so these are the kubelet's own.
			node := s.awaitReadyNode(t, request.Name)
			assert.Equal(t, machine.ProviderID, node.Spec.ProviderID)
			assert.Subset(t, node.Labels, request.Labels)
			assert.Contains(t, node.Spec.Taints, corev1.Taint{Key: "dedicated", Value: "web", Effect: corev1.TaintEffectNoExecute})
			s.assertTokenHidden(t, request)
		})
	}
}

func (s *site) assertTokenHidden(t *testing.T, request provider.Request) {
	found, err := s.engine.ContainerInspect(t.Context(), request.Name, client.ContainerInspectOptions{})
	require.NoError(t, err)
	shown := string(found.Raw) + s.log(request.Name, "all")
	assert.NotContains(t, shown, request.Join.Token)
	// The join script holds the token in base64, at one of three offsets.
	for offset := range 3 {
		assert.NotContains(t, shown, base64.StdEncoding.EncodeToString([]byte(request.Join.Token[offset:offset+18])))
	}
}

func TestDockerSeesAKillAndRestartsAMachine(t *testing.T) {
	t.Parallel()
	s := sharedSite(t)
	p, request := s.dockerRequest(t)
	machine, err := p.Create(t.Context(), request)
	require.NoError(t, err)
	s.awaitReadyNode(t, request.Name)
	assertIs := func(stopped bool) {
		t.Helper()
		machine.Stopped = stopped
		found, err := p.Get(t.Context(), request.Name)
		require.NoError(t, err)
		assert.Equal(t, machine, found)
		listed, err := p.List(t.Context(), request.Tags.Installation, request.Tags.Cluster)
		require.NoError(t, err)
		assert.Equal(t, []provider.Machine{machine}, listed)
	}

	_, err = s.engine.ContainerKill(t.Context(), request.Name, client.ContainerKillOptions{})
	require.NoError(t, err)
	await(t, "the kill", func() bool { return !s.inspect(t, request.Name).State.Running })
	_, err = p.Create(t.Context(), request)
	require.NoError(t, err)
	assertIs(true)

	require.NoError(t, p.Restart(t.Context(), request.Name))
	assertIs(false)
	started := s.inspect(t, request.Name).State.StartedAt
	require.NoError(t, p.Restart(t.Context(), request.Name))
	assertIs(false)
	assert.NotEqual(t, started, s.inspect(t, request.Name).State.StartedAt)

	require.NoError(t, p.Release(t.Context(), request.Name))
	assert.True(t, s.inspect(t, request.Name+"_released").State.Running)
	var racers errgroup.Group
	for range 3 {
		racers.Go(func() error { return p.Delete(t.Context(), request.Name) })
	}
	require.NoError(t, racers.Wait())
	assert.Empty(t, s.volumes(t, "dev.drover.node="+request.Name))
	assert.ErrorIs(t, p.Restart(t.Context(), request.Name), provider.ErrNotFound)
}

func TestDockerTakesNoOtherContainerForAMachine(t *testing.T) {
	t.Parallel()
	s := sharedSite(t)
	p, request := s.dockerRequest(t)
	other, err := s.engine.ContainerCreate(t.Context(), client.ContainerCreateOptions{Name: request.Name, Image: pauseImage})
	require.NoError(t, err)

	machine, err := p.Create(t.Context(), request)
	require.NoError(t, err)
	assert.Zero(t, machine.Tags)
	require.NoError(t, p.Release(t.Context(), request.Name))
	_, err = p.Get(t.Context(), other.ID[:12])
	assert.ErrorIs(t, err, provider.ErrNotFound)
	require.NoError(t, p.Delete(t.Context(), other.ID[:12]))

	assert.EqualValues(t, "created", s.inspect(t, request.Name).State.Status)
}

func TestDockerSaysWhatItLacksAndMakesNothing(t *testing.T) {
	t.Parallel()
	p, request := sharedSite(t).dockerRequest(t)
	request.Image, request.Preset = &v1.Image{Id: "absent:1"}, &v1.Preset{Name: "huge", Vcpus: 9999, MemoryGibibytes: 1}
	catalog := &v1.Catalog{Images: []*v1.Image{request.Image}, Platforms: []*v1.Platform{{Presets: []*v1.Preset{request.Preset}}}}
	lacking := openDocker(t, engineHost, "absent", catalog)

	_, err := lacking.Create(t.Context(), request)
	assert.ErrorIs(t, err, provider.ErrInvalid)
	for _, cause := range []string{`no network "absent"`, `no image "absent:1"`, `preset "huge" has 9999 vCPUs`} {
		assert.ErrorContains(t, err, cause)
		assert.ErrorContains(t, lacking.Check(t.Context()), cause)
	}
	_, err = p.Get(t.Context(), request.Name)
	assert.ErrorIs(t, err, provider.ErrNotFound)
	assert.ErrorContains(t, openDocker(t, engineHost, "host", nil).Check(t.Context()), "use a bridge network")

	away := openDocker(t, "unix://"+t.TempDir()+"/s", nodeNetwork, nil)
	assert.ErrorContains(t, away.Check(t.Context()), "doesn't answer")
	_, err = away.Get(t.Context(), request.Name)
	require.Error(t, err)
	assert.NotErrorIs(t, err, provider.ErrNotFound)
	assert.Error(t, away.Delete(t.Context(), request.Name))
}
