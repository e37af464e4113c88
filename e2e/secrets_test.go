package e2e_test

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/e2e/testbed"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const sshKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"

// marker is letters and digits, so that escaping for JSON, YAML, a URL or a log line leaves it as it is.
type marker string

// in reports whether text has the marker: plain, in hex, or in base64 at any offset.
func (m marker) in(text string) bool {
	forms := []string{string(m), hex.EncodeToString([]byte(m))}
	for offset := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(m[offset:offset+(len(m)-offset)/3*3])))
	}
	return slices.ContainsFunc(forms, func(form string) bool { return strings.Contains(text, form) })
}

// guarded is an installation with tokens and a key, whose services log at debug level.
type guarded struct {
	*installation

	viewer                     *user
	operatorToken, viewerToken string
	baseConfig                 string
}

// configureGuarded starts no service. Each setting is a line of the cluster's configuration.
func configureGuarded(t *testing.T, settings ...string) *guarded {
	cluster := newTenant(t, testbed.SharedControlPlane(t))
	d := &guarded{installation: configure(t, cluster, testbed.StartNATS(t), testbed.StartRedis(t), settings...)}
	base, err := os.ReadFile(d.path("drover.yaml"))
	require.NoError(t, err)
	d.baseConfig = string(base) + "api: {tokens_file: tokens.yaml}\n"
	d.operatorToken = newToken(t, d.path("tokens.yaml"), "owner", "operator", clusterName)
	d.env = []string{"DROVER_TOKEN=" + d.operatorToken}
	d.newKey("old.key")
	d.configureKeys("old.key")
	return d
}

func installGuarded(t *testing.T) *guarded {
	d := configureGuarded(t, "machines: {settle_time: 1s}")
	d.viewerToken = newToken(t, d.path("tokens.yaml"), "reader", "viewer", clusterName)
	replicas := map[string]*replica{}
	for _, name := range serviceNames {
		replicas[name] = startReplica(t, "serve", name, "--log-level=debug", "--config", d.path("drover.yaml"))
	}
	d.use(replicas)
	d.awaitReady(serviceNames...)
	d.viewer = d.with("DROVER_TOKEN=" + d.viewerToken)
	return d
}

func (d *guarded) path(name string) string { return filepath.Join(d.dir, name) }

func (d *guarded) newKey(name string) {
	require.NoError(d.t, os.WriteFile(d.path(name), []byte(administer(d.t, "secrets", "new-key")), 0o600))
}

// configureKeys restarts the two services that read the keys, if they run.
func (d *guarded) configureKeys(keyFiles string) {
	require.NoError(d.t, os.WriteFile(d.path("drover.yaml"), []byte(d.baseConfig+"secrets: {key_files: ["+keyFiles+"]}\n"), 0o600))
	for _, name := range []string{"api", "provisioner"} {
		if service := d.services[name]; service != nil {
			require.Zero(d.t, service.Terminate(d.t))
			service.start()
			d.awaitReady(name)
		}
	}
}

// groupFile has further lines of the spec at its end.
func (d *guarded) groupFile(nodes int, userData string, lines ...string) string {
	return d.file(fmt.Sprintf(`
metadata: {name: %s}
spec:
  fixed_node_count: %d
  template:
    resources: {platform: cpu-d3, preset: 4vcpu-16gb}
    cloud_init_user_data: %q
  %s
`, d.group, nodes, userData, strings.Join(lines, "\n  ")))
}

func (d *guarded) rollOut(file string) string {
	d.t.Helper()
	return d.run("apply", "-f", file, "--wait", "--timeout", rolloutTimeout)
}

func (d *guarded) userData() string { return d.get().GetSpec().GetTemplate().GetCloudInitUserData() }

func filesIn(t *testing.T, dir string) string {
	var all strings.Builder
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var text []byte
			text, err = os.ReadFile(path)
			all.Write(text)
		}
		if os.IsNotExist(err) {
			return nil
		}
		return err
	}))
	return all.String()
}

// viewersAnswers returns the answer or the error of each call of the group's and the operations' services, in JSON.
func (d *guarded) viewersAnswers() string {
	g, node := d.viewer.get(), d.viewer.nodeNames()[0]
	id := g.GetMetadata().GetId()
	var all strings.Builder
	post := func(method, request string) {
		call, err := http.NewRequestWithContext(d.t.Context(), http.MethodPost, d.server+"/drover.v1."+method, strings.NewReader(request))
		require.NoError(d.t, err)
		call.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + d.viewerToken}}
		response, err := http.DefaultClient.Do(call)
		require.NoError(d.t, err)
		defer response.Body.Close()
		_, err = io.Copy(&all, response.Body)
		require.NoError(d.t, err)
	}
	methods := v1.File_drover_v1_node_group_service_proto.Services().ByName("NodeGroupService").Methods()
	for i := range methods.Len() {
		for _, request := range []string{`{}`, `{"id": "` + id + `"}`, `{"name": "` + d.group + `"}`, `{"name": "` + node + `"}`} {
			post("NodeGroupService/"+string(methods.Get(i).Name()), request)
		}
	}
	post("OperationService/List", `{"resource_id": "`+id+`"}`)
	for _, args := range [][]string{{"get", "-o", "yaml"}, {"describe", d.group}, {"events", d.group, "-o", "json"}, {"rollout", "status", d.group, "-o", "json"}} {
		all.WriteString(d.viewer.run(args...))
	}
	return all.String()
}

func TestTheSearchFindsAMarkerHoweverItIsEncoded(t *testing.T) {
	m := marker(rand.Text())
	for offset := range 3 {
		text := strings.Repeat("\n", offset) + `"<` + string(m) + `>"`
		message := &v1.NodeTemplate{CloudInitUserData: text}
		wire, err := proto.Marshal(message)
		require.NoError(t, err)
		for _, encoded := range []string{
			string(wire), protojson.Format(message), fmt.Sprintf("%q", text), hex.EncodeToString(wire),
			base64.StdEncoding.EncodeToString(wire), base64.RawURLEncoding.EncodeToString([]byte(text)),
		} {
			assert.True(t, m.in(encoded), encoded)
			assert.False(t, marker(rand.Text()).in(encoded))
		}
	}
}

func TestUserDataAppearsNowhereButInAnOperatorsRead(t *testing.T) {
	t.Parallel()
	d := installGuarded(t)
	secret := marker(rand.Text())
	userData := func(version string) string {
		return fmt.Sprintf("#cloud-config\npassword: \"<%s>\"\nssh_authorized_keys: [%s %s]\n", secret, sshKey, version)
	}
	// The group's name goes wherever a leak would, and so shows that each search reads the right bytes.
	searched := func(where, text string) {
		t.Helper()
		assert.False(t, secret.in(text), "the user data is in %s", where)
		assert.True(t, strings.Contains(text, d.group), "the search of %s misses the group's name", where)
	}

	said := d.rollOut(d.groupFile(2, userData("one")))
	old := d.nodeNames()
	said += d.run("apply", "--dry-run", "-o", "json", "-f", d.groupFile(2, userData("two")))
	said += d.rollOut(d.groupFile(2, userData("two")))
	assert.NotContains(t, d.nodeNames(), old[0])
	for want, file := range map[string]string{
		"no SSH public key": d.groupFile(2, string(secret)),
		"limit is 32 KiB":   d.groupFile(2, strings.Repeat(userData("big"), 300)),
		"spec.version":      d.groupFile(2, userData("three"), "version: x"),
		"unknown field":     d.groupFile(2, userData("three"), fmt.Sprintf("cloud_init_user_data: %q", userData("misplaced"))),
	} {
		said += d.refused(want, "apply", "-f", file)
	}
	said += d.viewer.refused("needs an operator's", "apply", "--dry-run", "-f", d.groupFile(2, userData("two")))
	said += d.run("rollout", "undo", d.group)
	d.awaitRollout()
	d.assertAtRest(2)

	assert.Equal(t, userData("one"), d.userData())
	assert.True(t, secret.in(d.run("get", "-o", "yaml")), "the search misses the user data where it is")
	searched("what apply and its errors said", said)
	searched("a viewer's answers", d.viewersAnswers())
	searched("an operator's events", d.run("events", d.group, "-o", "json")+d.run("describe", d.group))
	searched("the NATS data directory", filesIn(t, d.nats.Dir))
	searched("the sim's files", filesIn(t, d.path("sim")))
	searched("the Nodes", d.kubectl("get", "nodes", "-o", "json", "-l", groupLabel+"="+d.group))

	// Redis knows a group only by its id.
	id, redis := d.get().GetMetadata().GetId(), redisClient(t, d.redis)
	require.NoError(t, redis.ConfigSet(t.Context(), "rdbcompression", "no").Err())
	require.NoError(t, redis.Save(t.Context()).Err())
	dump := filesIn(t, d.redis.Dir)
	assert.False(t, secret.in(dump), "the user data is in Redis")
	assert.Contains(t, dump, id)

	assert.Equal(t, 2, d.storedSecrets())
	d.run("delete", d.group, "--force", "--timeout", rolloutTimeout)
	awaitTrue(t, "the user data to go with its group", func() bool { return d.storedSecrets() == 0 })
	var logs string
	for _, service := range d.services {
		require.Zero(t, service.Terminate(t))
		logs += service.Output()
	}
	searched("the logs", logs)
	assert.Contains(t, logs, "level=DEBUG")
}

func (d *guarded) storedSecrets() int {
	conn, err := nats.Connect(d.nats.URL)
	require.NoError(d.t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(d.t, err)
	stream, err := js.Stream(d.t.Context(), "KV_drover-secrets")
	require.NoError(d.t, err)
	return int(stream.CachedInfo().State.Msgs)
}

func TestAGroupKeepsItsNodesAndScalesAtEachStepOfAKeyRotation(t *testing.T) {
	t.Parallel()
	d := installGuarded(t)
	nodes := 1
	d.rollOut(d.groupFile(nodes, sshKey))
	grow := func() {
		t.Helper()
		before := d.providerIDs()
		nodes++
		assert.Contains(t, d.rollOut(d.groupFile(nodes, sshKey)), "no node will be replaced")
		assert.Subset(t, d.providerIDs(), before)
		assert.Len(t, d.events("NodeRequested"), nodes)
		assert.Equal(t, sshKey, d.userData())
	}

	d.newKey("new.key")
	d.configureKeys("old.key, new.key")
	grow()
	d.configureKeys("new.key, old.key")
	grow()
	assert.Contains(t, administer(t, "secrets", "rotate", "--config", d.path("drover.yaml")), "1 of 1")
	grow()
	require.NoError(t, os.Remove(d.path("old.key")))
	d.configureKeys("new.key")
	grow()

	d.newKey("unrelated.key")
	d.configureKeys("unrelated.key")
	assert.Equal(t, "<redacted>", d.userData())
	d.run("scale", d.group, "1", "--timeout", rolloutTimeout)
	d.run("scale", d.group, "2")
	d.awaitWait("secrets.key_files")
	d.refused("secrets.key_files", "apply", "-f", d.groupFile(2, sshKey))
	d.run("apply", "-f", d.groupFile(2, ""))
	d.rollOut(d.groupFile(2, sshKey))
	assert.Equal(t, sshKey, d.userData())
}
