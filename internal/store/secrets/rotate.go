package secrets

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// Rotate encrypts every secret with the first key. Their ids stay, so no node is outdated.
// It goes on past a secret that it can't read, and is safe to repeat and to run beside the services.
func Rotate(ctx context.Context, js jetstream.JetStream, keys []Key) (rotated, total int, failures error) {
	if len(keys) == 0 {
		return 0, 0, ErrNoKey
	}
	kv, err := js.KeyValue(ctx, bucketName)
	if err != nil {
		return 0, 0, fmt.Errorf("open bucket %s: %w", bucketName, err)
	}
	names, err := kv.Keys(ctx)
	if err != nil && !errors.Is(err, jetstream.ErrNoKeysFound) {
		return 0, 0, fmt.Errorf("list the secrets: %w", err)
	}
	for _, name := range names {
		changed, err := reseal(ctx, kv, keys, name)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("secret %s: %w", name, err))
		} else if changed {
			rotated++
		}
	}
	return rotated, len(names), failures
}

func reseal(ctx context.Context, kv jetstream.KeyValue, keys []Key, name string) (bool, error) {
	entry, err := kv.Get(ctx, name)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return false, nil
	}
	if err != nil || bytes.HasPrefix(entry.Value(), header(keys[0])) {
		return false, err
	}
	text, err := unseal(keys, name, entry.Value())
	if err == nil {
		// The revision keeps a deleted group's secret from coming back.
		_, err = kv.Update(ctx, name, seal(keys[0], name, text), entry.Revision())
	}
	return true, err
}
