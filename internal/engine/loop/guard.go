package loop

import (
	"context"
	"errors"
	"fmt"

	"github.com/drover-project/drover/internal/group"
)

// Neither error says anything about the system that an effect acts on, so no decision sees them.
var (
	// ErrOvertaken drops an effect whose decision is out of date. The next decision has the newer state.
	ErrOvertaken = errors.New("its decision is out of date")
	// After errUnchecked, the effect is tried again.
	errUnchecked = errors.New("the log can't be read first")
)

// Guard says what must still be true of the log when an effect runs. A commit is protected by its compare-and-swap, but
// an effect is not, and the replica that runs it may be far behind. So the loop reads the head of the log first, and
// drops the effect unless its guard holds there. No guard holds for a group on hold, or in another cluster.
type Guard struct {
	holds func(*group.Group) bool
	// needless says why an effect has no such condition.
	needless string
}

// ReadOnly is the guard of an effect that changes nothing.
var ReadOnly = Unguarded("it only reads")

// Unguarded is for an effect that does no harm however late it runs. The argument says why.
func Unguarded(because string) Guard { return Guard{needless: because} }

// IfGroup lets an effect run while the group's latest state meets a condition.
func IfGroup(holds func(latest *group.Group) bool) Guard { return Guard{holds: holds} }

// IfNode lets an effect run while the group still has the node, and the node's latest state meets a condition.
func IfNode(n *group.Node, holds func(latest *group.Node) bool) Guard {
	return IfGroupAndNode(n, func(_ *group.Group, latest *group.Node) bool { return holds(latest) })
}

// IfGroupAndNode is IfNode for a condition that needs the group too.
func IfGroupAndNode(n *group.Node, holds func(*group.Group, *group.Node) bool) Guard {
	return IfGroup(func(g *group.Group) bool { return g.Node(n.Name) != nil && holds(g, g.Node(n.Name)) })
}

type effectKey struct{}

// runningEffect is what an effect's context holds.
type runningEffect struct {
	request
	worker *groupWorker
}

// CheckGuard checks the guard of the effect that ctx belongs to. The loop calls it before each effect. An effect calls
// it again if it waits or reads for a while before it writes.
func CheckGuard(ctx context.Context) error {
	effect := ctx.Value(effectKey{}).(runningEffect)
	if effect.guard.holds == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	entry, err := effect.worker.view.Latest(ctx, effect.worker.groupID)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnchecked, err)
	}
	if g := entry.Group; entry.Broken != nil || g.OnHold() || g.InOtherCluster(effect.worker.service.ClusterUID) || !effect.guard.holds(g) {
		return ErrOvertaken
	}
	return nil
}

// EffectOf returns the key of the effect that ctx belongs to, and whether that claims to change nothing.
// The simulation holds each effect to its claim.
func EffectOf(ctx context.Context) (key Key, readOnly bool) {
	effect, _ := ctx.Value(effectKey{}).(runningEffect)
	return effect.key, effect.guard.needless == ReadOnly.needless
}
