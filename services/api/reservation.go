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
	largeCallBytes = 2 * maxValues
	maxLargeCalls  = 2
	// A call below lightBytes never waits.
	smallCallBytes = 2 << 10
)

// reservation is one call's share of the memory that its token may take.
type reservation struct {
	usage            *usage
	response         *http.ResponseController
	buffered, weight int64
}

type reservationKey struct{}

func reservationOf(ctx context.Context) *reservation {
	return ctx.Value(reservationKey{}).(*reservation)
}

// readBody reads the whole body before it waits. In HTTP/2, a body that is left unread holds up its whole connection.
func (res *reservation) readBody(r *http.Request) error {
	body, err := io.ReadAll(io.TeeReader(r.Body, res))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge()
	}
	if refusal, ok := errors.AsType[*connect.Error](err); ok {
		// A client that is cut off while it sends may never read why.
		_, _ = io.Copy(io.Discard, r.Body)
		return refusal
	}
	if err != nil {
		return errorf(connect.CodeUnavailable, "the request did not arrive whole within %s; send it again", callTimeout)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	for _, header := range []string{"Content-Encoding", "Grpc-Encoding"} {
		if r.Header.Get(header) == "gzip" {
			return res.acquire(r.Context(), largeCallBytes)
		}
	}
	return res.acquire(r.Context(), len(body))
}

// Write counts the bytes of a body as they arrive.
func (res *reservation) Write(data []byte) (int, error) {
	res.buffered += int64(len(data))
	if res.usage.buffered.Add(int64(len(data))) > maxBufferedBytes {
		res.release()
		return 0, errorf(connect.CodeResourceExhausted, "this token is sending more than %d MiB of changes at once; send fewer at a time", maxBufferedBytes>>20)
	}
	return len(data), nil
}

// acquire returns once the call may work on a request or an answer of this size.
func (res *reservation) acquire(ctx context.Context, size int) error {
	if size < smallCallBytes {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	weight := int64(min(size, largeCallBytes))
	if err := res.usage.inFlight.Acquire(ctx, weight); errors.Is(err, context.DeadlineExceeded) {
		return errorf(connect.CodeResourceExhausted, "this token has too many large calls at once; send fewer at a time")
	} else if err != nil {
		return err
	}
	res.weight += weight
	// A client that doesn't read its answer must not keep the turn.
	_ = res.response.SetWriteDeadline(time.Now().Add(2 * callTimeout))
	return nil
}

func (res *reservation) release() {
	res.usage.buffered.Add(-res.buffered)
	res.usage.inFlight.Release(res.weight)
	res.buffered, res.weight = 0, 0
}
