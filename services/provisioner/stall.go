package provisioner

import (
	"errors"
	"strings"
	"time"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// shortestStall is how long a node's stall stands before another replaces it. Two replicas that fail in different ways would
// otherwise overwrite each other without a pause.
const shortestStall = 30 * time.Second

// reportStall records that some work on a node fails. It does so once, however the error's text varies.
func reportStall(s *loop.Step, n *group.Node, trouble string, err error) {
	if errors.Is(err, errStillReports) {
		trouble = "its machine may still run"
	}
	if err != nil && !strings.HasPrefix(n.Stall, trouble) {
		recordStall(s, n, trouble+": "+group.ShortError(err))
	}
}

func recordStall(s *loop.Step, n *group.Node, reason string) {
	if n.Stall == "" || n.Stall != reason && s.Reached(n.StalledAt.Add(shortestStall)) {
		s.Record(n.Name, &v1.NodeStalled{Reason: reason})
	}
}
