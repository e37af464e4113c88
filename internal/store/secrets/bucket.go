package secrets

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/store/eventlog"
)

const (
	bucketName = "drover-secrets"
	// Stream is the name of the JetStream stream that holds the bucket.
	Stream        = "KV_" + bucketName
	subjectPrefix = "$KV." + bucketName + "."

	// replicaLag is the pause before a secret that only the leader has is read again.
	replicaLag = 20 * time.Millisecond
	maxReads   = 100
)

// Open finds or creates the JetStream KV bucket of the secrets. The first key encrypts, and all decrypt.
func Open(ctx context.Context, js jetstream.JetStream, keys []Key, replicas int) (*Store, error) {
	kv, err := js.KeyValue(ctx, bucketName)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		kv, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucketName, Replicas: replicas})
	}
	if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", bucketName, err)
	}
	return &Store{backend: bucket{js, kv}, keys: keys}, nil
}

type bucket struct {
	js jetstream.JetStream
	kv jetstream.KeyValue
}

func (b bucket) put(ctx context.Context, name string, sealed []byte) error {
	_, err := b.kv.Put(ctx, name, sealed)
	return eventlog.ExplainFull(err)
}

// get confirms with the leader that a secret is missing, because any replica may answer a read and may lag.
func (b bucket) get(ctx context.Context, name string) ([]byte, error) {
	for range maxReads {
		entry, err := b.kv.Get(ctx, name)
		if err == nil {
			return entry.Value(), nil
		}
		if !errors.Is(err, jetstream.ErrKeyNotFound) {
			return nil, err
		}
		if names, err := b.list(ctx, name); err != nil {
			return nil, err
		} else if len(names) == 0 {
			return nil, ErrMissing
		}
		time.Sleep(replicaLag)
	}
	return nil, fmt.Errorf("bucket %s lists it, and does not return it", bucketName)
}

// list asks the leader for the names that match a NATS filter.
func (b bucket) list(ctx context.Context, filter string) ([]string, error) {
	stream, err := b.js.Stream(ctx, Stream)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(subjectPrefix+filter))
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(info.State.Subjects))
	for i, subject := range names {
		names[i] = strings.TrimPrefix(subject, subjectPrefix)
	}
	return names, nil
}

func (b bucket) names(ctx context.Context) ([]string, error) { return b.list(ctx, ">") }

func (b bucket) forget(ctx context.Context, groupID string) error {
	stream, err := b.js.Stream(ctx, Stream)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject(subjectPrefix+groupID+".*"))
}
