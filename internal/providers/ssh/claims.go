package ssh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/drover-project/drover/internal/providers/claimstore"
	"github.com/drover-project/drover/pkg/provider"
)

// Stream holds the claims of all pools. They are the only record of which machines exist, so a backup needs them.
var Stream = &claimstore.Stream{
	Name: "DROVER_SSH_HOSTS", Description: "Which of its hosts each of Drover's ssh pools has handed out",
	Subjects: "drover.ssh-hosts.*", InBackup: true,
}

const claimsFormat = 1

type stage string

const (
	// reserved means that no command has changed the host.
	reserved stage = "reserved"
	joining  stage = "joining"
	joined   stage = "joined"
)

// claim is one machine: a host, and the request that it serves.
type claim struct {
	Name    string        `json:"-"`
	Address string        `json:"address"`
	Tags    provider.Tags `json:"tags"`
	Stage   stage         `json:"stage"`
}

func (c claim) machine() provider.Machine {
	return provider.Machine{Name: c.Name, ProviderID: "ssh://" + c.Address + "/" + c.Name, Tags: c.Tags}
}

type storedClaims struct {
	Format int              `json:"format"`
	Claims map[string]claim `json:"claims"`
}

// claims keeps all of a pool's claims in one value. One compare-and-swap then ensures that no host serves two requests,
// and no request gets two hosts.
type claims struct {
	store *claimstore.Store
	pool  string
	// writing keeps this process's own writes from conflicting with each other.
	writing sync.Mutex
}

// read returns the claims by name, and their sequence in the store.
func (s *claims) read(ctx context.Context) (map[string]claim, uint64, error) {
	data, sequence, err := s.store.Read(ctx, s.pool)
	stored := storedClaims{Claims: map[string]claim{}}
	switch {
	case err != nil:
		return nil, 0, fmt.Errorf("read the pool's claims: %w", err)
	case sequence != 0 && (json.Unmarshal(data, &stored) != nil || stored.Format != claimsFormat):
		return nil, 0, fmt.Errorf("the pool's claims are not in format %d, the one that this release reads", claimsFormat)
	}
	for name, c := range stored.Claims {
		c.Name = name
		stored.Claims[name] = c
	}
	return stored.Claims, sequence, nil
}

func (s *claims) find(ctx context.Context, name string) (claim, error) {
	all, _, err := s.read(ctx)
	found, ok := all[name]
	if err == nil && !ok {
		err = fmt.Errorf("%s: %w", name, provider.ErrNotFound)
	}
	return found, err
}

// change edits the claims and stores them. It starts again if another process wrote first.
func (s *claims) change(ctx context.Context, edit func(map[string]claim) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	for {
		before, sequence, err := s.read(ctx)
		if err != nil {
			return err
		}
		after := maps.Clone(before)
		if err := edit(after); err != nil || maps.Equal(before, after) {
			return err
		}
		data, err := json.Marshal(storedClaims{Format: claimsFormat, Claims: after})
		if err != nil {
			return err
		}
		if _, err := s.store.Write(ctx, s.pool, data, sequence); !errors.Is(err, claimstore.ErrConflict) {
			return err
		}
	}
}

var errClaimChanged = errors.New("another process has changed the host's claim")

// setStage records a claim's progress. It fails if the claim is no longer on this host, so that no command runs on the wrong one.
func (s *claims) setStage(ctx context.Context, c *claim, to stage) error {
	err := s.change(ctx, func(all map[string]claim) error {
		stored := all[c.Name]
		if stored.Address != c.Address {
			return errClaimChanged
		}
		if stored.Stage != joined {
			stored.Stage = to
		}
		all[c.Name] = stored
		return nil
	})
	if err == nil {
		c.Stage = to
	}
	return err
}

// drop frees the host. It fails if another process has changed the claim meanwhile.
func (s *claims) drop(ctx context.Context, c claim) error {
	return s.change(ctx, func(all map[string]claim) error {
		if stored, ok := all[c.Name]; ok && (stored.Address != c.Address || stored.Stage != c.Stage) {
			return errClaimChanged
		}
		delete(all, c.Name)
		return nil
	})
}
