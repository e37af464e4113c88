package secrets

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/drover-project/drover/internal/platform/files"
)

const (
	keyBytes         = 32
	fingerprintBytes = 8
)

// Key is an AES-256-GCM key.
type Key struct {
	aead        cipher.AEAD
	fingerprint []byte
	// hashKey is derived from it, for Hashes.
	hashKey []byte
}

// GenerateKey returns the text of a new key file.
func GenerateKey() string {
	key := make([]byte, keyBytes)
	rand.Read(key)
	return base64.StdEncoding.EncodeToString(key) + "\n"
}

// ReadKey reads a file that holds 32 bytes in base64.
func ReadKey(path string) (Key, error) {
	text, err := files.ReadText(path)
	if err != nil {
		return Key{}, err
	}
	raw, err := base64.StdEncoding.DecodeString(strings.TrimSpace(string(text)))
	if err != nil || len(raw) != keyBytes {
		return Key{}, fmt.Errorf("%s does not hold %d bytes in base64; make a key with `drover secrets new-key`", path, keyBytes)
	}
	block, err := aes.NewCipher(raw)
	if err != nil {
		return Key{}, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	sum := sha256.Sum256(raw)
	return Key{aead: aead, fingerprint: sum[:fingerprintBytes], hashKey: keyedHash(raw, "drover: hashes of user data")}, err
}

func keyedHash(key []byte, text string) []byte {
	hash := hmac.New(sha256.New, key)
	hash.Write([]byte(text))
	return hash.Sum(nil)
}

// ReadKeys reads the files of secrets.key_files.
func ReadKeys(paths []string) ([]Key, error) {
	keys := make([]Key, len(paths))
	for i, path := range paths {
		var err error
		if keys[i], err = ReadKey(path); err != nil {
			return nil, fmt.Errorf("secrets.key_files: %w", err)
		}
	}
	return keys, nil
}
