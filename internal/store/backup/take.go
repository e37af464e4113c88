package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/engine/keeper"
	backupv1 "github.com/drover-project/drover/internal/gen/backup/v1"
	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/store/checkpoint"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/secrets"
)

// maxRounds limits how often Take reads further in the log to find the deletion that explains a missing secret.
const maxRounds = 5

// errNoCommits keeps the scheduled backup that follows a loss of the log from replacing a good one.
var errNoCommits = errors.New("NATS has no commit of Drover's, so there is nothing to back up; check nats.url or --data-dir")

// Source says what to back up.
type Source struct {
	Installation, Release string
	// WithoutHistory backs up the groups as they are, for a log that has a hole. If that is after the latest
	// checkpoint, it backs them up as they were before it.
	WithoutHistory bool
}

// Take writes a backup while the services run. It needs no key, and changes nothing.
func Take(ctx context.Context, js jetstream.JetStream, source Source, out io.Writer) (*Contents, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	log, err := eventlog.Find(ctx, js, source.Installation)
	var head eventlog.Head
	if err == nil {
		head, err = log.Head(ctx)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && head.Last == 0 && !head.HasBase {
		return nil, errNoCommits
	}
	if err != nil {
		return nil, err
	}
	t := &taker{Contents: newContents(head.Time)}
	base, err := baseOf(ctx, js, log, head, source.WithoutHistory)
	if errors.Is(err, eventlog.ErrHole) && base.GetSequence() > 0 {
		t.leftOut, head.Last = head.Last-base.GetSequence(), base.GetSequence()
	} else if err != nil {
		return nil, err
	}
	if err := t.begin(out, source, base); err != nil {
		return nil, err
	}
	// A secret is stored before the commit that names it, and removed after the one that ends its group. So one that
	// is missing afterwards belongs to a group whose end is further on in the log.
	for round := 0; round == 0 || round < maxRounds && t.leftOut == 0 && t.position() < head.Last && len(t.secretProblems()) > 0; round++ {
		if err := log.Read(ctx, t.position(), head.Last, t.addCommit); errors.Is(err, eventlog.ErrHole) && !source.WithoutHistory {
			return nil, fmt.Errorf("%w; if no copy is whole, --without-history backs up the groups as they are", err)
		} else if err != nil {
			return nil, err
		}
		if err := secrets.Export(ctx, js, t.addSecret); err != nil {
			return nil, err
		}
		if head, err = log.Head(ctx); err != nil {
			return nil, err
		}
	}
	if err := providers.ExportClaims(ctx, js, t.addClaims); err != nil {
		return nil, err
	}
	return t.Contents, t.out.finish()
}

// baseOf returns the checkpoint that the backup starts from, or nil. With eventlog.ErrHole, it is the state before the hole.
func baseOf(ctx context.Context, js jetstream.JetStream, log *eventlog.Log, head eventlog.Head, latest bool) (*checkpointv1.Checkpoint, error) {
	store := checkpoint.New(js, log.ID(), 0)
	if !latest && !head.HasBase {
		return nil, nil
	}
	if !latest {
		return store.Base(ctx, head)
	}
	v, err := keeper.Read(ctx, log, store)
	if v == nil {
		return nil, err
	}
	return v.Checkpoint(), err
}

type taker struct {
	*Contents

	out *writer
}

func (t *taker) begin(out io.Writer, source Source, base *checkpointv1.Checkpoint) (err error) {
	if base == nil {
		t.out, err = newWriter(out, wholeFormat, t.header(source))
		return err
	}
	data, err := group.Encode(base)
	if err := cmp.Or(err, t.startFrom(base)); err != nil {
		return err
	}
	// A restore tells users from when on their changes are lost.
	if last := t.groups[base.GetLastGroupId()]; t.leftOut > 0 && last != nil {
		t.Time = last.state.LastCommitAt
	}
	if t.out, err = newWriter(out, format, t.header(source)); err != nil {
		return err
	}
	return t.out.write(&backupv1.Record{Kind: &backupv1.Record_Checkpoint{Checkpoint: data}})
}

func (t *taker) header(source Source) *backupv1.Header {
	return &backupv1.Header{Installation: source.Installation, Time: timestamppb.New(t.Time), Release: source.Release}
}

// position is the sequence of the last commit that the backup covers.
func (t *taker) position() uint64 { return t.base.GetSequence() + t.Commits }

func (t *taker) addCommit(m eventlog.Message) error {
	if err := t.fold(m); err != nil {
		return err
	}
	commit := &backupv1.Commit{Cluster: m.Cluster, GroupId: m.GroupID, Headers: m.Headers, Data: m.Data}
	return t.out.write(&backupv1.Record{Kind: &backupv1.Record_Commit{Commit: commit}})
}

func (t *taker) addSecret(name string, sealed []byte) error {
	if _, written := t.secrets[name]; written {
		return nil
	}
	t.secrets[name] = nil
	return t.out.write(&backupv1.Record{Kind: &backupv1.Record_Secret{Secret: &backupv1.Secret{Name: name, Sealed: sealed}}})
}

func (t *taker) addClaims(pool string, data []byte) error {
	return t.out.write(&backupv1.Record{Kind: &backupv1.Record_Claims{Claims: &backupv1.Claims{Pool: pool, Data: data}}})
}
