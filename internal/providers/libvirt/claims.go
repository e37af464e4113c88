package libvirt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/store/eventlog"
)

const (
	// Stream is the name of the JetStream stream that holds the claims of all clusters.
	Stream        = "DROVER_LIBVIRT_CLAIMS"
	subjectPrefix = "drover.libvirt-claims."
)

var errClaimChanged = errors.New("another process is creating the same machine")

// claim names the one domain that may be started for a request. Hypervisors know nothing of each other, so without it
// no machine could be made while any of them is down: an earlier try might have started one there.
//
// A claim matters only while a create may be repeated. It is never asked whether a machine exists, so a backup needs none.
type claim struct {
	Hypervisor string `json:"hypervisor"`
	UUID       string `json:"uuid"`
	// sequence is 0 if the request has no claim.
	sequence uint64
}

type claims struct {
	js       jetstream.JetStream
	cluster  string
	replicas int

	stream atomic.Pointer[jetstream.Stream]
}

func (c *claims) subject(name string) string { return subjectPrefix + c.cluster + "." + name }

// open uses a stream and no KV bucket, whose reads may go to a replica that lacks the latest claim.
func (c *claims) open(ctx context.Context) (jetstream.Stream, error) {
	if stream := c.stream.Load(); stream != nil {
		return *stream, nil
	}
	stream, err := c.js.Stream(ctx, Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = c.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: Stream, Description: "On which hypervisor Drover's libvirt provider has started each machine",
			Subjects: []string{subjectPrefix + ">"}, MaxMsgsPerSubject: 1, Replicas: c.replicas,
		})
	}
	if err == nil {
		c.stream.Store(&stream)
	}
	return stream, err
}

func (c *claims) read(ctx context.Context, name string) (found claim, err error) {
	var msg *jetstream.RawStreamMsg
	stream, err := c.open(ctx)
	if err == nil {
		msg, err = stream.GetLastMsgForSubject(ctx, c.subject(name))
	}
	if err == nil {
		found.sequence, err = msg.Sequence, json.Unmarshal(msg.Data, &found)
	}
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		// The stream may have been deleted, and must then be made again.
		c.stream.Store(nil)
		return claim{}, fmt.Errorf("read the claim of %s from NATS: %w", name, err)
	}
	return found, nil
}

// replace gives the claim to this domain. It fails with errClaimChanged unless previous is still the latest.
func (c *claims) replace(ctx context.Context, previous claim, d *domain) (claim, error) {
	next := claim{Hypervisor: d.host.endpoint.String(), UUID: d.record.UUID}
	data, _ := json.Marshal(next)
	ack, err := c.js.Publish(ctx, c.subject(d.name()), data, jetstream.WithExpectLastSequencePerSubject(previous.sequence))
	if eventlog.LostRace(err) {
		return claim{}, errClaimChanged
	}
	if err != nil {
		return claim{}, fmt.Errorf("write the claim of %s to NATS: %w", d.name(), eventlog.ExplainFull(err))
	}
	next.sequence = ack.Sequence
	return next, nil
}

// drop removes the request's claim, or with options only the one that they select.
func (c *claims) drop(ctx context.Context, name string, options ...jetstream.StreamPurgeOpt) error {
	// No other name can have a claim, and it could be a wildcard.
	if !validName(name) {
		return nil
	}
	stream, err := c.open(ctx)
	if err == nil {
		err = stream.Purge(ctx, append(options, jetstream.WithPurgeSubject(c.subject(name)))...)
	}
	if err != nil {
		c.stream.Store(nil)
		return fmt.Errorf("remove the claim of %s from NATS: %w", name, err)
	}
	return nil
}
