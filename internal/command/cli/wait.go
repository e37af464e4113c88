package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
)

// canWait gives the command --wait and --timeout.
func (c *call) canWait(until string) {
	c.cmd.Flags().BoolVar(&c.wait, "wait", false, "show progress until "+until)
	c.cmd.Flags().DurationVar(&c.timeout, "timeout", 0, "wait, and fail after this long, such as 90s or 30m (default: no limit)")
	completeFlag(c.cmd, "timeout", cobra.NoFileCompletions)
}

func (c *call) waits() bool { return c.wait || c.timeout > 0 }

// awaited is a group that a command waits for.
type awaited struct {
	client.Progress

	id, name string
	seenAt   time.Time
	over     bool
	// printed is the last line that printPlain wrote.
	printed string
	// awaitStart, if set, returns once a change that was asked for a later time has started, or ctx ends.
	awaitStart func(ctx context.Context)
}

// update reports one group's progress or, if over is set, the end of the wait for it.
type update struct {
	client.Progress

	about *awaited
	over  bool
	err   error
}

// await shows the groups' progress until all match their specs or are deleted, or until one can't.
func (c *call) await(ctx context.Context, groups ...*awaited) error {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	updates := make(chan update)
	for _, g := range groups {
		go func() {
			if g.awaitStart != nil {
				g.awaitStart(ctx)
			}
			_, err := c.Wait(ctx, g.id, func(p client.Progress) {
				if p.Disconnected == nil || !deadlineIsNear(ctx) {
					updates <- update{about: g, Progress: p}
				}
			})
			updates <- update{about: g, over: true, err: err}
		}()
	}

	live, started := screen.NewLive(c.progressOutput()), time.Now()
	defer live.Draw(nil)
	clock := time.NewTicker(time.Second)
	defer clock.Stop()
	var failures []error
	for left := len(groups); left > 0; live.Draw(progressBlock(groups, time.Since(started))) {
		var u update
		select {
		case <-clock.C:
			for _, g := range groups {
				g.printPlain(live)
			}
			continue
		case u = <-updates:
		}
		g := u.about
		if !u.over {
			g.Progress, g.seenAt = u.Progress, time.Now()
			g.printPlain(live)
			continue
		}
		g.over = true
		left--
		if u.err == nil {
			for _, line := range g.outcome() {
				live.Linef("%s", line)
			}
			continue
		}
		failures = append(failures, c.waitFailure(g, u.err))
		// On a timeout the other waits end too, and each reports what held its group.
		if !errors.Is(u.err, context.DeadlineExceeded) {
			giveUp()
		}
	}
	return errors.Join(failures...)
}

// deadlineIsNear reports whether the server may have ended the watch because it met ctx's deadline first.
func deadlineIsNear(ctx context.Context) bool {
	deadline, limited := ctx.Deadline()
	return limited && time.Until(deadline) < 100*time.Millisecond
}

func progressBlock(groups []*awaited, elapsed time.Duration) []string {
	var block []string
	for _, g := range groups {
		if g.over {
			continue
		}
		if g.Group != nil {
			block = append(block, screen.Headline(g.Group, elapsed))
			block = append(block, screen.Running.Waits(g.Group.GetStatus().GetWaitingFor())...)
		}
		if g.Disconnected != nil {
			block = append(block, g.name+": "+reconnecting)
		}
	}
	return block
}

const reconnecting = "lost the connection to the server, and trying again"

// printPlain prints a line when the progress changes, if the output is not a terminal.
func (g *awaited) printPlain(live *screen.Live) {
	if g.over || live.Terminal() {
		return
	}
	status := g.Group.GetStatus()
	line := reconnecting
	if g.Disconnected == nil {
		waits := status.GetWaitingFor()
		if len(waits) == 0 || status.GetHalt() != nil || !status.GetReconciling() {
			return
		}
		// The scheduler decides within moments, so this wait is shown only if it lasts.
		if group.WaitScheduler.Is(waits[0]) && time.Since(g.seenAt) < time.Second {
			return
		}
		line = screen.Counts(status) + "; " + screen.Wait(waits[0])
		if group.WaitMaintenanceWindow.Is(waits[0]) {
			line += "; " + waits[0].GetDeadlineAction() + " at " + waits[0].GetUntil().AsTime().In(time.Local).Format(time.RFC3339)
		}
	}
	if line != g.printed {
		g.printed = line
		live.Linef("%s: %s", g.name, line)
	}
}

// outcome returns the lines that end a successful wait. The group may still wait for a repair or a maintenance.
func (g *awaited) outcome() []string {
	if g.Deleted {
		// The group is gone, so this is the last chance to name the nodes that were left to their owner.
		left := slices.DeleteFunc(slices.Clone(g.Group.GetStatus().GetWaitingFor()), func(wait *v1.Wait) bool { return !group.WaitNodeLeftToOwner.Is(wait) })
		return append([]string{g.name + " deleted"}, screen.Running.Waits(left)...)
	}
	status := g.Group.GetStatus()
	state, stale := "is up to date", status.GetStaleMetadataNodeCount()
	if stale > 0 {
		state = "is at rest"
	}
	line := fmt.Sprintf("%s %s: %d of %s ready at revision %d", g.name, state,
		status.GetReadyNodeCount(), group.Plural(status.GetTargetNodeCount(), "node"), status.GetRevision())
	if spares := status.GetHeldBackNodeCount(); spares > 0 {
		line += fmt.Sprintf(", and %d held back", spares)
	}
	if stale > 0 {
		line += "; " + staleMetadataNote(stale) + " (" + group.AdviceForOldMetadata + ")"
	}
	if len(status.GetWaitingFor()) > 0 {
		line += "; it waits for:"
	}
	return append([]string{line}, screen.Running.Waits(status.GetWaitingFor())...)
}

func staleMetadataNote(nodes int64) string {
	return "the template's labels and taints are not on " + group.Plural(nodes, "node")
}

func (c *call) waitFailure(g *awaited, err error) error {
	if halt, ok := errors.AsType[*client.HaltError](err); ok {
		return c.halted(halt)
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return c.unfinished(g, "timed out after "+screen.Duration(c.timeout)+" waiting for "+g.name)
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("stopped waiting for %s; Drover carries on, and %s shows it", screen.Clean(g.name), c.commandFor("rollout status", g.name))
	default:
		return c.explain(err)
	}
}

func (c *call) halted(halt *client.HaltError) error {
	advice := group.HaltAdvice(halt.Group.GetStatus().GetHalt(), c.withConnectionFlags(nameOf(halt.Group)))
	return errors.New(screen.Clean(halt.Error()) + "\nTo go on, " + advice)
}

// unfinished names what held a group when the wait ended.
func (c *call) unfinished(g *awaited, headline string) error {
	lines := []string{headline}
	if g.Group != nil {
		lines[0] += " (" + screen.Counts(g.Group.GetStatus()) + "), which is held by:"
		lines = append(lines, screen.Running.Waits(g.Group.GetStatus().GetWaitingFor())...)
	}
	if g.Disconnected != nil {
		lines = append(lines, "The server was out of reach at the end: "+g.Disconnected.Error())
	}
	lines = append(lines, "Drover carries on, and "+c.commandFor("describe", g.name)+" tells more")
	for i, line := range lines {
		lines[i] = screen.Clean(line)
	}
	return errors.New(strings.Join(lines, "\n"))
}

// latest returns op as the group last showed it.
func (g *awaited) latest(op *v1.Operation) *v1.Operation {
	if seen := g.Group.GetStatus().GetOperation(); op != nil && seen.GetId() == op.GetId() {
		return seen
	}
	return op
}

func awaitedOf(g *v1.NodeGroup) *awaited { return &awaited{id: idOf(g), name: nameOf(g)} }
