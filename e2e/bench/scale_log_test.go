package bench_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// forgedLog is a real log that is given the commits which the services would write, far faster than they could.
// The process that reads it checks them, since it stops a group whose commit can't be folded.
type forgedLog struct {
	scaleSite

	js jetstream.JetStream
}

func newForgedLog(b *testing.B) *forgedLog {
	// This block replaces the one that syncs every write.
	server := testbed.NewNATS(b, fmt.Sprintf("jetstream { store_dir: %q }", b.TempDir()))
	server.Start()
	conn, err := nats.Connect(server.URL)
	require.NoError(b, err)
	b.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(b, err)
	_, err = eventlog.Open(b.Context(), js, eventlog.Options{Installation: scaleName, Replicas: 1})
	require.NoError(b, err)
	// No read asks Kubernetes, so it is never started.
	return &forgedLog{newScaleSite(b, server, testbed.NewControlPlane(b).Kubeconfig), js}
}

// append returns once the commits are stored.
func (l *forgedLog) append(commits []*v1.Commit) {
	const inFlight = 2000
	var acks []jetstream.PubAckFuture
	for i, commit := range commits {
		stored, err := eventlog.MessageOf(commit)
		require.NoError(l.b, err)
		msg := &nats.Msg{Subject: strings.TrimSuffix(eventlog.Topic, ">") + stored.Cluster + "." + stored.GroupID, Data: stored.Data, Header: nats.Header{}}
		for key, value := range stored.Headers {
			msg.Header.Set(key, value)
		}
		ack, err := l.js.PublishMsgAsync(msg)
		require.NoError(l.b, err)
		if acks = append(acks, ack); len(acks) < inFlight && i < len(commits)-1 {
			continue
		}
		for _, ack := range acks {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				require.NoError(l.b, err)
			}
		}
		acks = nil
	}
}

// forge writes the histories of groups, a minute to a commit.
type forge struct {
	written int
	// pending are the commits that take has yet to hand out.
	pending []*v1.Commit
}

func (f *forge) take(count int) []*v1.Commit {
	taken := f.pending[:count]
	f.pending = f.pending[count:]
	return taken
}

type forgedGroup struct {
	forge             *forge
	id, prefix, cause string
	spec              *v1.NodeGroupSpec
	version           uint64
	revision          int64
	nodes             []string
	named             int
}

// create writes a group up to its first rest.
func (f *forge) create(name string, size int) *forgedGroup {
	g := &forgedGroup{forge: f, id: group.ID(scaleName, scaleName, name, 0), spec: grouptest.Spec(size, nil), revision: 1}
	g.prefix = group.NodePrefix(name, g.id)
	g.record("", "", &v1.NodeGroupCreated{Name: name, NodePrefix: g.prefix, Spec: g.spec, Revision: grouptest.Revision(1)})
	for range size {
		g.nodes = append(g.nodes, g.boot())
	}
	g.record("scheduler", "", &v1.NodeGroupConverged{})
	return g
}

// record writes one commit, a user's if it names no service.
func (g *forgedGroup) record(service, node string, payloads ...proto.Message) {
	g.version++
	g.forge.written++
	commit := &v1.Commit{
		Format: group.Format, Id: strings.ToLower(rand.Text()), Cluster: scaleName, GroupId: g.id, Version: g.version,
		Time:   timestamppb.New(time.Date(2024, time.January, 1, 0, g.forge.written, 0, 0, time.UTC)),
		Author: &v1.Commit_Service{Service: service}, Cause: g.cause,
	}
	if service == "" {
		commit.Author, commit.Cause, g.cause = &v1.Commit_User{User: "operator"}, "", commit.GetId()
	}
	for _, payload := range payloads {
		commit.Events = append(commit.Events, group.NewEvent(node, payload))
	}
	g.forge.pending = append(g.forge.pending, commit)
}

func (g *forgedGroup) boot() string {
	g.named++
	node := fmt.Sprintf("%s-%06x", g.prefix, g.named)
	g.record("scheduler", node, &v1.NodeRequested{Revision: g.revision})
	g.record("provisioner", node, &v1.MachineCreated{ProviderId: "sim://" + node})
	g.record("observer", node, &v1.NodeJoined{})
	g.record("observer", node, &v1.NodeReady{}, &v1.NodeAvailable{})
	return node
}

func (g *forgedGroup) remove(node string, reason v1.NodeRetired_Reason) {
	g.record("scheduler", node, &v1.NodeRetired{Reason: reason})
	g.record("drainer", node, &v1.DrainStarted{})
	g.record("drainer", node, &v1.NodeDrained{})
	g.record("provisioner", node, &v1.MachineDeleted{})
	g.record("provisioner", node, &v1.NodeDeleted{})
}

// roll replaces the nodes one by one.
func (g *forgedGroup) roll() {
	g.revision++
	g.record("", "", &v1.NodeGroupUpdated{Spec: g.spec, Revision: grouptest.Revision(g.revision)})
	for _, node := range g.nodes {
		g.record("scheduler", node, &v1.NodeOutdated{Revision: g.revision - 1, WantedRevision: g.revision})
	}
	for i, old := range g.nodes {
		g.nodes[i] = g.boot()
		g.remove(old, v1.NodeRetired_OUTDATED)
	}
	g.record("scheduler", "", &v1.NodeGroupConverged{})
}

func (g *forgedGroup) delete() {
	g.record("", "", &v1.DeletionRequested{})
	for _, node := range g.nodes {
		g.remove(node, v1.NodeRetired_GROUP_DELETED)
	}
	g.record("scheduler", "", &v1.NodeGroupDeleted{})
}
