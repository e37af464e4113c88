package rollout

import (
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// request asks for a node for each place that no kept node fills, as far as max_surge allows.
func (p *planner) request() {
	b := p.budget()
	missing := b.target - p.Count(p.kept)
	room := b.target + b.maxSurge - p.surgeHeldByWorkloads(b) - p.Count(b.countsAsSurge)
	if missing <= 0 || room <= 0 {
		return
	}
	if p.Before(p.RequestBackoffUntil()) {
		p.backingOff = true
		return
	}
	live, revision := p.Count((*group.Node).Active), p.RevisionForNewNodes().Number
	for i := range min(missing, room) {
		reason := v1.NodeRequested_BELOW_TARGET
		if live+i >= b.target {
			reason = v1.NodeRequested_SURGE
		}
		p.emit(p.NewNodeName(p.Now), &v1.NodeRequested{Revision: revision, Reason: reason})
	}
}
