package secrets

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// Export hands over every secret as it is stored, encrypted. It needs no key, and creates nothing.
func Export(ctx context.Context, js jetstream.JetStream, each func(name string, sealed []byte) error) error {
	kv, err := js.KeyValue(ctx, bucketName)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("open bucket %s: %w", bucketName, err)
	}
	b := bucket{js, kv}
	names, err := b.list(ctx, ">")
	if err != nil {
		return fmt.Errorf("list the secrets: %w", err)
	}
	for _, name := range names {
		switch sealed, err := b.get(ctx, name); {
		case errors.Is(err, ErrMissing):
			// Its group has just been deleted.
		case err != nil:
			return fmt.Errorf("read secret %s: %w", name, err)
		default:
			if err := each(name, sealed); err != nil {
				return err
			}
		}
	}
	return nil
}

// Import stores a secret as Export gave it.
func (s *Store) Import(ctx context.Context, name string, sealed []byte) error {
	if err := s.backend.put(ctx, name, sealed); err != nil {
		return fmt.Errorf("store secret %s: %w", name, err)
	}
	return nil
}

// Check fails unless one of the keys decrypts a secret that Export gave.
func Check(keys []Key, name string, sealed []byte) error {
	_, err := unseal(keys, name, sealed)
	return err
}
