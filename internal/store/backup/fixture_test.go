package backup_test

import (
	"bytes"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/keeper"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/store/backup"
	"github.com/drover-project/drover/internal/store/checkpoint"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/secrets"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/natstest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	userData = "ssh-ed25519 AAAA a-secret-comment"
	patience = time.Minute
	tick     = 10 * time.Millisecond
)

// site is one installation's NATS.
type site struct {
	*testing.T

	servers *natstest.Servers
	js      jetstream.JetStream
	target  backup.Target
}

func newSite(t *testing.T, replicas int) *site {
	keys, err := secrets.ReadKeys([]string{"testdata/sample.key"})
	require.NoError(t, err)
	s := &site{T: t, servers: natstest.Start(t, replicas)}
	s.js, s.target = s.servers.Connect(), backup.Target{Options: eventlog.Options{Installation: "sample", Replicas: replicas}, Keys: keys}
	return s
}

func (s *site) open() *eventlog.Log {
	log, err := eventlog.Open(s.Context(), s.js, s.target.Options)
	require.NoError(s, err)
	return log
}

func (s *site) secrets() *secrets.Store {
	store, err := secrets.Open(s.Context(), s.js, s.target.Keys, s.target.Replicas)
	require.NoError(s, err)
	return store
}

// view returns the log as a process that starts now has it.
func (s *site) view() *view.View {
	log := s.open()
	v, err := keeper.Read(s.Context(), log, checkpoint.New(s.js, log.ID(), s.target.Replicas))
	require.NoError(s, err)
	return v
}

func idOf(name string) string { return group.ID("sample", "dev", name, 0) }

func (s *site) record(v *view.View, name, node string, payloads ...proto.Message) {
	entry := v.Get(idOf(name))
	if entry == nil {
		entry = &view.Entry{Cluster: "dev", ID: idOf(name)}
	}
	var events []*v1.Event
	for _, payload := range payloads {
		events = append(events, group.NewEvent(node, payload))
	}
	require.NoError(s, v.Write(s.Context(), entry, entry.NextCommit(fmt.Sprint("commit-", v.Position()), time.Now(), events)))
}

// create makes a group of one node, with user data.
func (s *site) create(v *view.View, name string) {
	require.NoError(s, s.secrets().Put(s.Context(), idOf(name), "secret-1", userData))
	revision := grouptest.Revision(1)
	revision.Resolved = &v1.NodeTemplate{CloudInitUserData: "secret-1"}
	s.record(v, name, "", &v1.NodeGroupCreated{Name: name, NodePrefix: name, Spec: grouptest.Spec(1, nil), Revision: revision})
	s.record(v, name, name+"-1", &v1.NodeRequested{Revision: 1}, &v1.MachineCreated{ProviderId: "test://1"}, &v1.NodeJoined{}, &v1.NodeReady{}, &v1.NodeAvailable{})
}

func (s *site) delete(v *view.View, name string) {
	s.record(v, name, "", &v1.DeletionRequested{})
	s.record(v, name, name+"-1", &v1.NodeRetired{Reason: v1.NodeRetired_GROUP_DELETED}, &v1.NodeDrained{}, &v1.MachineDeleted{}, &v1.NodeDeleted{})
	s.record(v, name, "", &v1.NodeGroupDeleted{})
	require.NoError(s, s.secrets().Forget(s.Context(), idOf(name)))
}

// fill gives the site a live group, a deleted one and an ssh pool.
func (s *site) fill() *view.View {
	v := s.view()
	s.create(v, "web")
	s.create(v, "old")
	s.delete(v, "old")
	require.NoError(s, providers.ImportClaims(s.Context(), s.js, s.target.Replicas, "metal", []byte(`{"format":1,"claims":{}}`)))
	return v
}

func (s *site) take() []byte {
	var file bytes.Buffer
	contents, err := backup.Take(s.Context(), s.js, backup.Source{Installation: "sample", Release: "test"}, &file)
	require.NoError(s, err)
	require.Empty(s, contents.Warnings())
	return file.Bytes()
}

func (s *site) restore(file []byte) error { return s.restoreFrom(file, bytes.NewReader(file)) }

// restoreFrom has a connection of its own, as the command has. It returns once the server knows that to be closed.
func (s *site) restoreFrom(verified []byte, again io.Reader) error {
	contents, err := backup.Verify(bytes.NewReader(verified), s.target)
	if err != nil {
		return err
	}
	js := s.servers.Connect()
	err = contents.Restore(s.Context(), js, again, s.target)
	require.NoError(s, js.Conn().Drain())
	require.Eventually(s, js.Conn().IsClosed, patience, tick)
	return err
}

func (s *site) messages() (all []eventlog.Message) {
	log := s.open()
	head, err := log.Head(s.Context())
	require.NoError(s, err)
	require.NoError(s, log.Read(s.Context(), 0, head.Last, func(m eventlog.Message) error {
		all = append(all, m)
		return nil
	}))
	return all
}

// requireRestored checks for what fill made.
func (s *site) requireRestored() {
	v := s.view()
	web := v.Get(idOf("web"))
	require.NoError(s, web.Broken)
	require.True(s, web.Group.OnHold())
	require.Equal(s, "test://1", web.Group.Node("web-1").ProviderID)
	require.NoError(s, v.Get(idOf("old")).Broken)
	require.True(s, v.Get(idOf("old")).Group.Deleted)

	text, err := s.secrets().Get(s.Context(), idOf("web"), "secret-1")
	require.NoError(s, err)
	require.Equal(s, userData, text)
	claims := map[string]string{}
	require.NoError(s, providers.ExportClaims(s.Context(), s.js, func(pool string, data []byte) error {
		claims[pool] = string(data)
		return nil
	}))
	require.Equal(s, map[string]string{"metal": `{"format":1,"claims":{}}`}, claims)
}

// hook calls a function when it is first read or written.
type hook struct {
	io.Writer

	once func()
}

func (h *hook) call() {
	if once := h.once; once != nil {
		h.once = nil
		once()
	}
}

func (h *hook) Read([]byte) (int, error) {
	h.call()
	return 0, io.EOF
}

func (h *hook) Write(data []byte) (int, error) {
	h.call()
	return h.Writer.Write(data)
}
