package memory

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"
)

const (
	shortestSaveDelay = 200 * time.Millisecond
	// saveDelayFactor keeps a large, busy cluster from spending more than a tenth of a core on its state file.
	saveDelayFactor = 10
)

// disk keeps the state file. The whole file is replaced a moment after a change. A change of a Node is also
// appended to it before any watch sees it, because Drover would replace a machine whose Node a crash had lost.
// So is a change of a tenancy policy, or a restart would let waiting pods in.
type disk struct {
	// saving is taken before the cluster's lock, which guards the other fields.
	saving sync.Mutex
	// file is nil if there is no state file, or it is not open.
	file  *os.File
	timer *time.Timer
	delay time.Duration
	// unsaved holds the appended changes that the file being written will lack.
	unsaved []entry
}

func (c *Cluster) openStateFile() error {
	path := c.opts.StateFile
	if path == "" {
		return nil
	}
	err := c.do(func() error {
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			return os.MkdirAll(filepath.Dir(path), 0o700)
		}
		if err != nil {
			return err
		}
		return errors.Join(c.readState(file), file.Close())
	})
	if err != nil {
		err = fmt.Errorf("read the embedded cluster from %s: %w; move the file away to start with an empty cluster", path, err)
	} else {
		err = c.save()
	}
	if err != nil {
		c.stop()
	}
	return err
}

func (c *Cluster) closeStateFile() error {
	if c.opts.StateFile == "" {
		return nil
	}
	c.disk.saving.Lock()
	defer c.disk.saving.Unlock()
	err := c.save()
	c.mu.Lock()
	defer c.mu.Unlock()
	err = errors.Join(err, c.disk.file.Close())
	c.disk.file = nil
	return err
}

func (c *Cluster) journal(change entry) {
	if c.disk.file == nil {
		return
	}
	c.disk.unsaved = append(c.disk.unsaved, change)
	if err := json.NewEncoder(c.disk.file).Encode(change); err != nil {
		slog.Warn("the embedded cluster could not add a change to its state file", "error", err)
	}
}

func (c *Cluster) saveSoon() {
	if c.disk.file != nil && c.disk.timer == nil {
		c.disk.timer = time.AfterFunc(c.disk.delay, c.saveOrWarn)
	}
}

// saveOrWarn leaves a failed save to the next change, or to Close.
func (c *Cluster) saveOrWarn() {
	c.disk.saving.Lock()
	defer c.disk.saving.Unlock()
	// The file changes only under both locks.
	if c.disk.file == nil {
		return
	}
	if err := c.save(); err != nil {
		slog.Warn("the embedded cluster is not saved", "error", err)
	}
}

// save needs the saving lock, except while New runs. It encodes outside the cluster's lock.
func (c *Cluster) save() error {
	began := time.Now()
	c.mu.Lock()
	if c.disk.timer != nil {
		c.disk.timer.Stop()
	}
	c.disk.timer, c.disk.unsaved = nil, nil
	head, entries := c.snapshot()
	c.mu.Unlock()

	draft, err := renameio.TempFile(filepath.Dir(c.opts.StateFile), c.opts.StateFile)
	if err != nil {
		return fmt.Errorf("save the embedded cluster: %w", err)
	}
	if err = errors.Join(writeState(draft, head, entries), draft.Sync()); err == nil {
		err = c.switchTo(draft, max(shortestSaveDelay, saveDelayFactor*time.Since(began)))
	}
	if err != nil {
		return fmt.Errorf("save the embedded cluster: %w", errors.Join(err, draft.Cleanup()))
	}
	return nil
}

// switchTo makes a draft the state file.
func (c *Cluster) switchTo(draft *renameio.PendingFile, delay time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, change := range c.disk.unsaved {
		if err := json.NewEncoder(draft).Encode(change); err != nil {
			return err
		}
	}
	// Replacing closes the draft, so later changes need a handle of their own.
	file, err := os.OpenFile(draft.Name(), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if err := draft.CloseAtomicallyReplace(); err != nil {
		return errors.Join(err, file.Close())
	}
	if c.disk.file != nil {
		_ = c.disk.file.Close() // The draft holds all that it did.
	}
	c.disk.file, c.disk.delay = file, delay
	return nil
}
