package api

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
)

const idempotencyHeader = "X-Idempotency-Key"

type callKeyKey struct{}

// withCallKey names the call's change. The name becomes part of its operation's id, so the group's own state knows a
// repeat, on any replica and after any restart.
func withCallKey(ctx context.Context, header http.Header) context.Context {
	key := header.Get(idempotencyHeader)
	if key == "" {
		key = rand.Text()
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", callerOf(ctx).Name, key))
	return context.WithValue(ctx, callKeyKey{}, hex.EncodeToString(sum[:10]))
}

// ownOperationID returns the id that this call's change to a group has.
func ownOperationID(ctx context.Context, groupID string) string {
	key, _ := ctx.Value(callKeyKey{}).(string)
	return operationID(groupID, key)
}
