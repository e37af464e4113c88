package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"connectrpc.com/connect"
)

const (
	// maxBufferedBytes bounds the bodies of one token's changes that have arrived and have no answer yet.
	maxBufferedBytes = 32 << 20
	// A call of heavyBytes can have all the values that a request may have, so a larger one takes little more memory.
	heavyBytes = 2 * maxValues
	heavyCalls = 2
	// A call below lightBytes never waits.
	lightBytes = 2 << 10
)

// turn is one call's share of the memory that its token may take.
type turn struct {
	usage            *usage
	response         *http.ResponseController
	buffered, weight int64
}

type turnKey struct{}

func turnOf(ctx context.Context) *turn { return ctx.Value(turnKey{}).(*turn) }

// receive reads the whole body before it waits. In HTTP/2, a body that is left unread holds up its whole connection.
func (t *turn) receive(r *http.Request) error {
	body, err := io.ReadAll(io.TeeReader(r.Body, t))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge()
	}
	if refusal, ok := errors.AsType[*connect.Error](err); ok {
		// A client that is cut off while it sends may never read why.
		_, _ = io.Copy(io.Discard, r.Body)
		return refusal
	}
	if err != nil {
		return failure(connect.CodeUnavailable, "the request did not arrive whole within %s; send it again", callTimeout)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	for _, header := range []string{"Content-Encoding", "Grpc-Encoding"} {
		if r.Header.Get(header) == "gzip" {
			return t.await(r.Context(), heavyBytes)
		}
	}
	return t.await(r.Context(), len(body))
}

// Write counts the bytes of a body as they arrive.
func (t *turn) Write(data []byte) (int, error) {
	t.buffered += int64(len(data))
	if t.usage.buffered.Add(int64(len(data))) > maxBufferedBytes {
		t.end()
		return 0, failure(connect.CodeResourceExhausted, "this token is sending more than %d MiB of changes at once; send fewer at a time", maxBufferedBytes>>20)
	}
	return len(data), nil
}

// await returns once the call may work on a request or an answer of this size.
func (t *turn) await(ctx context.Context, size int) error {
	if size < lightBytes {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	weight := int64(min(size, heavyBytes))
	if err := t.usage.working.Acquire(ctx, weight); errors.Is(err, context.DeadlineExceeded) {
		return failure(connect.CodeResourceExhausted, "this token has too many large calls at once; send fewer at a time")
	} else if err != nil {
		return err
	}
	t.weight += weight
	// A client that doesn't read its answer must not keep the turn.
	_ = t.response.SetWriteDeadline(time.Now().Add(2 * callTimeout))
	return nil
}

func (t *turn) end() {
	t.usage.buffered.Add(-t.buffered)
	t.usage.working.Release(t.weight)
	t.buffered, t.weight = 0, 0
}
