package secrets_test

import (
	"encoding/base64"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/store/secrets"
	"github.com/drover-project/drover/internal/testing/natstest"
)

const (
	sampleKey = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="
	// sample is "#cloud-config\n" as secret-sample of the group web, in format 1. Every release has to read it.
	sample = "01630dcd2966c433666465666768696a6b6c6d6e6f6b78b2090c8d7bfd510c3981bd6f9522c160e411220e2b2d60bd8a83be4c"
)

func readKey(t *testing.T, text string) (secrets.Key, error) {
	path := filepath.Join(t.TempDir(), "drover.key")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return secrets.ReadKey(path)
}

func open(t *testing.T, js jetstream.JetStream, keyFiles ...string) *secrets.Store {
	var keys []secrets.Key
	for _, text := range keyFiles {
		key, err := readKey(t, text)
		require.NoError(t, err)
		keys = append(keys, key)
	}
	store, err := secrets.Open(t.Context(), js, keys, 1)
	require.NoError(t, err)
	return store
}

func requireText(t *testing.T, store *secrets.Store, group, id, want string) {
	t.Helper()
	text, err := store.Get(t.Context(), group, id)
	require.NoError(t, err)
	require.Equal(t, want, text)
}

func plant(t *testing.T, js jetstream.JetStream, name string, stored []byte) {
	kv, err := js.KeyValue(t.Context(), "drover-secrets")
	require.NoError(t, err)
	_, err = kv.Put(t.Context(), name, stored)
	require.NoError(t, err)
}

func TestASecretComesBackAsItWent(t *testing.T) {
	store := open(t, natstest.Start(t, 1).Connect(), secrets.GenerateKey())
	for _, text := range []string{"", "naïve\r\n\x00", strings.Repeat("x", 32<<10)} {
		id := secrets.NewID()
		require.NoError(t, store.Put(t.Context(), "web", id, text))
		requireText(t, store, "web", id, text)
	}
}

func TestTheFirstKeyEncryptsAndAllDecrypt(t *testing.T) {
	js, old, next := natstest.Start(t, 1).Connect(), secrets.GenerateKey(), secrets.GenerateKey()
	require.NoError(t, open(t, js, old).Put(t.Context(), "web", "before", "one"))
	both := open(t, js, next, old)
	require.NoError(t, both.Put(t.Context(), "web", "after", "two"))
	requireText(t, both, "web", "before", "one")
	requireText(t, open(t, js, next), "web", "after", "two")

	_, err := open(t, js, old).Get(t.Context(), "web", "after")
	require.ErrorIs(t, err, secrets.ErrNoKey)
	keyless := open(t, js)
	require.False(t, keyless.CanEncrypt())
	require.ErrorIs(t, keyless.Put(t.Context(), "web", "none", "three"), secrets.ErrNoKey)
}

func TestTheStoredFormatIsReadWithAKeyFileAsEditorsSaveIt(t *testing.T) {
	js := natstest.Start(t, 1).Connect()
	stored, _ := hex.DecodeString(sample)
	for _, keyFile := range []string{sampleKey, sampleKey + "\r\n", "\ufeff" + sampleKey + " \n\n"} {
		store := open(t, js, keyFile)
		plant(t, js, "web.secret-sample", stored)
		requireText(t, store, "web", "secret-sample", "#cloud-config\n")
	}
}

func TestASecretThatWasChangedOrMovedIsRefused(t *testing.T) {
	js := natstest.Start(t, 1).Connect()
	store := open(t, js, sampleKey)
	refusal := func(group, id string, stored []byte) error {
		plant(t, js, group+"."+id, stored)
		text, err := store.Get(t.Context(), group, id)
		require.Empty(t, text)
		return err
	}
	stored, _ := hex.DecodeString(sample)
	for i := range stored {
		flipped := slices.Clone(stored)
		flipped[i] ^= 1
		require.Error(t, refusal("web", "secret-sample", flipped), "byte %d", i)
		require.Error(t, refusal("web", "secret-sample", stored[:i]), "cut at %d", i)
	}
	require.Error(t, refusal("gpu", "secret-sample", stored))
	require.Error(t, refusal("web", "secret-other", stored))
	require.ErrorContains(t, refusal("web", "secret-sample", append([]byte{2}, stored[1:]...)), "newer release")
}

func TestTheFilesOfNATSHoldNoPlainText(t *testing.T) {
	const marker = "a-marker-in-the-user-data"
	servers, id := natstest.Start(t, 1), secrets.NewID()
	require.NoError(t, open(t, servers.Connect(), sampleKey).Put(t.Context(), "web", id, marker))
	servers.Stop(0)

	var all []byte
	files := os.DirFS(servers.Dir(0))
	require.NoError(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, path)
		all = append(all, data...)
		return err
	}))
	require.Contains(t, string(all), id, "these are not the store's files")
	require.NotContains(t, string(all), marker)
}

func TestForgetRemovesOneGroupsSecrets(t *testing.T) {
	store := open(t, natstest.Start(t, 1).Connect(), sampleKey)
	for _, name := range [][2]string{{"web", "a"}, {"web", "b"}, {"web2", "a"}} {
		require.NoError(t, store.Put(t.Context(), name[0], name[1], "text"))
	}
	for range 2 {
		require.NoError(t, store.Forget(t.Context(), "web"))
	}
	require.Error(t, store.Forget(t.Context(), "*"))
	for _, id := range []string{"a", "b"} {
		_, err := store.Get(t.Context(), "web", id)
		require.ErrorIs(t, err, secrets.ErrMissing)
	}
	requireText(t, store, "web2", "a", "text")
}

func TestABadKeyFileIsRefusedWithoutQuotingIt(t *testing.T) {
	for _, text := range []string{"", "my password", base64.StdEncoding.EncodeToString(make([]byte, 16)), strings.Repeat("ab", 32)} {
		_, err := readKey(t, text)
		require.Regexp(t, "^\\S+drover.key does not hold 32 bytes in base64; make a key with `drover secrets new-key`$", err.Error())
	}
}
