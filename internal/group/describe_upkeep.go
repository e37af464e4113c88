package group

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// describeUpkeep is for the events of repair, maintenance and tenancy. It returns "" for others.
func describeUpkeep(payload proto.Message) string {
	switch e := payload.(type) {
	case *v1.NodeUnhealthy:
		return "is unhealthy: " + e.GetReason()
	case *v1.NodeHealthy:
		return "matches no repair rule any more"
	case *v1.RepairDue:
		return "due for repair: " + e.GetReason()
	case *v1.RepairBraked:
		return "the repair brake holds it, because " + e.GetReason()
	case *v1.BrakeLifted:
		return "the repair brake is lifted, and its timer starts again"
	case *v1.RestartRequested:
		if e.GetRepair() {
			return "to be restarted for repair"
		}
		return "to be restarted for maintenance"
	case *v1.MachineRestarted:
		return "its machine has restarted"
	case *v1.NodeRestarted:
		return "is ready again after its restart"

	case *v1.MaintenanceRequested:
		return "to be maintained from " + moment(e.GetStartAt().AsTime())
	case *v1.MaintenanceScheduled:
		if e.GetDeadline() == nil {
			return "the provider wants to maintain its host"
		}
		return "the provider will maintain its host by " + moment(e.GetDeadline().AsTime())
	case *v1.MaintenanceCancelled:
		return "the provider has withdrawn its notice of maintenance"
	case *v1.NodeHeldBack:
		return "held back as an empty spare"
	case *v1.NodeOpened:
		return "no longer held back"
	case *v1.WindowClosed:
		return "work waits for the maintenance window, which opens at " + moment(e.GetOpensAt().AsTime())
	case *v1.WindowOpened:
		return "nothing waits for the maintenance window any more"
	case *v1.ImageOffered:
		return "the catalog has the newer image " + ImageVersion(e.GetImage())
	case *v1.ImageAdopted:
		return fmt.Sprintf("moved to %s by its maintenance interval (revision %d)", ImageVersion(e.GetRevision().GetImage()), e.GetRevision().GetNumber())

	case *v1.TenancyEnforced:
		return describeTenancy(e)
	case *v1.TenancyFailed:
		return Join("the cluster has yet to enforce the group's tenancy", ": ", e.GetMessage())
	default:
		return ""
	}
}

func describeTenancy(e *v1.TenancyEnforced) string {
	switch {
	case e.GetProject() == "":
		return "the nodes are open to every namespace"
	case len(e.GetNamespaces()) == 0:
		return "the nodes take any pod that tolerates the taint of project " + e.GetProject()
	default:
		return "the nodes are kept to " + someOf(e.GetNamespaces(), len(e.GetNamespaces()))
	}
}
