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
	entry, err := l.view.Latest(ctx, groupID)
	if err != nil {
		return err
	}
	if n := entry.Group.Node(node); n == nil || !wanted(entry.Group, n) {
		return errOvertaken
	}
	return entry.Broken
}
