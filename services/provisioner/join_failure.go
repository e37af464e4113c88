package provisioner

import (
	"context"
	"regexp"
	"strings"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// longestOutput is in characters. The end of a machine's output is kept, since the last line has the cause.
const longestOutput = 700

var bootstrapToken = regexp.MustCompile(`\b([a-z0-9]{6})\.[a-z0-9]{16}\b`)

// watchJoin asks once after each list whether a machine that is not ready yet has reported a failure.
// It leaves the node to startup_timeout, because a kubelet may well crash until its runtime or its drivers are there.
func (p *provisioner) watchJoin(s *loop.Step, n *group.Node, listed groupMachines) {
	if !n.Starting() || n.Ready || !n.CreatedAt.Before(listed.askedAt) {
		return
	}
	// A machine that is still booting may not answer, which is no news.
	seen := loop.Await(s, loop.Key{Action: "read the machine's output", Subject: n.Name}, listed.version(), loop.ReadOnly, func(ctx context.Context) (string, error) {
		output, _ := p.machines.JoinFailure(ctx, n.Name)
		runes := []rune(bootstrapToken.ReplaceAllString(strings.TrimSpace(output), "$1.<token>"))
		return string(runes[max(0, len(runes)-longestOutput):]), nil
	})
	if seen.Value != "" && seen.Value != n.JoinFailure {
		s.Record(n.Name, &v1.JoinFailureSeen{Output: seen.Value})
	}
}
