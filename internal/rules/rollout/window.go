package rollout

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// watchWindow records the window's closing and opening only while something needs it, so that a group at rest
// writes nothing.
func (p *planner) watchWindow() {
	needed := !p.Deleting() && (p.imageIsDue() || p.Any(func(n *group.Node) bool {
		return n.Active() && (p.Outdated(n) && !p.IgnoresWindow || p.ReplacesForAge(n) || n.MaintenanceNotice != nil && !p.maintenanceIsForced(n))
	}))
	if needed && !p.windowOpen {
		opensAt := p.Window.NextOpen(p.Now)
		p.WakeAt(opensAt)
		if !opensAt.Equal(p.WindowOpensAt) {
			p.emit("", &v1.WindowClosed{OpensAt: timestamppb.New(opensAt)})
		}
		return
	}
	if needed {
		p.Before(p.Window.MayClose(p.Now))
	}
	if !p.WindowOpensAt.IsZero() {
		p.emit("", &v1.WindowOpened{})
	}
}

// imageIsDue reports whether only the window keeps the group from its offered image. A user's rollout goes first.
func (p *planner) imageIsDue() bool {
	if p.Images.Offered == nil || p.RollingOut || p.Paused || p.Frozen || p.Halt != nil {
		return false
	}
	return !p.Before(p.NextImageAt())
}

func (p *planner) adoptImage() {
	if p.imageIsDue() && p.windowOpen {
		revision := proto.CloneOf(p.Current().Revision)
		revision.Number, revision.Version, revision.Image = p.NextRevisionNumber(), p.Spec.GetVersion(), p.Images.Offered
		for i, image := range p.Images.OfferedAlternatives[:min(len(p.Images.OfferedAlternatives), len(revision.GetAlternatives()))] {
			revision.Alternatives[i].Image = image
		}
		revision.Family = 0
		p.emit("", &v1.ImageAdopted{Revision: revision})
	}
}
