package dev

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/drover-project/drover/internal/config"
	configv1 "github.com/drover-project/drover/internal/config/v1"
	"github.com/drover-project/drover/internal/secrets"
)

// lock keeps a second process off the data directory. A process that is killed lets go of it.
func lock(dir string) (unlock func() error, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w; choose another folder with --data-dir", err)
	}
	file := flock.New(filepath.Join(dir, "lock"))
	locked, err := file.TryLock()
	if err == nil && !locked {
		err = fmt.Errorf("another `drover dev` is using %s; stop it, or choose another folder with --data-dir", dir)
	}
	return file.Unlock, err
}

// configure returns the configuration of the data directory, and gives a new one its installation and its key.
func configure(dir string, embedded bool) (*configv1.Config, error) {
	kind := map[bool]string{true: "the embedded cluster", false: "a real cluster"}[embedded]
	// In another cluster every Node would look deleted.
	switch madeFor, err := readOrWrite(filepath.Join(dir, "cluster-kind"), kind); {
	case err != nil:
		return nil, err
	case madeFor != kind:
		return nil, fmt.Errorf("%s holds the groups of %s; choose another folder with --data-dir to use %s", dir, madeFor, kind)
	}
	installation, err := readOrWrite(filepath.Join(dir, "installation"), "dev-"+strings.ToLower(rand.Text()[:8]))
	if err != nil {
		return nil, err
	}
	keyFile := filepath.Join(dir, "secrets.key")
	if _, err := readOrWrite(keyFile, secrets.GenerateKey()); err != nil {
		return nil, err
	}
	settings := &configv1.Config{
		Installation: installation,
		Secrets:      &configv1.Secrets{KeyFiles: []string{keyFile}},
		// Simulated machines answer at once, and a rehearsal shouldn't wait as it would for a cloud.
		Clusters: []*configv1.Cluster{{Name: Cluster, Machines: &configv1.Machines{
			SettleTime:   durationpb.New(time.Second),
			FirstRetry:   durationpb.New(250 * time.Millisecond),
			LongestRetry: durationpb.New(2 * time.Second),
			PollInterval: durationpb.New(5 * time.Second),
		}}},
	}
	config.FillDefaults(settings)
	return settings, nil
}

// readOrWrite returns a file's text, after writing it if the file is missing or a crash left it empty.
func readOrWrite(file, text string) (string, error) {
	stored, err := os.ReadFile(file)
	if len(stored) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(stored)), err
	}
	return text, os.WriteFile(file, []byte(text), 0o600)
}
