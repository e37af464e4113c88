package group

import (
	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// MaxCommitBytes leaves ample room below NATS' default payload limit of 1 MiB.
	MaxCommitBytes = 512 << 10
	// AnonymousUser is the author of users' commits on a server without tokens.
	AnonymousUser = "anonymous"
)

// SizeOf returns how much of MaxCommitBytes an event takes.
func SizeOf(event *v1.Event) int {
	const framingBytes = 4
	return proto.Size(event) + framingBytes
}
