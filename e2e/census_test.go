package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// machines returns the provider ID of each machine that the sim provider has now.
func (d *installation) machines() map[string]string {
	d.t.Helper()
	machines, err := readMachines(d.dir)
	require.NoError(d.t, err)
	return machines
}

func readMachines(dir string) (map[string]string, error) {
	dir = filepath.Join(dir, "sim", "machines")
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	machines := map[string]string{}
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var machine struct {
			ProviderID string `json:"provider_id"`
		}
		if err := errors.Join(err, json.Unmarshal(data, &machine)); err != nil {
			return nil, err
		}
		machines[strings.TrimSuffix(file.Name(), ".json")] = machine.ProviderID
	}
	return machines, nil
}

// census keeps reading the provider's folder, and remembers every machine that was ever in it.
type census struct {
	d  *installation
	mu sync.Mutex
	// ids has the provider IDs that were seen under each name.
	ids map[string][]string
}

func (d *installation) startCensus() *census {
	c := &census{d: d, ids: map[string][]string{}}
	c.count()
	var counting sync.WaitGroup
	d.t.Cleanup(counting.Wait)
	counting.Go(func() { c.keepCounting(d.t.Context()) })
	return c
}

func (c *census) keepCounting(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(20 * time.Millisecond):
			c.count()
		}
	}
}

// count returns how many names there have been so far.
func (c *census) count() int {
	machines, err := readMachines(c.d.dir)
	assert.NoError(c.d.t, err)
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, id := range machines {
		if !slices.Contains(c.ids[name], id) {
			c.ids[name] = append(c.ids[name], id)
		}
	}
	return len(c.ids)
}

// assertOneMachinePerRequest checks that the provider had exactly the machines that the log asked for and recorded.
func (c *census) assertOneMachinePerRequest(requests int) {
	t := c.d.t
	t.Helper()
	recorded := map[string][]string{}
	for _, event := range c.d.events("NodeRequested") {
		recorded[event.GetNode()] = nil
	}
	for _, event := range c.d.events("MachineCreated") {
		recorded[event.GetNode()] = append(recorded[event.GetNode()], event.GetEvent().GetMachineCreated().GetProviderId())
	}
	assert.Len(t, recorded, requests, "requests")
	for name, ids := range recorded {
		assert.Len(t, ids, 1, "the machines of %s", name)
	}
	c.count()
	c.mu.Lock()
	defer c.mu.Unlock()
	assert.Equal(t, recorded, c.ids, "the machines in the log and at the provider")
}
