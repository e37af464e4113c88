package loop

import (
	"context"
	"errors"

	"github.com/drover-project/drover/internal/group"
)

var errOvertaken = errors.New("the log no longer asks for it")

// Confirm fails unless the log still has the node, and wants the effect for it. No compare-and-swap guards an effect,
// so one that does harm when another replica has moved on calls this just before it acts.
func (l *Loop) Confirm(ctx context.Context, groupID, node string, wanted func(*group.Group, *group.Node) bool) error {
	return l.ConfirmGroup(ctx, groupID, func(g *group.Group) bool {
		n := g.Node(node)
		return n != nil && wanted(g, n)
	})
}

// ConfirmGroup is Confirm for an effect that is not about one of the group's nodes.
func (l *Loop) ConfirmGroup(ctx context.Context, groupID string, wanted func(*group.Group) bool) error {
	entry, err := l.view.Latest(ctx, groupID)
	if err != nil {
		return err
	}
	if !wanted(entry.Group) {
		return errOvertaken
	}
	return entry.Broken
}
