package secrets

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

const bucketName = "drover-secrets"

// Open finds or creates the JetStream KV bucket of the secrets. The first key encrypts, and all decrypt.
func Open(ctx context.Context, js jetstream.JetStream, keys []Key, replicas int) (*Store, error) {
	kv, err := js.KeyValue(ctx, bucketName)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		kv, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucketName, Replicas: replicas})
	}
	if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", bucketName, err)
	}
	return &Store{shelf: bucket{js, kv}, keys: keys}, nil
}

type bucket struct {
	js jetstream.JetStream
	kv jetstream.KeyValue
}

func (b bucket) put(ctx context.Context, name string, sealed []byte) error {
	_, err := b.kv.Put(ctx, name, sealed)
	return err
}

func (b bucket) get(ctx context.Context, name string) ([]byte, error) {
	entry, err := b.kv.Get(ctx, name)
	if err != nil {
		return nil, err
	}
	return entry.Value(), nil
}

func (b bucket) forget(ctx context.Context, groupID string) error {
	stream, err := b.js.Stream(ctx, "KV_"+bucketName)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject("$KV."+bucketName+"."+groupID+".*"))
}
