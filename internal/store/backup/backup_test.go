package backup_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/providers/ssh"
	"github.com/drover-project/drover/internal/store/backup"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/secrets"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func sample(t *testing.T) []byte {
	file, err := os.ReadFile("testdata/format-1.backup")
	require.NoError(t, err)
	return file
}

// The sample is never written again: every later release has to open it.
func TestABackupOfFormatOneIsRestored(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	require.NoError(t, s.restore(sample(t)))
	s.requireRestored()
}

func TestARestoredLogHasTheSameCommitsAndTakesNewOnes(t *testing.T) {
	t.Parallel()
	from := newSite(t, 1)
	v := from.fill()
	for range 300 {
		from.record(v, "web", "web-1", &v1.NodeReady{})
	}
	file, original := from.take(), from.messages()
	_, zipped, _ := bytes.Cut(file, []byte("\n"))
	unzipped, err := gzip.NewReader(bytes.NewReader(zipped))
	require.NoError(t, err)
	records, err := io.ReadAll(unzipped)
	require.NoError(t, err)
	require.Contains(t, string(records), "test://1")
	require.NotContains(t, string(records), "a-secret-comment")

	for _, replicas := range []int{1, 3} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			s := newSite(t, replicas)
			require.NoError(t, s.restore(file))
			s.requireRestored()
			log, restored := s.open(), s.messages()
			assert.NotEqual(t, from.open().ID(), log.ID())
			require.Equal(t, original, restored[:len(restored)-1])
			for _, name := range []string{eventlog.Stream, secrets.Stream, ssh.Stream.Name} {
				stream, err := s.js.Stream(t.Context(), name)
				require.NoError(t, err)
				assert.Equal(t, replicas, stream.CachedInfo().Config.Replicas, name)
			}

			s.record(s.view(), "web", "", &v1.RolloutResumed{})
			_, err := log.Append(t.Context(), &v1.Commit{Cluster: "dev", GroupId: idOf("web")}, uint64(len(restored)))
			require.ErrorIs(t, err, eventlog.ErrConflict)
			s.take()
		})
	}
}

func TestAGroupThatIsDeletedDuringTheBackupLeavesNoSecretMissing(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	v := s.fill()
	contents, err := backup.Take(t.Context(), s.js, backup.Source{Installation: "sample", Release: "test"}, &hook{Writer: io.Discard, once: func() {
		s.delete(v, "web")
		s.create(v, "new")
	}})
	require.NoError(t, err)
	assert.Empty(t, contents.Warnings())
	require.Len(t, contents.Groups(), 1)
	assert.Equal(t, "new", contents.Groups()[0].Name)
}

func TestWhatIsAmissInTheLogIsBackedUpAndNamed(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	s.create(s.fill(), "db")
	require.NoError(t, s.secrets().Forget(t.Context(), idOf("web")))
	_, err := s.js.Publish(t.Context(), "drover.log.dev."+idOf("db"), []byte("rubbish"))
	require.NoError(t, err)

	var file bytes.Buffer
	contents, err := backup.Take(t.Context(), s.js, backup.Source{Installation: "sample", Release: "test"}, &file)
	require.NoError(t, err)
	assert.Regexp(t, "revision 1 of web .* no such secret group db is stopped", fmt.Sprint(contents.Warnings()))
	s.target.Overwrite = true
	require.NoError(t, s.restore(file.Bytes()))
	assert.True(t, s.view().Get(idOf("web")).Group.OnHold())

	newer := &nats.Msg{Subject: "drover.log." + s.open().ID() + ".dev.any", Header: nats.Header{"Drover-Format": {fmt.Sprint(group.Format + 1)}}}
	_, err = s.js.PublishMsg(t.Context(), newer)
	require.NoError(t, err)
	_, err = backup.Take(t.Context(), s.js, backup.Source{Installation: "sample", Release: "test"}, io.Discard)
	assert.ErrorContains(t, err, "use a newer release")
}

func TestAnyCutOrChangedByteIsRefused(t *testing.T) {
	t.Parallel()
	keys, err := secrets.ReadKeys([]string{"testdata/sample.key"})
	require.NoError(t, err)
	file, target := sample(t), backup.Target{Options: eventlog.Options{Installation: "sample"}, Keys: keys}
	refusal := func(file []byte) error {
		_, err := backup.Verify(bytes.NewReader(file), target)
		return err
	}
	// The header of gzip has a time and flags that mean nothing.
	start := bytes.IndexByte(file, '\n') + 1
	for i := range file {
		changed := slices.Clone(file)
		changed[i] ^= 1
		require.Error(t, refusal(file[:i]), "cut at %d", i)
		if i >= start {
			require.ErrorContains(t, refusal(file[:i]), "cut short", "cut at %d", i)
		}
		if err := refusal(changed); i < start {
			require.Error(t, err, "changed at %d", i)
		} else if i >= start+10 {
			require.Regexp(t, "damaged|cut short", err, "changed at %d", i)
		}
	}
	assert.ErrorContains(t, refusal(bytes.Replace(file, []byte("backup 1"), []byte("backup 2"), 1)), "damaged")
	assert.ErrorContains(t, refusal(bytes.Replace(file, []byte("backup 1"), []byte("backup 3"), 1)), "with a newer release")
	assert.ErrorContains(t, refusal(bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n"))), "without a terminal")
	assert.ErrorContains(t, refusal(append(slices.Clone(file), "backed up 1 group"...)), "after its end")
	assert.ErrorContains(t, refusal([]byte("metadata: {name: web}\n")), "no file of `drover backup`")
}

func TestARefusedRestoreChangesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	_, err := backup.Take(t.Context(), s.js, backup.Source{Installation: "sample", Release: "test"}, io.Discard)
	require.ErrorContains(t, err, "nothing to back up")
	s.fill()
	id, before, right := s.open().ID(), s.messages(), s.target
	for want, spoil := range map[string]func(){
		"the log is not empty: it has 7 commits": func() { s.target.Overwrite = false },
		`the backup is of installation "sample"`: func() { s.target.Installation = "other" },
		"user data of web can't be decrypted":    func() { s.target.Keys = nil },
		"can't make a stream with 3 replicas":    func() { s.target.Replicas = 3 },
	} {
		s.target.Overwrite = true
		spoil()
		require.ErrorContains(t, s.restore(sample(t)), want)
		s.target = right
		require.Equal(t, id, s.open().ID())
		require.Equal(t, before, s.messages())
	}

	other := newSite(t, 1)
	_, err = eventlog.Open(t.Context(), other.js, eventlog.Options{Installation: "other"})
	require.NoError(t, err)
	other.target.Overwrite = true
	require.ErrorContains(t, other.restore(sample(t)), `belongs to installation "other"`)
}

func TestNobodyOpensALogWhoseRestoreWasCutOff(t *testing.T) {
	t.Parallel()
	s, file := newSite(t, 1), sample(t)
	// The last of these has every commit but the hold.
	for _, cut := range []int{0, len(file) / 2, len(file) - 1} {
		require.ErrorContains(t, s.restoreFrom(file, bytes.NewReader(file[:cut])), "run it again")
		_, err := eventlog.Open(t.Context(), s.js, s.target.Options)
		require.ErrorIs(t, err, eventlog.ErrRestoring)
		_, err = backup.Take(t.Context(), s.js, backup.Source{Installation: "sample", Release: "test"}, io.Discard)
		require.ErrorIs(t, err, eventlog.ErrRestoring)
	}
	require.NoError(t, s.restore(file))
	s.requireRestored()
}

func TestAProcessOfTheOldLogOutlastsTheRestoreAndCannotWriteToTheNew(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1)
	running := s.fill()
	file := s.take()
	// This takes the very sequence that the hold will get.
	s.record(running, "web", "", &v1.RolloutPaused{})
	unaware, last := s.open(), running.Position()

	s.target.Overwrite = true
	require.NoError(t, s.restoreFrom(file, io.MultiReader(&hook{once: func() {
		assert.ErrorIs(t, running.Sync(t.Context()), eventlog.ErrRestoring)
		assert.NoError(t, running.Err())
		assert.ErrorContains(t, s.restore(file), "another `drover restore` is running")
	}}, bytes.NewReader(file))))
	<-running.Halted()
	require.ErrorIs(t, running.Err(), eventlog.ErrReplaced)

	require.Equal(t, last, s.view().Get(idOf("web")).Sequence)
	_, err := unaware.Append(t.Context(), &v1.Commit{Cluster: "dev", GroupId: idOf("web")}, last)
	require.Error(t, err)
	s.requireRestored()
}

func TestServicesThatKeepStartingFindTheLogEmptyOrWhole(t *testing.T) {
	t.Parallel()
	s, file := newSite(t, 1), sample(t)
	ctx, stop := context.WithCancel(t.Context())
	var services sync.WaitGroup
	defer services.Wait()
	defer stop()
	for range 2 {
		services.Go(func() {
			for ; ctx.Err() == nil; <-time.After(time.Millisecond) {
				if log, err := eventlog.Open(ctx, s.js, s.target.Options); err == nil {
					head, _ := log.Head(ctx)
					assert.Contains(t, []uint64{0, 8}, head.Last)
				}
			}
		})
	}
	s.target.Overwrite = true
	for range 10 {
		require.NoError(t, s.restore(file))
	}
	s.requireRestored()
}

func TestClaimsThatHaveSurvivedAreNewerThanTheBackup(t *testing.T) {
	t.Parallel()
	s, newer := newSite(t, 1), []byte(rand.Text())
	require.NoError(t, providers.ImportClaims(t.Context(), s.js, 1, "metal", newer))
	require.NoError(t, s.restore(sample(t)))
	stream, err := s.js.Stream(t.Context(), ssh.Stream.Name)
	require.NoError(t, err)
	stored, err := stream.GetLastMsgForSubject(t.Context(), "drover.ssh-hosts.metal")
	require.NoError(t, err)
	assert.Equal(t, newer, stored.Data)
}
