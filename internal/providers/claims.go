package providers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/providers/claimstore"
)

// A backup names each value PROVIDER/KEY. Its format leaves the provider out for this one.
const impliedProvider = "ssh"

// Streams returns the names of the streams in which providers keep their claims, sorted.
func Streams() (names []string) {
	for _, kind := range Kinds {
		if kind.stream != nil {
			names = append(names, kind.stream.Name)
		}
	}
	slices.Sort(names)
	return names
}

// ExportClaims calls each with every value that belongs in a backup, as it is stored. It creates nothing.
func ExportClaims(ctx context.Context, js jetstream.JetStream, each func(name string, data []byte) error) error {
	for _, provider := range slices.Sorted(maps.Keys(Kinds)) {
		claims := Kinds[provider].stream
		if claims == nil || !claims.InBackup {
			continue
		}
		stream, err := js.Stream(ctx, claims.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		var info *jetstream.StreamInfo
		if err == nil {
			info, err = stream.Info(ctx, jetstream.WithSubjectFilter(claims.Subjects))
		}
		if err != nil {
			return fmt.Errorf("list the %s pools: %w", provider, err)
		}
		for _, subject := range slices.Sorted(maps.Keys(info.State.Subjects)) {
			key := strings.TrimPrefix(subject, claims.Prefix())
			msg, err := stream.GetLastMsgForSubject(ctx, subject)
			if err != nil {
				return fmt.Errorf("read the claims of %s pool %s: %w", provider, key, err)
			}
			if err := each(strings.TrimPrefix(provider+"/"+key, impliedProvider+"/"), msg.Data); err != nil {
				return err
			}
		}
	}
	return nil
}

// ImportClaims stores a value from ExportClaims. If NATS still has one of that name, it is newer and is kept.
func ImportClaims(ctx context.Context, js jetstream.JetStream, replicas int, name string, data []byte) error {
	provider, key, named := strings.Cut(name, "/")
	if !named {
		provider, key = impliedProvider, name
	}
	claims := Kinds[provider].stream
	if claims == nil {
		return fmt.Errorf("the backup has claims of the provider %s, which this release does not know; use a newer release", provider)
	}
	if _, err := claimstore.New(js, claims, replicas).Write(ctx, key, data, 0); err != nil && !errors.Is(err, claimstore.ErrConflict) {
		return fmt.Errorf("store the claims of %s pool %s: %w", provider, key, err)
	}
	return nil
}
