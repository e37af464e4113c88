package eventlog

import (
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// JetStream refuses a write with these at the limit of the server, and at that of the account.
const (
	errCodeServerFull  jetstream.ErrorCode = 10023
	errCodeAccountFull jetstream.ErrorCode = 10002
)

// ErrFull means that NATS refused a write for lack of room. NATS never drops commits to make room.
var ErrFull = errors.New("the store of NATS is full")

// ExplainFull turns a refusal for lack of room into ErrFull, with advice. It returns other errors unchanged.
func ExplainFull(err error) error {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	if !ok || refusal.ErrorCode != errCodeServerFull && refusal.ErrorCode != errCodeAccountFull {
		return err
	}
	return fmt.Errorf("%w (%s); raise its max_file_store, or the limit of Drover's account", ErrFull, refusal.Description)
}
