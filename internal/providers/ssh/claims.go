package ssh

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	// Stream is the name of the JetStream stream that holds the claims of all pools.
	Stream        = "DROVER_SSH_HOSTS"
	subjectPrefix = "drover.ssh-hosts."
	claimsFormat  = 1
)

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

// claims keeps all of a pool's in one value, so that one compare-and-swap keeps a host from having two requests,
// and a request from having two hosts.
type claims struct {
	js       jetstream.JetStream
	key      string
	replicas int

	stream atomic.Pointer[jetstream.Stream]
	// writing saves this process from losing to itself.
	writing sync.Mutex
}

// open uses a stream and no KV bucket, whose reads may go to a replica that lacks the latest claim.
func (s *claims) open(ctx context.Context) (jetstream.Stream, error) {
	if stream := s.stream.Load(); stream != nil {
		return *stream, nil
	}
	stream, err := s.js.Stream(ctx, Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = s.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: Stream, Description: "Which of its hosts each of Drover's ssh pools has handed out",
			Subjects: []string{subjectPrefix + "*"}, MaxMsgsPerSubject: 1, Replicas: s.replicas,
		})
	}
	if err == nil {
		s.stream.Store(&stream)
	}
	return stream, err
}

// read returns the claims by name, and the sequence that a change of them has to follow.
func (s *claims) read(ctx context.Context) (map[string]claim, uint64, error) {
	var msg *jetstream.RawStreamMsg
	stream, err := s.open(ctx)
	if err == nil {
		msg, err = stream.GetLastMsgForSubject(ctx, subjectPrefix+s.key)
	}
	stored := storedClaims{Claims: map[string]claim{}}
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return stored.Claims, 0, nil
	case err != nil:
		return nil, 0, fmt.Errorf("read the pool's claims: %w", err)
	case json.Unmarshal(msg.Data, &stored) != nil || stored.Format != claimsFormat:
		return nil, 0, fmt.Errorf("the pool's claims are not in format %d, the one that this release reads", claimsFormat)
	}
	for name, c := range stored.Claims {
		c.Name = name
		stored.Claims[name] = c
	}
	return stored.Claims, msg.Sequence, nil
}

func (s *claims) find(ctx context.Context, name string) (claim, error) {
	all, _, err := s.read(ctx)
	found, ok := all[name]
	if err == nil && !ok {
		err = fmt.Errorf("%s: %w", name, provider.ErrNotFound)
	}
	return found, err
}

// change calls edit again if another process wrote first.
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
		_, err = s.js.Publish(ctx, subjectPrefix+s.key, data, jetstream.WithExpectLastSequencePerSubject(sequence))
		if !eventlog.LostRace(err) {
			return eventlog.ExplainFull(err)
		}
	}
}

var errChanged = errors.New("another process has changed the host's claim")

// advance fails if the claim is no longer on this host, so that no command runs on one that is free or another's.
func (s *claims) advance(ctx context.Context, c *claim, to stage) error {
	err := s.change(ctx, func(all map[string]claim) error {
		stored := all[c.Name]
		if stored.Address != c.Address {
			return errChanged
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

// drop frees the host, unless another process has got further with it meanwhile.
func (s *claims) drop(ctx context.Context, c claim) error {
	return s.change(ctx, func(all map[string]claim) error {
		if stored, ok := all[c.Name]; ok && (stored.Address != c.Address || stored.Stage != c.Stage) {
			return errChanged
		}
		delete(all, c.Name)
		return nil
	})
}
