package api

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"connectrpc.com/connect"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
	// maxPageBytes leaves room for one more group within the 4 MiB that gRPC clients take by default.
	maxPageBytes    = 3 << 20
	pageTokenPrefix = "after:"
)

type pageRequest interface {
	GetPageSize() int64
	GetPageToken() string
}

// page returns the items that a request asks for, and the token of the next page. A token holds the key of the last
// item, so items that come and go between two pages make it neither repeat nor skip another.
func page[T any](items []T, request pageRequest, key func(T) string, follows func(item T, key string) bool) ([]T, string, error) {
	size := cmp.Or(request.GetPageSize(), defaultPageSize)
	if size < 0 || size > maxPageSize {
		return nil, "", errorf(connect.CodeInvalidArgument, "page_size %d is out of range; use 1 to %d", size, maxPageSize)
	}
	if token := request.GetPageToken(); token != "" {
		decoded, err := base64.RawURLEncoding.DecodeString(token)
		last, ours := strings.CutPrefix(string(decoded), pageTokenPrefix)
		if err != nil || !ours {
			return nil, "", errorf(connect.CodeInvalidArgument, "page_token is not one that this call returned; start again without one")
		}
		items = slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !follows(item, last) })
	}
	if int64(len(items)) <= size {
		return items, "", nil
	}
	return items[:size], tokenAfter(key(items[size-1])), nil
}

func tokenAfter(key string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(pageTokenPrefix + key))
}
