package keeper_test

import (
	"crypto/rand"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"

	"github.com/drover-project/drover/internal/engine/keeper"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/checkpoint"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/natstest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

type fixture struct {
	*testing.T

	servers  *natstest.Servers
	js       jetstream.JetStream
	log      *eventlog.Log
	replicas int
	writer   *view.View
}

func newFixture(t *testing.T, replicas int) *fixture {
	t.Parallel()
	f := &fixture{T: t, servers: natstest.Start(t, replicas), replicas: replicas}
	f.js = f.servers.Connect()
	f.open()
	return f
}

func (f *fixture) open() {
	var err error
	f.log, err = eventlog.Open(f.Context(), f.js, eventlog.Options{Installation: "test", Replicas: f.replicas})
	require.NoError(f, err)
	f.writer = f.follow(view.New(f.log))
}

func (f *fixture) store() *checkpoint.Store { return checkpoint.New(f.js, f.log.ID(), f.replicas) }

func (f *fixture) save() error { return f.store().SaveLatest(f.Context(), f.writer.Checkpoint()) }

func (f *fixture) load() *view.View {
	v, err := keeper.Load(f.Context(), f.log, f.store())
	require.NoError(f, err)
	return v
}

func (f *fixture) keeper() *keeper.Keeper {
	return &keeper.Keeper{Log: f.log, View: f.writer, Store: f.store(), Index: f.store().Index(f.writer.Extent), Spare: 100}
}

// keep runs a keeper until the test ends.
func (f *fixture) keep(k *keeper.Keeper) {
	var keeping sync.WaitGroup
	keeping.Go(func() { k.Run(f.Context()) })
	f.Cleanup(keeping.Wait)
}

func (f *fixture) follow(v *view.View) *view.View {
	var following errgroup.Group
	following.Go(func() error { return v.Follow(f.Context()) })
	f.Cleanup(func() { _ = following.Wait() })
	require.NoError(f, v.Sync(f.Context()))
	return v
}

// write adds commits to a group, and creates it with the first.
func (f *fixture) write(id string, commits int) {
	for range commits {
		entry, event := f.writer.Get(id), group.NewEvent("", &v1.RolloutPaused{})
		if entry == nil {
			entry, event = &view.Entry{Cluster: "dev", ID: id}, grouptest.Created(grouptest.Spec(1, nil))
		}
		require.NoError(f, f.writer.Write(f.Context(), entry, entry.NextCommit(rand.Text(), time.Now(), []*v1.Event{event})))
	}
}

func (f *fixture) bucket() jetstream.ObjectStore {
	bucket, err := f.js.ObjectStore(f.Context(), checkpoint.Bucket)
	require.NoError(f, err)
	return bucket
}

func (f *fixture) onlyCheckpoint() string {
	all, err := f.bucket().List(f.Context())
	require.NoError(f, err)
	require.Len(f, all, 1)
	return all[0].Name
}

func TestAStartFromACheckpointFoldsOnlyWhatCameAfterIt(t *testing.T) {
	for _, replicas := range []int{1, 3} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			f := newFixture(t, replicas)
			f.write("a", 5)
			f.write("b", 5)
			// Any replica of the new bucket may answer a read, or none at first.
			require.Eventually(t, func() bool { return f.save() == nil }, time.Minute, 10*time.Millisecond)
			f.write("a", 3)

			var loaded *view.View
			require.Eventually(t, func() bool {
				loaded = f.load()
				return loaded.Position() == 10
			}, time.Minute, 10*time.Millisecond)
			folded := 0
			stop := loaded.Listen(func(*view.Entry) { folded++ })
			f.follow(loaded)
			stop()

			assert.Equal(t, 3, folded)
			for _, id := range []string{"a", "b"} {
				grouptest.RequireSame(t, f.writer.Get(id).Group, loaded.Get(id).Group)
			}
			f.writer = loaded
			f.write("b", 1)
		})
	}
}

func TestAStoppedGroupStaysStopped(t *testing.T) {
	f := newFixture(t, 1)
	_, err := f.js.Publish(t.Context(), "drover.log.dev.broken", []byte("no commit"))
	require.NoError(t, err)
	f.write("a", 1)
	require.NoError(t, f.save())

	assert.ErrorContains(t, f.load().Get("broken").Broken, "sequence 1 of the log can't be folded")
}

func TestCheckpointsAreKeptAsTheLogGrows(t *testing.T) {
	f := newFixture(t, 1)
	f.keep(f.keeper())
	f.write("a", 1000)

	require.Eventually(t, func() bool { return f.load().Position() == 1000 }, time.Minute, 10*time.Millisecond)
}

func TestACheckpointThatCannotBeTrustedIsPassedOver(t *testing.T) {
	spoilers := map[string]func(*fixture){
		"it is damaged": func(f *fixture) {
			_, err := f.bucket().PutString(f.Context(), f.onlyCheckpoint(), "nonsense")
			require.NoError(f, err)
		},
		"it is in a newer format": func(f *fixture) {
			saved := f.writer.Checkpoint()
			saved.Format++
			require.NoError(f, f.store().SaveLatest(f.Context(), saved))
		},
		"it has a field of a newer release": func(f *fixture) {
			saved := f.writer.Checkpoint()
			f.editFirst(saved, func(entry *checkpointv1.Entry) {
				entry.GetGroup().ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
			})
			require.NoError(f, f.store().SaveLatest(f.Context(), saved))
		},
		"the log was made again": func(f *fixture) {
			require.NoError(f, f.js.DeleteStream(f.Context(), eventlog.Stream))
			f.open()
			f.write("a", 3)
		},
		"the log was rewound":             func(f *fixture) { f.rewind(); f.write("a", 1) },
		"the log was rewound and regrown": func(f *fixture) { f.rewind(); f.write("a", 4) },
	}
	for name, spoil := range spoilers {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 1)
			f.write("a", 3)
			require.NoError(t, f.save())
			spoil(f)

			loaded := f.load()

			assert.Zero(t, loaded.Position())
			grouptest.RequireSame(t, f.writer.Get("a").Group, f.follow(loaded).Get("a").Group)
		})
	}
}

func (f *fixture) editFirst(saved *checkpointv1.Checkpoint, edit func(*checkpointv1.Entry)) {
	entry := &checkpointv1.Entry{}
	require.NoError(f, proto.Unmarshal(saved.GetEntries()[0], entry))
	edit(entry)
	data, err := proto.Marshal(entry)
	require.NoError(f, err)
	saved.Entries[0] = data
}

// rewind empties the log and keeps its id, as an old copy of NATS' disk would.
func (f *fixture) rewind() {
	stream, err := f.js.Stream(f.Context(), eventlog.Stream)
	require.NoError(f, err)
	require.NoError(f, f.js.DeleteStream(f.Context(), eventlog.Stream))
	_, err = f.js.CreateStream(f.Context(), stream.CachedInfo().Config)
	require.NoError(f, err)
	f.open()
}

func TestAGroupThatAnOlderReleaseCouldNotFoldIsFoldedAgain(t *testing.T) {
	f := newFixture(t, 1)
	f.write("a", 1)
	stopped := f.writer.Checkpoint()
	f.editFirst(stopped, func(entry *checkpointv1.Entry) { entry.Broken = "this release does not know the event" })
	f.write("a", 2)
	f.write("b", 1)
	saved := f.writer.Checkpoint()
	saved.Entries[0] = stopped.GetEntries()[0]
	require.NoError(t, f.store().SaveLatest(t.Context(), saved))

	loaded := f.load()

	require.EqualValues(t, 4, loaded.Position())
	require.NoError(t, loaded.Get("a").Broken)
	grouptest.RequireSame(t, f.writer.Get("a").Group, loaded.Get("a").Group)
}
