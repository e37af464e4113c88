package e2e_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/services"
)

const clusterName = "e2e"

var serviceNames = services.Names()

// installation is one Drover with a NATS and a Redis of its own, and the user of its one group.
type installation struct {
	*user
	*tenant

	t           *testing.T
	nats, redis *testbed.Server
	dir         string
	services    map[string]*replica
}

// install starts every service on the shared control plane. Each setting is a line of the cluster's configuration.
func install(t *testing.T, settings ...string) *installation {
	t.Helper()
	d := configure(t, newTenant(t, testbed.SharedControlPlane(t)), testbed.StartNATS(t), testbed.StartRedis(t), settings...)
	d.bringUp()
	return d
}

func configure(t *testing.T, cluster *tenant, nats, redis *testbed.Server, settings ...string) *installation {
	t.Helper()
	d := &installation{user: &user{t: t, group: cluster.name}, tenant: cluster, t: t, nats: nats, redis: redis, dir: t.TempDir()}
	require.NoError(t, os.WriteFile(filepath.Join(d.dir, "drover.yaml"), fmt.Appendf(nil, `
installation: %s
nats: {url: %q, lease_ttl: 3s}
redis: {url: %q}
clusters:
  - name: %s
    kubeconfig: %q
    provider: {sim: {state_dir: sim, boot_time: 0.3s}}
    %s
`, cluster.name, nats.URL, redis.URL, clusterName, cluster.plane.Kubeconfig, strings.Join(settings, "\n    ")), 0o600))
	return d
}

// configureReplicated is configure for three NATS servers that run.
func configureReplicated(t *testing.T, cluster *tenant, servers []*testbed.Server) *installation {
	t.Helper()
	d := configure(t, cluster, &testbed.Server{URL: urlsOf(servers)}, testbed.StartRedis(t))
	replaceInFile(t, filepath.Join(d.dir, "drover.yaml"), "lease_ttl", "replicas: 3, lease_ttl")
	return d
}

// configWith returns the path of a copy of the configuration, with these replacements.
func (d *installation) configWith(replacements ...string) string {
	d.t.Helper()
	text, err := os.ReadFile(filepath.Join(d.dir, "drover.yaml"))
	require.NoError(d.t, err)
	file := filepath.Join(d.dir, rand.Text()+".yaml")
	require.NoError(d.t, os.WriteFile(file, []byte(strings.NewReplacer(replacements...).Replace(string(text))), 0o600))
	return file
}

// restartWith replaces a service's process with one whose configuration has these replacements.
func (d *installation) restartWith(service string, replacements ...string) {
	d.t.Helper()
	r := d.services[service]
	require.Zero(d.t, r.Terminate(d.t))
	r.args = []string{"serve", service, "--config", d.configWith(replacements...)}
	r.start()
}

// bringUp starts every service, and waits until all are ready.
func (d *installation) bringUp() {
	d.t.Helper()
	d.use(d.startReplicas())
	d.awaitReady(serviceNames...)
}

// startReplicas starts one more process of each service.
func (d *installation) startReplicas() map[string]*replica {
	d.t.Helper()
	replicas := map[string]*replica{}
	for _, name := range serviceNames {
		replicas[name] = startReplica(d.t, "serve", name, "--config", filepath.Join(d.dir, "drover.yaml"))
	}
	return replicas
}

// use makes these the replicas that the test talks to.
func (d *installation) use(replicas map[string]*replica) {
	d.services, d.server = replicas, replicas["api"].url()
}

func (d *installation) awaitReady(services ...string) {
	d.t.Helper()
	for _, name := range services {
		d.services[name].await("/readyz")
	}
}

// replica is a process that listens, and that can be started again on the same address.
type replica struct {
	*testbed.Process

	t       *testing.T
	args    []string
	address string
}

func startReplica(t *testing.T, args ...string) *replica {
	t.Helper()
	r := &replica{t: t, args: args, address: testbed.FreeAddress(t)}
	r.start()
	return r
}

func (r *replica) start() {
	r.t.Helper()
	r.Process = startDrover(r.t, append(r.args, "--listen", r.address)...)
}

func (r *replica) url() string { return "http://" + r.address }

// probe returns the status and the body of a GET, or 0 and the error.
func (r *replica) probe(path string) (int, string) {
	response, err := (&http.Client{Timeout: testbed.Patience}).Get(r.url() + path)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

func (r *replica) await(path string) {
	r.t.Helper()
	testbed.Await(r.t, fmt.Sprint(path, " of ", r.args[:2]), func(context.Context) error {
		if status, body := r.probe(path); status != http.StatusOK {
			return fmt.Errorf("status %d: %s", status, body)
		}
		return nil
	}, r.Process)
}

// awaitUnready waits until /readyz fails with this text.
func (r *replica) awaitUnready(text string) {
	r.t.Helper()
	testbed.Await(r.t, fmt.Sprintf("%v to say %q", r.args[:2], text), func(context.Context) error {
		if status, body := r.probe("/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(body, text) {
			return fmt.Errorf("status %d: %s", status, body)
		}
		return nil
	}, r.Process)
}

func (r *replica) awaitOutput(text string) {
	r.t.Helper()
	awaitTrue(r.t, fmt.Sprintf("%v to log %q", r.args[:2], text), func() bool { return strings.Contains(r.Output(), text) })
}

func jetStreamOf(t *testing.T, url string) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(url, nats.MaxReconnects(-1))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	return js
}

func replaceInFile(t *testing.T, path, old, replacement string) {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(text), old)
	require.NoError(t, os.WriteFile(path, bytes.Replace(text, []byte(old), []byte(replacement), 1), 0o600))
}

func redisClient(t *testing.T, server *testbed.Server) *redis.Client {
	t.Helper()
	options, err := redis.ParseURL(server.URL)
	require.NoError(t, err)
	client := redis.NewClient(options)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}
