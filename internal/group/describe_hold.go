package group

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const adviceForHold = "apply the group's current file, look at `drover describe`, and run `drover rollout resume`"

// describeRestore is for the events of a restore. It returns "" for others.
func describeRestore(payload proto.Message) string {
	switch e := payload.(type) {
	case *v1.NodeGroupRestored:
		if e.GetBackupTime() == nil {
			return "put on hold, because it has Nodes from a log that was lost"
		}
		return "restored from a backup of " + moment(e.GetBackupTime().AsTime()) + ", and put on hold"
	case *v1.MachineAdopted:
		return fmt.Sprintf("machine %s is adopted at revision %d", e.GetProviderId(), e.GetRevision())
	case *v1.NodeForgotten:
		if e.GetAbandoned() {
			return "is forgotten, because its machine no longer has the group's tags"
		}
		return "is forgotten, because it has no machine"
	case *v1.MachinesSurveyed:
		return "the group's nodes are compared with the provider's machines"
	default:
		return ""
	}
}

// holdWaits stand in for all others, since nothing else moves.
func (g *Group) holdWaits() []*v1.Wait {
	var waits []*v1.Wait
	add := func(code, message string) { waits = append(waits, &v1.Wait{Code: code, Message: message}) }
	if g.awaitsUser() {
		message := describe(g.Hold.Restored) + "; Drover changes nothing until you apply the group's current file and run `drover rollout resume`"
		if g.Hold.WasDeleting {
			message += "; its deletion is called off, and `drover delete` starts it again"
		}
		add("Restored", message)
	}
	if g.awaitsUser() && g.Hold.Surveyed {
		add("OnResume", g.forecast())
	} else {
		add("Survey", "the provisioner and the observer have yet to look at every machine, and to see those without a Node join or run out of time")
	}
	var unmatched []string
	for _, stray := range g.Strays {
		if stray.HasNode {
			unmatched = append(unmatched, stray.Name)
		}
	}
	if len(unmatched) > 0 {
		add("NotAdopted", fmt.Sprintf("no revision of the group makes machines like %s; apply the file, or repeat the `drover upgrade`, that made them; "+
			"otherwise they run on outside the group", someOf(unmatched, len(unmatched))))
	}
	for _, n := range g.Nodes {
		if n.Stall != "" && len(waits) < shownWaits {
			waits = append(waits, &v1.Wait{Code: "NodeStalled", Node: n.Name, Message: n.Stall})
		}
	}
	return waits
}

// forecast says what the spec asks for that the nodes are not.
func (g *Group) forecast() string {
	var steps []string
	if extra := len(g.Nodes) - g.Target(); extra > 0 {
		steps = append(steps, "drain and delete "+Plural(extra, "node")+" (raise the size to keep them)")
	} else if extra < 0 {
		steps = append(steps, "add "+Plural(-extra, "node"))
	}
	if outdated := min(g.Target(), g.Count(g.Outdated)); outdated > 0 {
		step := "replace " + Plural(outdated, "outdated node")
		if g.Hold.WasPaused {
			step += " after a second resume, since the rollout was paused or halted"
		}
		steps = append(steps, step)
	}
	if unhealthy := g.Count(func(n *Node) bool { return !n.Healthy() }); unhealthy > 0 {
		steps = append(steps, "repair "+Plural(unhealthy, "node"))
	}
	if len(steps) == 0 {
		steps = []string{"keep them as they are"}
	}
	if g.Adoption.Matching && len(g.Selector()) > 0 {
		steps = append(steps, "adopt any other Node that adopt.node_selector matches now")
	}
	return fmt.Sprintf("the group has %s and a target of %d, so Drover would %s", Plural(len(g.Nodes), "node"), g.Target(), strings.Join(steps, ", and "))
}
