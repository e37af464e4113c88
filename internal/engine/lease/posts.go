package lease

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// Post stores a value as JSON for other processes to read. It expires as a lease does, so its writer has to repeat it.
func (l *Leases) Post(ctx context.Context, topic string, value any) error {
	ctx, cancel := context.WithTimeout(ctx, l.ttl/4)
	defer cancel()
	data, err := json.Marshal(value)
	if err == nil {
		_, err = l.kv.Put(ctx, "report."+topic, data)
	}
	return err
}

// Read decodes what was last posted. It leaves the value alone if there is nothing.
func (l *Leases) Read(ctx context.Context, topic string, value any) error {
	ctx, cancel := context.WithTimeout(ctx, l.ttl/4)
	defer cancel()
	entry, err := l.kv.Get(ctx, "report."+topic)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return json.Unmarshal(entry.Value(), value)
}
