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
	// A call reserves at most largeCallBytes. That is enough for maxValues values, so a larger call takes little more memory.
	largeCallBytes = 2 * maxValues
	maxLargeCalls  = 2
	// A call below smallCallBytes reserves nothing, and so never waits.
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

// readBody reads the whole body and only then waits for memory, because an unread body blocks its HTTP/2 connection.
func (res *reservation) readBody(r *http.Request) error {
	body, err := io.ReadAll(io.TeeReader(r.Body, res))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errTooLarge()
	}
	if refusal, ok := errors.AsType[*connect.Error](err); ok {
		// Read the rest, or a client that is still sending may never see the error.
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

// acquire blocks until the token has memory to spare for a request or an answer of this size.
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
	// A client that doesn't read its answer must not hold the reservation for ever.
	_ = res.response.SetWriteDeadline(time.Now().Add(2 * callTimeout))
	return nil
}

func (res *reservation) release() {
	res.usage.buffered.Add(-res.buffered)
	res.usage.inFlight.Release(res.weight)
	res.buffered, res.weight = 0, 0
}
