package dev

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/drover-project/drover/internal/config"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/platform/files"
	"github.com/drover-project/drover/internal/store/datadir"
	"github.com/drover-project/drover/internal/store/secrets"
)

func lock(path string) (*datadir.Dir, error) {
	dir, err := datadir.Lock(path)
	if errors.Is(err, datadir.ErrInUse) {
		return nil, fmt.Errorf("another `drover dev` is using %s, or `drover serve all` is; stop it, or choose another folder with --data-dir", path)
	}
	return dir, err
}

// configure returns the configuration of the data directory, and gives a new one its installation and its key.
func configure(dir *datadir.Dir, path string, embedded bool) (*configv1.Config, error) {
	installation, err := datadir.Installation(path)
	if err != nil {
		return nil, err
	}
	kindFile := filepath.Join(path, "cluster-kind")
	if _, err := os.Stat(kindFile); err != nil && installation != "" {
		return nil, fmt.Errorf("%s holds installation %q of `drover serve all`; choose another folder with --data-dir", path, installation)
	}
	kind := map[bool]string{true: "the embedded cluster", false: "a real cluster"}[embedded]
	// Refuse a change between the embedded cluster and a real one, after which every Node would look deleted.
	switch madeFor, err := readOrWrite(kindFile, kind); {
	case err != nil:
		return nil, err
	case madeFor != kind:
		return nil, fmt.Errorf("%s holds the groups of %s; choose another folder with --data-dir to use %s", path, madeFor, kind)
	}
	installation = cmp.Or(installation, "dev-"+strings.ToLower(rand.Text()[:8]))
	if err := dir.Claim(installation); err != nil {
		return nil, err
	}
	keyFile := filepath.Join(path, "secrets.key")
	if _, err := readOrWrite(keyFile, secrets.GenerateKey()); err != nil {
		return nil, err
	}
	settings := &configv1.Config{
		Installation: installation,
		Secrets:      &configv1.Secrets{KeyFiles: []string{keyFile}},
		// Simulated machines answer at once, so these times are much shorter than the defaults for a cloud.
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

// readOrWrite returns a file's text, after writing it if the file is missing or empty.
func readOrWrite(file, text string) (string, error) {
	stored, err := os.ReadFile(file)
	if len(stored) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return strings.TrimSpace(string(stored)), err
	}
	return text, files.Write(file, []byte(text), 0o600)
}
