package group

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Describe says in plain words what an event means, without naming its node. Some of its sentences become part of
// other events, and so of the log.
func Describe(event *v1.Event) string { return describe(Payload(event)) }

func describe(payload proto.Message) string {
	switch e := payload.(type) {
	case *v1.Event:
		return e.GetNode() + ": " + Describe(e)

	case *v1.NodeGroupCreated:
		return fmt.Sprintf("created with %s of %s", Plural(InitialTarget(e.GetSpec()), "node"), e.GetRevision().GetPreset().GetName())
	case *v1.NodeGroupUpdated:
		return describeUpdate(e)
	case *v1.DeletionRequested:
		return describeDeletion(e)
	case *v1.ObjectApplied:
		if e.GetObject().GetDeletionPrevented() {
			return "its NodeGroup object is being deleted, and its deletion_policy keeps the group"
		}
		return fmt.Sprintf("follows generation %d of its NodeGroup object", e.GetObject().GetGeneration())
	case *v1.ObjectReleased:
		return "runs on without its NodeGroup object, " + releaseReasons[e.GetReason()]
	case *v1.RolloutPaused:
		return "rollout paused"
	case *v1.RolloutResumed:
		if e.GetIgnoreWindow() {
			return "rollout resumed, without regard to the maintenance window"
		}
		return "rollout resumed"
	case *v1.ReplacementRequested:
		return "named for replacement" + describeForce(e.GetForce())
	case *v1.RemovalRequested:
		return "named for removal" + describeForce(e.GetForce())
	case *v1.ClusterFrozen:
		return "the cluster is frozen"
	case *v1.ClusterThawed:
		return "the cluster is thawed"

	case *v1.ClusterAccepted:
		return describeAcceptance(e)
	case *v1.NodeRequested:
		return describeRequest(e)
	case *v1.NodeExpired:
		return "has reached its share of maintenance.max_node_age"
	case *v1.MinimumChanged:
		if e.GetMinNodeCount() == 0 {
			return "no schedule raises the minimum any more"
		}
		return "a schedule sets the minimum to " + Plural(e.GetMinNodeCount(), "node")
	case *v1.NodeOutdated:
		return fmt.Sprintf("is at revision %d, and the group wants %d", e.GetRevision(), e.GetWantedRevision())
	case *v1.NodeKept:
		return "no longer to be replaced, because the group went back to its revision"
	case *v1.NodeRetired:
		return "retired because " + retirementReasons[e.GetReason()]
	case *v1.NodeReinstated:
		return "retirement called off because " + e.GetReason()
	case *v1.NodeReleased:
		return "to be left running without a group"
	case *v1.RolloutHalted:
		return "rollout halted: " + e.GetHalt().GetMessage()
	case *v1.NodeGroupConverged:
		return "the group matches its spec"
	case *v1.NodeGroupSettled:
		return "nothing moves any more, and the rollout is still halted"
	case *v1.NodeGroupDeleted:
		return "the group is deleted"
	case *v1.ThresholdsChanged:
		return "the rollout thresholds in the cluster's configuration apply"

	case *v1.MachineCreated:
		return "machine " + e.GetProviderId() + " exists"
	case *v1.JoinFailureSeen:
		return "its machine reported: " + e.GetOutput()
	case *v1.MachineFailed:
		return providerFailures[e.GetClass()].Cause + ": " + e.GetMessage()
	case *v1.MachineLost:
		if e.GetPreempted() {
			return "the provider has preempted its machine"
		}
		if e.GetStopped() {
			return "the provider says that its machine is stopped"
		}
		return "the provider says that its machine is gone"
	case *v1.PreemptionAnnounced:
		return describePreemption(e.GetAt().AsTime())
	case *v1.MachineMissing:
		if e.GetKubeletReports() {
			return "the provider doesn't find its machine, although its kubelet still reports"
		}
		return Join("the provider doesn't find its machine", ", and ", e.GetBrake())
	case *v1.MachineFound:
		return "the provider finds its machine again"
	case *v1.MachineDeleted:
		return "its machine is deleted"
	case *v1.TokenRemoved:
		return "its bootstrap token is removed"
	case *v1.NodeDeleted:
		if len(e.GetFinalizers()) > 0 {
			return "has left the group; " + describeFinalizers(e.GetFinalizers())
		}
		return "has left the group and the cluster"
	case *v1.NodeFinalized:
		return "its Node is gone too"
	case *v1.NodeAbandoned:
		return "has left the group, and runs on"
	case *v1.NodeRelabeled:
		return "has the group's labels and taints"
	case *v1.NodeStalled:
		return e.GetReason()
	case *v1.StrayMachineFound:
		if e.GetHasNode() {
			return "a machine with a Node has this group's tags, and the group does not know it"
		}
		return "a machine without a Node has this group's tags, and the group does not know it"
	case *v1.StrayMachineCleared:
		if e.GetSwept() {
			return "the sweep deleted the stray machine"
		}
		return "the stray machine is gone"

	case *v1.NodeJoined:
		return "joined the cluster"
	case *v1.NodeReady:
		return "is ready"
	case *v1.NodeNotReady:
		return "is not ready: " + e.GetReason()
	case *v1.NodeAvailable:
		return "counts as available"
	case *v1.NodeFailed:
		return "failed to start: " + e.GetReason()

	case *v1.DrainStarted:
		return "its drain has started"
	case *v1.DrainBlocked:
		return DescribeBlocker(e, "is")
	case *v1.DrainTimedOut:
		if e.GetDeletesPods() {
			return "its drain timed out, so Drover deletes the remaining " + Plural(int(e.GetRemainingPods()), "pod")
		}
		return fmt.Sprintf("its drain timed out with %s left, and none is deleted", Plural(int(e.GetRemainingPods()), "pod"))
	case *v1.NodeDrained:
		return Join("is drained", ": ", DrainNote(e))
	case *v1.NodeUncordoned:
		return "Drover's cordon is lifted"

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

	case *v1.TargetChanged:
		return describeTarget(e)
	case *v1.RemovalConfirmed:
		return "has no pod that must stay"
	case *v1.RemovalCalledOff:
		return "removal called off because " + e.GetReason()
	case *v1.RemovalBlocked:
		if e.GetReason() == "" {
			return "is no longer kept against a scale-in"
		}
		return "is little used, and stays because " + e.GetReason()
	case *v1.CapacityMeasured:
		return describeCapacity(e)
	case *v1.ScaleOutBackedOff:
		return DescribeBackoff(e)
	case *v1.ScaleOutResumed:
		return "the back-off for pod " + e.GetPod() + " ends, because " + e.GetReason()
	case *v1.PendingPodsReported:
		return describePending(e.GetPods())
	case *v1.ProvisioningEnded:
		return describeProvisioning(e)
	case *v1.SwapStarted:
		return "the autoscaler swaps " + DescribeSwap(e)
	case *v1.SwapConfirmed:
		if len(e.GetWaves()) > 0 {
			return "the swap's pods have room if the largest go first, so its old nodes are unneeded"
		}
		return "the swap's pods have room, so its old nodes are unneeded"
	case *v1.SwapEnded:
		if e.GetFailure() == "" {
			return "the swap is done"
		}
		return "the swap is given up, because " + e.GetFailure()

	case *v1.NodeGroupRestored:
		return describeHold(e)
	case *v1.MachineAdopted:
		return fmt.Sprintf("machine %s is adopted at revision %d", e.GetProviderId(), e.GetRevision())
	case *v1.NodeForgotten:
		if e.GetAbandoned() {
			return "is forgotten, because its machine no longer has the group's tags"
		}
		return "is forgotten, because it has no machine"
	case *v1.MachinesSurveyed:
		return "the group's nodes are compared with the provider's machines"

	case *v1.NodeAdopted:
		return fmt.Sprintf("is adopted as it is, at revision %d", e.GetRevision())
	case *v1.SelectorMatched:
		return describeMatch(e)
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
		return describeSafeguard(e)
	}
}

// describeSafeguard is for the events by which workloads are kept safe.
func describeSafeguard(payload proto.Message) string {
	switch e := payload.(type) {
	case *v1.InspectionRequested:
		return "the scheduler asks what is on the nodes"
	case *v1.InspectionFinished:
		return "the drainer has looked at the nodes"
	case *v1.NodeInspected:
		return describeFindings(e)
	case *v1.DisruptionsClaimed:
		if e.GetCount() == 0 {
			return "no node waits for max_disrupted_nodes any more"
		}
		return fmt.Sprintf("the group queues to drain %s, and the cluster's max_disrupted_nodes allows %d at once", Plural(e.GetCount(), "node"), e.GetLimit())
	case *v1.SchedulingChanged:
		return describeScheduling(e)
	case *v1.WorkloadsMoving:
		return "its drain moves pods of " + NameWorkloads(e.GetWorkloads())
	case *v1.WorkloadsRecovered:
		return "the workloads that it had are as healthy as before"
	case *v1.WorkloadsChecked:
		if len(e.GetUnhealthy()) == 0 {
			return "no moved workload is failing any more"
		}
		return "less healthy than before: " + DescribeUnhealthy(e.GetUnhealthy())
	case *v1.BudgetsWaived:
		return "its pods that aren't ready are deleted whatever their budgets say, because " + e.GetReason()
	case *v1.HookStarted:
		return fmt.Sprintf("its %s hook %s has started", e.GetWhen(), e.GetName())
	case *v1.HookStalled:
		return cmp.Or(e.GetReason(), "its hook goes on")
	case *v1.HookFinished:
		return describeHookResult(e)
	case *v1.ReadyHooksPassed:
		return "has passed its hooks, and is to take pods"
	case *v1.LoadBalancersNotified:
		return "is excluded from load balancers, and stays until they have had time to drop it"
	case *v1.VolumesDetached:
		return Join("its Node is marked out of service", ", and ", e.GetNote())
	case *v1.LeftoversDeleted:
		return Join("no pod is left on it", ", and Drover deleted the claim ", SomeOf(e.GetClaims(), len(e.GetClaims()), shownNames))
	default:
		return "an event that this release does not know"
	}
}
