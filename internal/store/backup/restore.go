package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nats-io/nats.go/jetstream"

	"google.golang.org/protobuf/proto"

	backupv1 "github.com/drover-project/drover/internal/gen/backup/v1"
	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/store/checkpoint"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/secrets"
)

// Target is the installation that a backup is restored to.
type Target struct {
	eventlog.Options

	Keys []secrets.Key
	// Overwrite allows the loss of a log that has commits.
	Overwrite bool
}

// Verify reads a whole backup, and fails unless the target could run on it.
func Verify(in io.Reader, target Target) (*Contents, error) {
	var (
		c *Contents
		// incompatible is reported only after the checksum has passed, since a damaged file could cause it too.
		incompatible error
	)
	err := read(in, func(record *backupv1.Record) error {
		switch header, commit, secret := record.GetHeader(), record.GetCommit(), record.GetSecret(); {
		case header != nil:
			c = newContents(header.GetTime().AsTime())
			if owner := header.GetInstallation(); owner != target.Installation {
				incompatible = fmt.Errorf("the backup is of installation %q, and the configuration says %q; its machines are tagged with that name, so use its configuration", owner, target.Installation)
			}
		case record.GetCheckpoint() != nil:
			base, err := checkpoint.Decode(record.GetCheckpoint())
			if err == nil {
				err = c.startFrom(base)
			}
			incompatible = cmp.Or(incompatible, err)
		case commit != nil:
			incompatible = cmp.Or(incompatible, c.fold(messageOf(commit)))
		case secret != nil:
			c.secrets[secret.GetName()] = secrets.Check(target.Keys, secret.GetName(), secret.GetSealed())
		}
		return nil
	})
	if err = cmp.Or(err, incompatible); err != nil {
		return nil, err
	}
	for _, g := range c.Groups() {
		if err := c.secrets[secretOf(g, g.Current())]; err != nil {
			return nil, fmt.Errorf("the user data of %s can't be decrypted: %w; add the keys from the time of the backup", g.Name, err)
		}
	}
	return c, nil
}

func messageOf(commit *backupv1.Commit) eventlog.Message {
	return eventlog.Message{Cluster: commit.GetCluster(), GroupID: commit.GetGroupId(), Headers: commit.GetHeaders(), Data: commit.GetData()}
}

// Restore replaces the log with the backup that Verify has returned these contents for, and puts every group on hold.
// No service can open the log before the last hold is in, and a restore that was cut off can be run again.
func (c *Contents) Restore(ctx context.Context, js jetstream.JetStream, in io.Reader, target Target) error {
	// A group that can't be folded is put on hold too, in case a later release can fold it.
	live := c.live()
	var saveBase func(*eventlog.Log) error
	if c.base != nil {
		saveBase = func(log *eventlog.Log) error {
			base, err := beforeFirstCommit(c.base)
			if err != nil {
				return err
			}
			return checkpoint.New(js, log.ID(), target.Replicas).SaveBase(ctx, base)
		}
	}
	log, err := eventlog.Restore(ctx, js, target.Options, c.Commits+uint64(len(live)), target.Overwrite, saveBase)
	if err != nil {
		return err
	}
	err = c.copy(ctx, js, in, target, log)
	for _, g := range live {
		var hold eventlog.Message
		if err == nil {
			hold, err = eventlog.MessageOf(Hold(g.cluster, g.id, g.version, c.Time, log.Time))
		}
		if err == nil {
			err = log.Add(ctx, hold)
		}
	}
	if err != nil {
		return fmt.Errorf("%w\nThe restore is unfinished, and the services wait for it; run it again", err)
	}
	return nil
}

// beforeFirstCommit returns a checkpoint for a new log, whose sequences count from 1 again.
func beforeFirstCommit(base *checkpointv1.Checkpoint) (*checkpointv1.Checkpoint, error) {
	moved := &checkpointv1.Checkpoint{Format: base.GetFormat()}
	for entry, err := range group.EntriesOf(base) {
		var data []byte
		if entry.Sequence = 0; err == nil {
			data, err = proto.Marshal(entry)
		}
		if err != nil {
			return nil, err
		}
		moved.Entries = append(moved.Entries, data)
	}
	return moved, nil
}

func (c *Contents) copy(ctx context.Context, js jetstream.JetStream, in io.Reader, target Target, log *eventlog.Restorer) error {
	store, err := secrets.Open(ctx, js, nil, target.Replicas)
	if err != nil {
		return err
	}
	errChanged, commits := errors.New("the file has changed since it was verified"), uint64(0)
	return read(in, func(record *backupv1.Record) error {
		switch kind := record.GetKind().(type) {
		case *backupv1.Record_Header:
			if !kind.Header.GetTime().AsTime().Equal(c.Time) {
				return errChanged
			}
		case *backupv1.Record_Commit:
			if commits++; commits > c.Commits {
				return errChanged
			}
			return log.Add(ctx, messageOf(kind.Commit))
		case *backupv1.Record_Secret:
			return store.Import(ctx, kind.Secret.GetName(), kind.Secret.GetSealed())
		case *backupv1.Record_Claims:
			return providers.ImportClaims(ctx, js, target.Replicas, kind.Claims.GetPool(), kind.Claims.GetData())
		}
		return nil
	})
}
