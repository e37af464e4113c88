package group

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// The codes of an adoption's waits.
const (
	WaitMatchingNodes       = "MatchingNodes"
	WaitAdoptionUnconfirmed = "AdoptionUnconfirmed"
	WaitNodeIdentifying     = "NodeIdentifying"
	WaitNodeLeftToOwner     = "NodeLeftToOwner"
)

// AdviceForOwner says what is left to do about a node whose machine is not Drover's.
const AdviceForOwner = "shut its machine down, and then delete its Node"

// describeAdoption is for the events of an adoption. It returns "" for others.
func describeAdoption(payload proto.Message) string {
	switch e := payload.(type) {
	case *v1.NodeAdopted:
		return fmt.Sprintf("is adopted as it is, at revision %d", e.GetRevision())
	case *v1.SelectorMatched:
		text := "adopt.node_selector matches " + Plural(e.GetNodeCount(), "node") + " of the group"
		skipped := e.GetSkipped()[:min(len(e.GetSkipped()), shownNames)]
		for _, node := range skipped {
			text += fmt.Sprintf("; %s is skipped, because %s", node.GetName(), node.GetReason())
		}
		if more := e.GetSkippedCount() - int64(len(skipped)); more > 0 {
			text += fmt.Sprintf("; so are %d more", more)
		}
		return text
	case *v1.MatchingFailed:
		return strings.TrimSuffix("the Nodes that adopt.node_selector matches have yet to be adopted: "+e.GetMessage(), ": ")
	case *v1.MachineIdentified:
		if e.GetProviderId() == "" {
			return "its machine is not identified, so Drover will never restart or delete that"
		}
		return "its machine is " + e.GetProviderId() + ", which is Drover's from now on"
	case *v1.NodeLeftToOwner:
		if e.GetGone() {
			return "has left the group; its Node is gone or another's, and its machine is left alone"
		}
		return "is drained and cordoned, and has left the group; its machine is not Drover's to delete"
	case *v1.OwnerTookOver:
		return "its owner has deleted or uncordoned it"
	default:
		return ""
	}
}

// AdoptionWait returns what keeps an adoption open, or nil.
func (g *Group) AdoptionWait() *v1.Wait {
	switch {
	case g.Adoption.Matching:
		return &v1.Wait{Code: WaitMatchingNodes, Message: describe(&v1.MatchingFailed{Message: g.Adoption.Error})}
	case g.Adoption.Unconfirmed && !g.Deleting():
		onResume := fmt.Sprintf("have %d drained and removed", g.adoptedSize()-g.Target())
		if g.Spec.GetAutoscaling() != nil {
			onResume = "let the autoscaler remove those that it doesn't need"
		}
		return &v1.Wait{Code: WaitAdoptionUnconfirmed, Message: fmt.Sprintf(
			"with the adopted ones the group has %s and a target of %d, so Drover changes none; raise the size, "+
				"narrow adopt.node_selector to give nodes back, or run `drover rollout resume` to %s", Plural(g.adoptedSize(), "node"), g.Target(), onResume)}
	default:
		return nil
	}
}

func (g *Group) ownerWaits() (waits []*v1.Wait) {
	left := g.Adoption.AwaitingOwner
	for _, node := range left[:min(len(left), shownWaitsPerCode)] {
		waits = append(waits, &v1.Wait{Code: WaitNodeLeftToOwner, Node: node.Name, Message: "it is drained, and its machine is not Drover's; " + AdviceForOwner})
	}
	if more := len(left) - shownWaitsPerCode; more > 0 {
		waits = append(waits, &v1.Wait{Code: WaitNodeLeftToOwner, Message: Plural(more, "more node")})
	}
	return waits
}
