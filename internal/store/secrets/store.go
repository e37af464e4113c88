// Package secrets stores user data apart from the log, encrypted.
//
// A secret's id is random, so it says nothing of the text and outlives any key. Its stored form is one byte of format,
// the key's fingerprint, and the AES-GCM nonce and ciphertext, authenticated together with the group's and its own id.
package secrets

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const idPrefix = "secret-"

// ErrNoKey means that the configuration lacks the key that is needed.
var ErrNoKey = errors.New("the key is not in secrets.key_files of Drover's configuration")

// ErrMissing means that no secret has the id.
var ErrMissing = errors.New("there is no such secret")

// Store keeps the secrets of all groups.
type Store struct {
	backend backend
	keys    []Key
}

// backend holds sealed secrets by name.
type backend interface {
	put(ctx context.Context, name string, sealed []byte) error
	get(ctx context.Context, name string) ([]byte, error)
	forget(ctx context.Context, groupID string) error
	names(ctx context.Context) ([]string, error)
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
	name := Name(groupID, id)
	if err := s.backend.put(ctx, name, seal(s.keys[0], name, text)); err != nil {
		return fmt.Errorf("store %s: %w", id, err)
	}
	return nil
}

// Get returns the text of a group's secret.
func (s *Store) Get(ctx context.Context, groupID, id string) (string, error) {
	name := Name(groupID, id)
	sealed, err := s.backend.get(ctx, name)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", id, err)
	}
	text, err := unseal(s.keys, name, sealed)
	if err != nil {
		return "", fmt.Errorf("decrypt %s: %w", id, err)
	}
	return text, nil
}

// Hashes returns an HMAC of the text for each key. Texts can be compared by it, but not guessed without the key.
func (s *Store) Hashes(text string) (hashes [][]byte) {
	for _, key := range s.keys {
		hashes = append(hashes, keyedHash(key.hashKey, text))
	}
	return hashes
}

// Name returns what a group's secret is stored under.
func Name(groupID, id string) string { return groupID + "." + id }

// GroupIDs returns the groups that have a secret.
func (s *Store) GroupIDs(ctx context.Context) ([]string, error) {
	ids, err := s.backend.names(ctx)
	for i, name := range ids {
		ids[i], _, _ = strings.Cut(name, ".")
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

// Forget removes all secrets of a group.
func (s *Store) Forget(ctx context.Context, groupID string) error {
	// NATS would take these for wildcards, and forget the secrets of other groups.
	if strings.ContainsAny(groupID, "*>") {
		return fmt.Errorf("%q is not the id of a group", groupID)
	}
	return s.backend.forget(ctx, groupID)
}
