package backup

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/types/known/timestamppb"

	backupv1 "github.com/drover-project/drover/internal/gen/backup/v1"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/secrets"
)

// maxRounds limits how often Take reads further in the log to find the deletion that explains a missing secret.
const maxRounds = 5

// errNoCommits keeps the scheduled backup that follows a loss of the log from replacing a good one.
var errNoCommits = errors.New("NATS has no commit of Drover's, so there is nothing to back up; check nats.url or --data-dir")

// Take writes a backup while the services run. It needs no key, and changes nothing.
func Take(ctx context.Context, js jetstream.JetStream, installation, release string, out io.Writer) (*Contents, error) {
	log, err := eventlog.Find(ctx, js, installation)
	var head uint64
	if err == nil {
		head, err = log.Head(ctx)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && head == 0 {
		return nil, errNoCommits
	}
	if err != nil {
		return nil, err
	}
	t := &taker{Contents: newContents(time.Now())}
	if t.out, err = newWriter(out, &backupv1.Header{Installation: installation, Time: timestamppb.New(t.Time), Release: release}); err != nil {
		return nil, err
	}
	// A secret is stored before the commit that names it, and removed after the one that ends its group. So one that
	// is missing afterwards belongs to a group whose end is further on in the log.
	for round := 0; t.Commits < head && (round == 0 || round < maxRounds && len(t.secretProblems()) > 0); round++ {
		if err := log.Read(ctx, t.Commits, head, t.addCommit); err != nil {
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

type taker struct {
	*Contents

	out *writer
}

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
