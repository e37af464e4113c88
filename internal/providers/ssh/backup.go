package ssh

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/store/eventlog"
)

// ExportClaims hands over each pool's claims as they are stored. It creates nothing.
func ExportClaims(ctx context.Context, js jetstream.JetStream, each func(pool string, data []byte) error) error {
	stream, err := js.Stream(ctx, Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	var info *jetstream.StreamInfo
	if err == nil {
		info, err = stream.Info(ctx, jetstream.WithSubjectFilter(subjectPrefix+"*"))
	}
	if err != nil {
		return fmt.Errorf("list the ssh pools: %w", err)
	}
	for _, subject := range slices.Sorted(maps.Keys(info.State.Subjects)) {
		pool := strings.TrimPrefix(subject, subjectPrefix)
		msg, err := stream.GetLastMsgForSubject(ctx, subject)
		if err != nil {
			return fmt.Errorf("read the claims of ssh pool %s: %w", pool, err)
		}
		if err := each(pool, msg.Data); err != nil {
			return err
		}
	}
	return nil
}

// ImportClaims stores what ExportClaims gave, unless the pool still has claims. Those are newer, and the hosts don't go back in time.
func ImportClaims(ctx context.Context, js jetstream.JetStream, replicas int, pool string, data []byte) error {
	_, err := (&claims{js: js, replicas: replicas}).open(ctx)
	if err == nil {
		_, err = js.Publish(ctx, subjectPrefix+pool, data, jetstream.WithExpectLastSequencePerSubject(0))
	}
	if err != nil && !eventlog.LostRace(err) {
		return fmt.Errorf("store the claims of ssh pool %s: %w", pool, eventlog.ExplainFull(err))
	}
	return nil
}
