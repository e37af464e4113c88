package e2e_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/e2e/testbed"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func droverCommand(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.Command(testbed.Drover(t), args...)
	// By default the race detector sleeps for a second at each exit.
	cmd.Env = slices.Concat(os.Environ(), testbed.LoopbackOnly, []string{"GORACE=atexit_sleep_ms=0"})
	return cmd
}

// startDrover runs a command in the background.
func startDrover(t *testing.T, args ...string) *testbed.Process {
	t.Helper()
	p := testbed.Start(t, "drover "+strings.Join(args[:2], " "), droverCommand(t, args...))
	t.Cleanup(func() {
		if _, report, raced := strings.Cut(p.Output(), "WARNING: DATA RACE"); raced {
			t.Errorf("drover %v has a data race:%s", args, report)
		}
	})
	return p
}

// user types the commands about one group.
type user struct {
	t      *testing.T
	server string
	group  string
	// env is added to the environment of each command.
	env []string
}

type result struct {
	stdout, stderr string
	exitCode       int
}

func (u *user) try(args ...string) result {
	u.t.Helper()
	cmd := droverCommand(u.t, append(args, "--server", u.server)...)
	cmd.Env = append(cmd.Env, u.env...)
	return runToEnd(u.t, cmd)
}

func runToEnd(t *testing.T, cmd *exec.Cmd) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	exitCode := testbed.Start(t, strings.Join(cmd.Args, " "), cmd).Wait(t)
	return result{stdout.String(), stderr.String(), exitCode}
}

// run returns the output of a command that has to succeed.
func (u *user) run(args ...string) string {
	u.t.Helper()
	r := u.try(args...)
	require.Zero(u.t, r.exitCode, "drover %s\n%s%s", strings.Join(args, " "), r.stdout, r.stderr)
	return r.stdout
}

func (u *user) read(into proto.Message, args ...string) {
	u.t.Helper()
	require.NoError(u.t, protojson.Unmarshal([]byte(u.run(append(args, "-o", "json")...)), into))
}

func (u *user) file(text string) string {
	u.t.Helper()
	path := filepath.Join(u.t.TempDir(), "file.yaml")
	require.NoError(u.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// groupSpec is the part of a group's file that the tests vary. The texts are YAML in flow style.
type groupSpec struct {
	nodes                           int
	strategy, hooks, labels, taints string
	// bigger picks another preset, which outdates every node.
	bigger bool
}

func (s groupSpec) changed() groupSpec {
	s.bigger = !s.bigger
	return s
}

func (u *user) apply(spec groupSpec) {
	u.t.Helper()
	u.run("apply", "-f", u.file(u.yamlOf(spec)))
}

func (u *user) yamlOf(spec groupSpec) string {
	preset := "4vcpu-16gb"
	if spec.bigger {
		preset = "8vcpu-32gb"
	}
	return fmt.Sprintf(`
metadata: {name: %s}
spec:
  fixed_node_count: %d
  strategy: {%s}
  hooks: [%s]
  template:
    resources: {platform: cpu-d3, preset: %s}
    metadata: {labels: {%s}}
    taints: [%s]
`, u.group, spec.nodes, spec.strategy, spec.hooks, preset, spec.labels, spec.taints)
}

// converge applies a spec, and waits until the group matches it.
func (u *user) converge(spec groupSpec) {
	u.t.Helper()
	u.apply(spec)
	u.awaitRollout()
}

// rolloutTimeout ends a wait before the test's patience does, so that the command says what held it.
var rolloutTimeout = (testbed.Patience * 9 / 10).String()

func (u *user) awaitRollout() {
	u.t.Helper()
	u.run("rollout", "status", u.group, "--timeout", rolloutTimeout)
}

// awaitGone waits for the end of a deletion that is under way.
func (u *user) awaitGone() {
	u.t.Helper()
	awaitTrue(u.t, u.group+" to go", func() bool { return strings.Contains(u.try("get", u.group).stderr, "has no node group") })
}

func (u *user) get() *v1.NodeGroup {
	u.t.Helper()
	g := &v1.NodeGroup{}
	u.read(g, "get", u.group)
	return g
}

// awaitWait returns the entry of status.waiting_for that holds this text, once there is one.
func (u *user) awaitWait(text string) *v1.Wait {
	u.t.Helper()
	var found *v1.Wait
	testbed.Await(u.t, fmt.Sprintf("the status to say %q", text), func(context.Context) error {
		waits := u.get().GetStatus().GetWaitingFor()
		for _, found = range waits {
			if strings.Contains(found.GetMessage(), text) {
				return nil
			}
		}
		return fmt.Errorf("it waits for %v", waits)
	})
	return found
}

// nodes returns the group's nodes, oldest first.
func (u *user) nodes() []*v1.Node {
	u.t.Helper()
	list := &v1.ListNodesResponse{}
	u.read(list, "nodes", u.group)
	return list.GetItems()
}

func (u *user) nodeNames() []string {
	u.t.Helper()
	var names []string
	for _, n := range u.nodes() {
		names = append(names, n.GetName())
	}
	return names
}

// providerIDs returns the machine of each node that has one.
func (u *user) providerIDs() map[string]string {
	u.t.Helper()
	ids := map[string]string{}
	for _, n := range u.nodes() {
		if n.GetProviderId() != "" {
			ids[n.GetName()] = n.GetProviderId()
		}
	}
	return ids
}

func (u *user) events(eventType string) []*v1.EventRecord {
	u.t.Helper()
	var events []*v1.EventRecord
	for line := range strings.Lines(u.run("events", u.group, "--type", eventType, "-o", "json")) {
		event := &v1.EventRecord{}
		require.NoError(u.t, protojson.Unmarshal([]byte(line), event))
		assert.Equal(u.t, eventType, event.GetType())
		events = append(events, event)
	}
	return events
}

func (u *user) onlyEvent(eventType string) *v1.EventRecord {
	u.t.Helper()
	events := u.events(eventType)
	require.Len(u.t, events, 1, eventType)
	return events[0]
}

func (u *user) with(env ...string) *user {
	return &user{t: u.t, server: u.server, group: u.group, env: append(u.env[:len(u.env):len(u.env)], env...)}
}

// refused returns the error of a command that has to fail with this text.
func (u *user) refused(text string, args ...string) string {
	u.t.Helper()
	r := u.try(args...)
	assert.Equal(u.t, 1, r.exitCode, args)
	assert.Contains(u.t, r.stderr, text, args)
	return r.stdout + r.stderr
}

// administer returns the output of a command that needs no api, and has to succeed.
func administer(t *testing.T, args ...string) string {
	t.Helper()
	r := runToEnd(t, droverCommand(t, args...))
	require.Zero(t, r.exitCode, "drover %v: %s", args, r.stderr)
	return strings.TrimSpace(r.stdout)
}

func newToken(t *testing.T, file, name, role, cluster string) string {
	t.Helper()
	return administer(t, "token", "create", name, "--role", role, "--cluster", cluster, "--file", file)
}

// convergeWith makes a group of so many nodes whose spec has one more line.
func (u *user) convergeWith(nodes int, policy string) {
	u.t.Helper()
	u.run("apply", "--timeout", rolloutTimeout, "-f", u.file(fmt.Sprintf(`
metadata: {name: %s}
spec:
  fixed_node_count: %d
  template: {resources: {platform: cpu-d3, preset: 4vcpu-16gb}}
  %s
`, u.group, nodes, policy)))
}

// awaitEvents waits until the group has had so many events of a type.
func (u *user) awaitEvents(eventType string, count int) {
	u.t.Helper()
	awaitTrue(u.t, fmt.Sprint(count, " of ", eventType), func() bool { return len(u.events(eventType)) >= count })
}
