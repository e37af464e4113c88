package api_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"connectrpc.com/connect"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/config"
	"github.com/drover-project/drover/internal/engine/view"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube/memory"
	"github.com/drover-project/drover/internal/platform/access"
	"github.com/drover-project/drover/internal/providers/sim"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/natsembed"
	"github.com/drover-project/drover/internal/store/secrets"
	"github.com/drover-project/drover/internal/store/status"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
	"github.com/drover-project/drover/services/api"
)

func TestMain(m *testing.M) {
	slog.SetLogLoggerLevel(slog.LevelError + 1)
	m.Run()
}

// site is a log in real NATS with the clusters prod and lab. No other service runs, so groups stay as the api left them.
type site struct {
	*testing.T

	options    api.Options
	log        *eventlog.Log
	js         jetstream.JetStream
	tokensFile string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{T: t, tokensFile: filepath.Join(t.TempDir(), "tokens.yaml")}
	server, err := natsembed.Start(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Close)
	conn, err := server.Connect()
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	s.js, err = jetstream.New(conn)
	require.NoError(t, err)
	s.log, err = eventlog.Open(t.Context(), s.js, eventlog.Options{Installation: "test", Replicas: 1})
	require.NoError(t, err)
	cluster, err := memory.New(t.Context(), memory.Options{})
	require.NoError(t, err)
	machines, err := sim.Open(t.Context(), sim.Options{Dir: t.TempDir(), Cluster: cluster})
	require.NoError(t, err)

	settings := &configv1.Config{Installation: "test", DefaultCluster: "prod", Clusters: []*configv1.Cluster{{Name: "prod"}, {Name: "lab"}}}
	config.FillDefaults(settings)
	s.options = api.Options{
		Config: settings, Log: s.log, Status: &status.Memory{}, Clusters: map[string]api.Cluster{},
		Sim: &api.Sim{Provider: machines, Cluster: cluster},
	}
	s.useKeys(s.newKey())
	for _, c := range settings.GetClusters() {
		s.options.Clusters[c.GetName()] = api.Cluster{Config: c, Kube: cluster, Traits: sim.Traits}
	}
	return s
}

func (s *site) newKey() secrets.Key {
	file := filepath.Join(s.TempDir(), "key")
	require.NoError(s, os.WriteFile(file, []byte(secrets.GenerateKey()), 0o600))
	key, err := secrets.ReadKey(file)
	require.NoError(s, err)
	return key
}

// useKeys applies to the replicas that start after it.
func (s *site) useKeys(keys ...secrets.Key) {
	var err error
	s.options.Secrets, err = secrets.Open(s.Context(), s.js, keys, 1)
	require.NoError(s, err)
}

// token makes one. The replicas that start after the first require them.
func (s *site) token(name string, role configv1.Token_Role, clusters ...string) string {
	token, err := access.Create(s.tokensFile, name, role, clusters)
	require.NoError(s, err)
	s.options.Authenticate, err = access.Open(s.tokensFile)
	require.NoError(s, err)
	return token
}

type replica struct {
	*site
	*client.Client

	url  string
	http *http.Client
}

func (s *site) replica() *replica { return s.replicaOn(s.log) }

func (s *site) replicaOn(log view.Log) *replica {
	options := s.options
	options.View = view.New(log)
	go func() { _ = options.View.Follow(s.Context()) }()
	server := httptest.NewUnstartedServer(api.New(options))
	server.EnableHTTP2 = true
	server.StartTLS()
	s.Cleanup(server.Close)
	return (&replica{site: s, url: server.URL, http: server.Client()}).as("")
}

func (r *replica) as(token string) *replica {
	c, err := client.New(r.url, client.WithToken(token), client.WithHTTPClient(r.http))
	require.NoError(r, err)
	return &replica{site: r.site, Client: c, url: r.url, http: r.http}
}

func smallSpec(nodes int64) *v1.NodeGroupSpec {
	return &v1.NodeGroupSpec{
		Size:     &v1.NodeGroupSpec_FixedNodeCount{FixedNodeCount: nodes},
		Template: &v1.NodeTemplate{Resources: &v1.ResourcesSpec{Platform: "cpu-e2", Size: &v1.ResourcesSpec_Preset{Preset: "4vcpu-16gb"}}},
	}
}

func named(name string, spec *v1.NodeGroupSpec) *v1.NodeGroup {
	return &v1.NodeGroup{Metadata: &v1.ResourceMetadata{Name: name}, Spec: spec}
}

func creation(name string) *v1.CreateNodeGroupRequest {
	return &v1.CreateNodeGroupRequest{Metadata: &v1.ResourceMetadata{Name: name}, Spec: smallSpec(1)}
}

func (r *replica) apply(groups ...*v1.NodeGroup) *v1.ApplyResult {
	r.Helper()
	response, err := r.NodeGroups.Apply(r.Context(), &v1.ApplyRequest{NodeGroups: groups})
	require.NoError(r, err)
	return response.GetItems()[0]
}

func (r *replica) get(name string) *v1.NodeGroup {
	r.Helper()
	g, err := r.NodeGroups.GetByName(r.Context(), &v1.GetByNameRequest{Name: name})
	require.NoError(r, err)
	return g
}

func (s *site) commitCount() uint64 {
	head, err := s.log.Head(s.Context())
	require.NoError(s, err)
	return head.Last
}

func (s *site) withHeader(name, value string) context.Context {
	ctx, call := connect.NewClientContext(s.Context())
	call.RequestHeader().Set(name, value)
	return ctx
}

// fails checks the error of a call.
func (s *site) fails(code connect.Code, text string) func(any, error) {
	return func(_ any, err error) {
		s.Helper()
		assert.Equal(s, code, connect.CodeOf(err), err)
		assert.ErrorContains(s, err, text)
	}
}
