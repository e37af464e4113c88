package group

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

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
		return Join("the Nodes that adopt.node_selector matches have yet to be adopted", ": ", e.GetMessage())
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
