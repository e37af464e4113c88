// Package secrets stores user data apart from the log, encrypted.
//
// A secret's id is random, so it says nothing of the text and outlives any key. Its stored form is one byte of format,
// the key's fingerprint, and the AES-GCM nonce and ciphertext, authenticated together with the group's and its own id.
package secrets

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	bucket   = "drover-secrets"
	idPrefix = "secret-"
	format   = 1
)

// ErrNoKey means that the configuration has no key that would do.
var ErrNoKey = errors.New("the key is not in secrets.key_files of Drover's configuration")

// Store keeps the secrets of all groups in a JetStream KV bucket.
type Store struct {
	js   jetstream.JetStream
	kv   jetstream.KeyValue
	keys []Key
}

// Open finds or creates the bucket. The first key encrypts, and all decrypt.
func Open(ctx context.Context, js jetstream.JetStream, keys []Key, replicas int) (*Store, error) {
	kv, err := js.KeyValue(ctx, bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		kv, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucket, Replicas: replicas})
	}
	if err != nil {
		return nil, fmt.Errorf("open bucket %s: %w", bucket, err)
	}
	return &Store{js: js, kv: kv, keys: keys}, nil
}

// NewID returns the id for a new secret.
func NewID() string { return idPrefix + strings.ToLower(rand.Text()) }

// CanEncrypt reports whether the store has a key.
func (s *Store) CanEncrypt() bool { return len(s.keys) > 0 }

// Put stores a group's secret.
func (s *Store) Put(ctx context.Context, groupID, id, text string) error {
	if !s.CanEncrypt() {
		return ErrNoKey
	}
	name := groupID + "." + id
	if _, err := s.kv.Put(ctx, name, s.seal(name, text)); err != nil {
		return fmt.Errorf("store %s: %w", id, err)
	}
	return nil
}

// Get returns the text of a group's secret.
func (s *Store) Get(ctx context.Context, groupID, id string) (string, error) {
	name := groupID + "." + id
	entry, err := s.kv.Get(ctx, name)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", id, err)
	}
	text, err := s.open(name, entry.Value())
	if err != nil {
		return "", fmt.Errorf("decrypt %s: %w", id, err)
	}
	return text, nil
}

// Forget removes all secrets of a group.
func (s *Store) Forget(ctx context.Context, groupID string) error {
	if strings.ContainsAny(groupID, "*>") {
		return fmt.Errorf("forget the secrets of %q: %w", groupID, jetstream.ErrInvalidKey)
	}
	stream, err := s.js.Stream(ctx, "KV_"+bucket)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject("$KV."+bucket+"."+groupID+".*"))
}

func header(key Key) []byte { return append([]byte{format}, key.fingerprint...) }

func (s *Store) seal(name, text string) []byte {
	return s.keys[0].aead.Seal(header(s.keys[0]), nil, []byte(text), []byte(name))
}

func (s *Store) open(name string, stored []byte) (string, error) {
	if len(stored) <= fingerprintBytes || stored[0] != format {
		return "", errors.New("it is damaged, or a newer release of Drover stored it")
	}
	for _, key := range s.keys {
		if sealed, ok := bytes.CutPrefix(stored, header(key)); ok {
			text, err := key.aead.Open(nil, nil, sealed, []byte(name))
			return string(text), err
		}
	}
	return "", ErrNoKey
}
