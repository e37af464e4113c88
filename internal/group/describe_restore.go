package group

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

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

func (g *Group) straysWithNodes() (names []string) {
	for _, stray := range g.Strays {
		if stray.HasNode {
			names = append(names, stray.Name)
		}
	}
	return names
}

// resumeForecast says what Drover would do to a restored group's nodes if the group were resumed.
func (g *Group) resumeForecast() string {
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
