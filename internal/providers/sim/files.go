package sim

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/time/rate"

	"github.com/drover-project/drover/internal/platform/files"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	storeFormat   = 1
	machinesDir   = "machines"
	deletedDir    = "deleted"
	keepDeleted   = 24 * time.Hour
	lockFile      = "lock"
	machineSuffix = ".json"
)

// fileStore keeps a file for each machine, so that machines outlive any process and several processes can share them.
type fileStore struct {
	dir string
	// A file lock doesn't exclude the goroutines of its own process.
	mu   sync.Mutex
	lock *flock.Flock
	// decoded caches the records by name, so that a list need not decode every file again.
	decoded sync.Map
	pruning rate.Sometimes
}

type decoded struct {
	sum    [sha256.Size]byte
	record record
}

func openFiles(dir string) (*fileStore, error) {
	s := &fileStore{dir: dir, lock: flock.New(filepath.Join(dir, lockFile)), pruning: rate.Sometimes{Interval: time.Hour}}
	return s, errors.Join(os.MkdirAll(filepath.Join(dir, machinesDir), 0o750), os.MkdirAll(filepath.Join(dir, deletedDir), 0o750))
}

func (s *fileStore) locked(change func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.lock.Lock(); err != nil {
		return err
	}
	return errors.Join(change(), s.lock.Unlock())
}

func machineFile(name string) string {
	return filepath.Join(machinesDir, filepath.Base(name)+machineSuffix)
}

func (s *fileStore) get(name string) (*record, error) {
	path := filepath.Join(s.dir, machineFile(name))
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		s.decoded.Delete(name)
		return nil, fmt.Errorf("%s: %w", name, provider.ErrNotFound)
	}
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(data)
	if last, ok := s.decoded.Load(name); ok && last.(*decoded).sum == sum {
		return new(last.(*decoded).record), nil
	}
	var r record
	switch err := decode(path, data, &r); {
	case err != nil:
		return nil, err
	case r.Format != storeFormat:
		return nil, fmt.Errorf("machine %s is stored in format %d, and this release reads %d", name, r.Format, storeFormat)
	case r.Node == nil:
		return nil, fmt.Errorf("machine %s is stored without its Node; delete %s", name, path)
	}
	s.decoded.Store(name, &decoded{sum, r})
	return &r, nil
}

func (s *fileStore) put(r *record) error { return s.write(machineFile(r.Node.Name), r) }

func (s *fileStore) remove(name string) error {
	defer s.decoded.Delete(name)
	s.pruning.Do(s.pruneDeleted)
	return s.locked(func() error {
		path, now := filepath.Join(s.dir, machineFile(name)), time.Now()
		if err := os.Chtimes(path, now, now); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return os.Rename(path, filepath.Join(s.dir, deletedFile(name)))
	})
}

func deletedFile(name string) string {
	return filepath.Join(deletedDir, filepath.Base(machineFile(name)))
}

func (s *fileStore) getDeleted(name string) (*record, error) {
	var r record
	if err := s.read(deletedFile(name), &r); err != nil || r.Node == nil {
		return nil, cmp.Or(err, provider.ErrNotFound)
	}
	return &r, nil
}

// pruneDeleted leaves what it can't remove for the next time.
func (s *fileStore) pruneDeleted() {
	entries, _ := os.ReadDir(filepath.Join(s.dir, deletedDir))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > keepDeleted {
			_ = os.Remove(filepath.Join(s.dir, deletedDir, entry.Name()))
		}
	}
}

func (s *fileStore) names() ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, machinesDir))
	var names []string
	for _, file := range entries {
		if name, ok := strings.CutSuffix(file.Name(), machineSuffix); ok {
			names = append(names, name)
		}
	}
	return names, err
}

func (s *fileStore) read(file string, value any) error {
	path := filepath.Join(s.dir, file)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return decode(path, data, value)
}

func decode(path string, data []byte, value any) error {
	if err := json.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is damaged: %w; restore or delete it", path, err)
	}
	return nil
}

func (s *fileStore) write(file string, value any) error {
	// Every file in the machines' folder is a machine. Waiting for the disk would double the time of a large rollout.
	return files.Replace(filepath.Join(s.dir, file), 0o600, files.Options{DraftDir: s.dir, NoSync: true}, func(draft *os.File) error {
		return json.NewEncoder(draft).Encode(value)
	})
}
